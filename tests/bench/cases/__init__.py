"""The cases. Each is a function that yields comparisons; its docstring describes it in --help."""

from typing import Callable, Iterable

from ..compare import Bench, Comparison
from . import fanout, pooling, read_ahead, relay, writes

Case = Callable[[Bench], Iterable[Comparison]]

SECTIONS: dict[str, list[Case]] = {
    "Fan-out": [fanout.first_batch, fanout.caps, fanout.waiting, fanout.cpu_bound, fanout.mixed,
                fanout.dashboard, fanout.saturated, fanout.delay],
    "Where there is nothing to fan out": [relay.point_batch, relay.lone, relay.batch_size,
                                          relay.new_text, relay.threads, relay.bulk],
    "Pooling": [pooling.logins, pooling.memory, pooling.slow_reports],
    "Read-ahead": [read_ahead.active_record, read_ahead.django],
    "Writes": [writes.group_commit, writes.independent],
}


def name_of(case: Case) -> str:
    return case.__name__.replace("_", "-")


CASES = {name_of(case): case for cases in SECTIONS.values() for case in cases}
