"""What a run found, as saved in JSON."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Optional

DIRECT, HAPROXY, PGBOUNCER, PGFAN = TARGETS = ("direct", "haproxy", "pgbouncer", "pgfan")
NAMES = {DIRECT: "direct", HAPROXY: "HAProxy", PGBOUNCER: "PgBouncer", PGFAN: "pgfan"}


@dataclass
class Sample:
    value: float
    # The proxy's CPU time, in the row's `cpu_unit`.
    cpu: Optional[float] = None
    # Stands for the answers. All targets must agree on it.
    digest: Optional[str] = None
    # The share of one core that the load client used.
    client_load: float = 0


@dataclass
class Verdict:
    goal: str
    found: str
    met: bool


@dataclass
class Row:
    """One piece of work, measured on several targets."""

    case: str
    title: str
    unit: str
    cpu_unit: str
    charted: bool
    samples: dict[str, list[Sample]] = field(default_factory=dict)
    unsupported: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)

    def values(self, target: str) -> list[float]:
        return [sample.value for sample in self.samples[target]]

    def median(self, target: str) -> float:
        return statistics.median(self.values(target))

    def spread(self, target: str) -> float:
        """Half the range, as a share of the median."""
        values = self.values(target)
        return (max(values) - min(values)) / 2 / (self.median(target) or 1)

    def cpu(self, target: str) -> Optional[float]:
        times = [sample.cpu for sample in self.samples[target] if sample.cpu is not None]
        return statistics.median(times) if times else None

    def speed(self, target: str, over: str = DIRECT) -> float:
        """Above 1 when `target` is the faster."""
        ratio = self.median(target) / self.median(over)
        return ratio if self.unit.endswith("/s") else 1 / ratio


@dataclass
class Results:
    conditions: dict[str, str]
    rows: list[Row]

    def save(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(asdict(self), indent=1, ensure_ascii=False) + "\n", "utf-8")

    @staticmethod
    def load(file: Path) -> "Results":
        saved = json.loads(file.read_text("utf-8-sig"))
        for row in saved["rows"]:
            row["samples"] = {target: [Sample(**sample) for sample in samples]
                              for target, samples in row["samples"].items()}
            row["verdicts"] = [Verdict(**verdict) for verdict in row["verdicts"]]
        return Results(saved["conditions"], [Row(**row) for row in saved["rows"]])


def number(value: float) -> str:
    """At least three significant digits, and no exponent."""
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}"
