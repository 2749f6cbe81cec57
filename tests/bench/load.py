"""The clients that make the load: tools/load.cpp and pgbench."""

import json
import re
import resource
import time
from dataclasses import asdict, dataclass
from typing import Callable, Iterable, Optional, Sequence

from drivers.launch import compiled, output_of
from harness.postgres import PG_BIN

from .results import Sample
from .rig import HERE, Endpoint

# One run of a piece of work on one target.
Measure = Callable[[Endpoint], Iterable[Sample]]

TIMEOUT = 120


@dataclass(frozen=True)
class Outcome:
    """What tools/load.cpp prints. Times are in seconds."""

    batches: int
    seconds: float
    median: float
    slowest: float
    cpu: float
    client_cpu: float
    idle_bytes: int
    burst_bytes: int
    digest: str


@dataclass(frozen=True)
class Work:
    """The arguments of tools/load.cpp, which explains them."""

    statements: Sequence[str]
    form: str = "pipeline"
    values: str = "bound"
    repeat: int = 1
    clients: int = 1
    warmup: int = 1
    batches: int = 1
    seconds: float = 0
    pause: float = 0
    setup: Optional[str] = None

    def run(self, endpoint: Endpoint) -> Outcome:
        options = [f"--{name}={value}" for name, value in asdict(self).items()
                   if name != "statements" and value is not None]
        return Outcome(**json.loads(output_of(
            compiled(HERE / "tools/load.cpp"), *options, f"--watch={endpoint.pid or 0}",
            endpoint.address.dsn, *self.statements, env=endpoint.env, timeout=TIMEOUT)))

    def batch_ms(self, endpoint: Endpoint) -> Iterable[Sample]:
        outcome = self.run(endpoint)
        yield self._sample(endpoint, outcome, outcome.median * 1e3)

    def statement_rate(self, endpoint: Endpoint) -> Iterable[Sample]:
        outcome = self.run(endpoint)
        yield self._sample(endpoint, outcome, self._statements(outcome) / outcome.seconds)

    def _statements(self, outcome: Outcome) -> int:
        return outcome.batches * self.repeat * len(self.statements)

    def _sample(self, endpoint: Endpoint, outcome: Outcome, value: float) -> Sample:
        cpu = outcome.cpu * 1e6 / self._statements(outcome) if endpoint.pid else None
        return Sample(value, cpu, outcome.digest, outcome.client_cpu / outcome.seconds)


@dataclass(frozen=True)
class Usage:
    output: str
    seconds: float
    proxy_cpu: Optional[float]
    client_load: float

    def cpu_per(self, units: float) -> Optional[float]:
        return None if self.proxy_cpu is None else self.proxy_cpu / units


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def watched(endpoint: Endpoint, client: Callable[[], str]) -> Usage:
    """Times a client that runs as a child process."""
    client_cpu, proxy_cpu, start = _children_cpu(), endpoint.cpu_seconds(), time.perf_counter()
    output = client()
    seconds = time.perf_counter() - start
    return Usage(output, seconds, endpoint.cpu_seconds() - proxy_cpu if endpoint.pid else None,
                 (_children_cpu() - client_cpu) / seconds)


def pgbench(endpoint: Endpoint, script: str, clients: int, total: int, *options: str) -> Sample:
    """Transactions a second, and microseconds of the proxy's CPU for each, after a warm-up."""
    def run(each: int) -> str:
        return output_of(PG_BIN / "pgbench", "-n", "-f", "-", "-c", clients, "-t", each, *options,
                         endpoint.address.dsn, input=script, env=endpoint.env, timeout=TIMEOUT)

    each = total // clients
    run(max(each // 20, 1))
    usage = watched(endpoint, lambda: run(each))
    [rate] = re.findall(r"^tps = ([\d.]+)", usage.output, re.MULTILINE)
    return Sample(float(rate), usage.cpu_per(each * clients / 1e6), None, usage.client_load)
