"""Results as text: for the terminal, and as the tables of docs/performance.md."""

from typing import Iterable, Sequence

from .cases import SECTIONS, name_of
from .results import DIRECT, NAMES, PGFAN, TARGETS, Results, Row, number

# Above this share of a core, the figure may say more about the load client than the target.
_BUSY_CLIENT = 0.9


def _figure(row: Row, target: str) -> str:
    if target in row.unsupported:
        return "not supported"
    if target in row.errors:
        return "failed"
    if target not in row.samples:
        return ""
    spread = f" ±{row.spread(target):.0%}" if len(row.samples[target]) > 1 else ""
    busy = any(sample.client_load > _BUSY_CLIENT for sample in row.samples[target])
    return number(row.median(target)) + spread + (" †" if busy else "")


def _speed(row: Row, target: str) -> str:
    return f"{row.speed(target):.2f}x" if {target, DIRECT} <= set(row.samples) else ""


def _cpu(row: Row, target: str) -> str:
    cpu = row.cpu(target) if target in row.samples else None
    return "" if cpu is None else number(cpu)


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])


def progress(row: Row) -> str:
    lines = [f"{row.case}: {row.title} [{row.unit}]"]
    for target in dict.fromkeys([*TARGETS, *row.samples, *row.errors]):
        if figure := _figure(row, target):
            cpu = _cpu(row, target)
            lines.append(f"  {NAMES.get(target, target):26}{figure:>18}{_speed(row, target):>9}"
                         + (f"   CPU {cpu} {row.cpu_unit}" if cpu else ""))
    lines += [f"  {NAMES.get(name, name)} failed: {error}" for name, error in row.errors.items()]
    lines += [f"  {'met' if verdict.met else 'MISSED'}: {verdict.goal} ({verdict.found})"
              for verdict in row.verdicts]
    return "\n".join(lines)


def _tally(rows: Sequence[Row]) -> str:
    verdicts = [verdict for row in rows for verdict in row.verdicts]
    failed = sum(bool(row.errors) for row in rows)
    return (f"{sum(verdict.met for verdict in verdicts)} of {len(verdicts)} targets met."
            + (f" {failed} of {len(rows)} comparisons failed." if failed else ""))


def summary(rows: Sequence[Row]) -> str:
    lines = [("work", "target", "found", "")]
    for row in rows:
        lines += [(row.title, verdict.goal, verdict.found, "met" if verdict.met else "MISSED")
                  for verdict in row.verdicts]
        if row.errors:
            lines.append((row.title, "", "", f"FAILED on {', '.join(row.errors)}"))
        elif not row.verdicts:
            lines.append((row.title, "", _speed(row, PGFAN), ""))
    widths = [max(map(len, column)) for column in zip(*lines)]
    return "\n".join([*("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines),
                      _tally(rows)])


def _cells(row: Row) -> list[str]:
    cpus = [_cpu(row, target) or "–" for target in TARGETS if target != DIRECT]
    targets = "<br>".join(f"{each.goal}: {each.found}, {'met' if each.met else '**missed**'}"
                          for each in row.verdicts)
    return [f"{row.title} ({row.unit})", *(_figure(row, target) for target in TARGETS),
            _speed(row, PGFAN), f"{' / '.join(cpus)} {row.cpu_unit}" if set(cpus) != {"–"} else "",
            targets]


def markdown(results: Results) -> str:
    parts = ["".join(f"- {name}: {text}\n" for name, text in results.conditions.items()),
             _tally(results.rows) + "\n"]
    header = ["Work", *NAMES.values(), "pgfan's speed", "CPU: HAProxy / PgBouncer / pgfan",
              "Target"]
    for section, cases in SECTIONS.items():
        rows = [row for case in cases for row in results.rows if row.case == name_of(case)]
        if rows:
            parts += [f"### {section}\n", _table(header, map(_cells, rows))]
    return "\n".join(parts)
