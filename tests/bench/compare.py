"""Measures one piece of work on each target in turn, and judges the result."""

import contextlib
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Mapping, Optional, Sequence

from harness.wire import ServerError

from .goals import Goal
from .load import Measure
from .results import PGBOUNCER, PGFAN, TARGETS, Row
from .rig import Endpoint, Rig, Setup

_FAILURES = (RuntimeError, OSError, AssertionError, ServerError, subprocess.TimeoutExpired)


class Order(Enum):
    # All targets stay up and take turns. Each round starts with a different one.
    ALTERNATING = auto()
    # Likewise, but every run gets a newly started proxy.
    FRESH = auto()
    # For work that only sleeps, for seconds: the others run once and together, then pgfan alone.
    SLEEPING = auto()
    SLEEPING_FRESH = auto()


@dataclass(frozen=True)
class Comparison:
    title: str
    measure: Measure
    goals: Sequence[Goal] = ()
    setup: Setup = Setup()
    unit: str = "ms"
    cpu_unit: str = "µs/statement"
    rounds: int = 3
    order: Order = Order.ALTERNATING
    targets: Sequence[str] = TARGETS
    # PgBouncer 1.18 cannot carry named statements from one transaction to the next.
    prepares: bool = False
    # Further contenders, by the name under which a goal refers to them.
    references: Mapping[str, tuple[str, Setup]] = field(default_factory=dict)
    charted: bool = False


@dataclass(frozen=True)
class Bench:
    rig: Rig
    quick: bool
    rounds: Optional[int]
    targets: Sequence[str]

    def scaled(self, amount: int) -> int:
        """A size or count, reduced in a quick run."""
        return max(amount // 4, 1) if self.quick else amount

    def compare(self, case: str, comparison: Comparison) -> Row:
        row = Row(case, comparison.title, comparison.unit, comparison.cpu_unit, comparison.charted)
        contenders = {target: (target, comparison.setup) for target in comparison.targets}
        if comparison.prepares and comparison.setup.mode == "transaction":
            row.unsupported.append(PGBOUNCER)
            contenders.pop(PGBOUNCER, None)
        contenders = {name: each for name, each in {**contenders, **comparison.references}.items()
                      if each[0] in self.targets}
        rounds = self.rounds or (1 if self.quick else comparison.rounds)
        _Contest(self.rig, comparison, contenders, row).run(rounds)
        _check_answers(row)
        for goal in comparison.goals:
            with contextlib.suppress(KeyError):
                row.verdicts.append(goal(row))
        return row


class _Contest:
    """A contender that fails gets an error in the row instead of samples. The others go on."""

    def __init__(self, rig: Rig, comparison: Comparison,
                 contenders: Mapping[str, tuple[str, Setup]], row: Row) -> None:
        self._rig = rig
        self._comparison = comparison
        self._contenders = contenders
        self._row = row
        self._running: dict[str, tuple[Endpoint, contextlib.ExitStack]] = {}

    def run(self, rounds: int) -> None:
        order = self._comparison.order
        names = list(self._contenders)
        try:
            if order in (Order.SLEEPING, Order.SLEEPING_FRESH):
                with ThreadPoolExecutor(len(names) + 1) as threads:
                    list(threads.map(self._measure, [name for name in names if name != PGFAN]))
                names = [name for name in names if name == PGFAN]
            for turn in range(rounds):
                for place in range(len(names)):
                    name = names[(turn + place) % len(names)]
                    self._measure(name)
                    if order in (Order.FRESH, Order.SLEEPING_FRESH):
                        self._stop(name)
        finally:
            for name in list(self._running):
                self._stop(name)

    def _measure(self, name: str) -> None:
        if name in self._row.errors:
            return
        try:
            if name not in self._running:
                stack = contextlib.ExitStack()
                endpoint = stack.enter_context(self._rig.start(*self._contenders[name]))
                self._running[name] = (endpoint, stack)
            samples = list(self._comparison.measure(self._running[name][0]))
            self._row.samples.setdefault(name, []).extend(samples)
        except _FAILURES as error:
            self._fail(name, error)

    def _stop(self, name: str) -> None:
        try:
            if name in self._running:
                self._running.pop(name)[1].close()
        except _FAILURES as error:
            self._fail(name, error)

    def _fail(self, name: str, error: Exception) -> None:
        self._row.errors[name] = f"{self._row.errors.get(name, '')}\n{error}".strip()
        self._row.samples.pop(name, None)


def _check_answers(row: Row) -> None:
    """The first target measured is the judge, which is the direct connection if there is one."""
    digests = {name: {sample.digest for sample in row.samples[name]}
               for name in dict.fromkeys([*TARGETS, *row.samples]) if name in row.samples}
    judge = next(iter(digests), "")
    for name in digests:
        if digests[name] != digests[judge]:
            row.errors[name] = f"its answers differ from those of {judge}"
            del row.samples[name]
