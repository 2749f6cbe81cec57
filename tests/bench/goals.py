"""What pgfan should reach. A goal judges medians unless it says otherwise."""

from typing import Callable

from .results import DIRECT, NAMES, PGBOUNCER, PGFAN, Row, Verdict, number

# Raises KeyError when a target that it needs was not measured.
Goal = Callable[[Row], Verdict]


def speed(least: float, over: str = DIRECT) -> Goal:
    def judge(row: Row) -> Verdict:
        found = row.speed(PGFAN, over)
        return Verdict(f"speed ≥ {least:g}x {NAMES.get(over, over)}", f"{found:.2f}x",
                       found >= least)
    return judge


def speed_every_time(least: float) -> Goal:
    def judge(row: Row) -> Verdict:
        found = row.median(DIRECT) / max(row.values(PGFAN))
        return Verdict(f"slowest ≥ {least:g}x direct", f"{found:.2f}x", found >= least)
    return judge


def between(low: float, high: float) -> Goal:
    def judge(row: Row) -> Verdict:
        values = row.values(PGFAN)
        bounds = f"{low:,g} to {high:,g}" if low else f"under {high:,g}"
        found = min(values) if min(values) < low else max(values)
        return Verdict(f"always {bounds} {row.unit}", number(found), low <= found < high)
    return judge


def under(high: float) -> Goal:
    return between(0, high)


def near_best(best: float, factor: float) -> Goal:
    def judge(row: Row) -> Verdict:
        found = row.median(PGFAN) / best
        return Verdict(f"time ≤ {factor:g}x best schedule ({best:g} {row.unit})", f"{found:.2f}x",
                       found <= factor)
    return judge


def _cpu(row: Row, target: str) -> float:
    cpu = row.cpu(target)
    assert cpu is not None
    return cpu


def cpu_at_most(most: float) -> Goal:
    def judge(row: Row) -> Verdict:
        found = _cpu(row, PGFAN)
        return Verdict(f"CPU ≤ {most:g} {row.cpu_unit}", number(found), found <= most)
    return judge


def cpu_share(most: float, of: str = PGBOUNCER) -> Goal:
    def judge(row: Row) -> Verdict:
        found = _cpu(row, PGFAN) / _cpu(row, of)
        return Verdict(f"CPU ≤ {most:g}x {NAMES.get(of, of)}", f"{found:.2f}x", found <= most)
    return judge
