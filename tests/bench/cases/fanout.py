"""Batches of slow reads."""

import functools
import heapq
import time
from typing import Iterable, Sequence

from harness import wire

from .. import goals
from ..compare import Bench, Comparison, Order
from ..load import Work
from ..results import Sample
from ..rig import HERE, Endpoint, Setup
from .common import POINT_READ, sleeping_reads

DEFAULT_CAP = 4

_FORM_NAMES = {"one_query": "one Query", "one_sync": "one Sync", "many_syncs": "three Syncs",
               "many_queries": "three Queries"}

_NO_PARALLEL_QUERY = "set max_parallel_workers_per_gather = 0"


def _capped(cap: int) -> Setup:
    return Setup(pgfan={"fanout": {"max_per_client": cap}})


def _time_once(form: str, statements: Sequence[str], endpoint: Endpoint) -> Iterable[Sample]:
    # Not libpq, which cannot have several Query messages in flight.
    with endpoint.address.connect() as client:
        start = time.perf_counter()
        reply = client.batch(form, statements).checked()
        yield Sample((time.perf_counter() - start) * 1e3, digest=str(hash(tuple(reply))))


def first_batch(bench: Bench) -> Iterable[Comparison]:
    """three 1 s reads as the first batch of a new pgfan, in each form"""
    reads = [f"select * from {table} where id <= 3 and (select true from pg_sleep(1))"
             for table in ("balances", "jobs_a", "jobs_b")]
    for form in wire.FORMS:
        yield Comparison(f"3 reads of 1 s, newly started, {_FORM_NAMES[form]}",
                         functools.partial(_time_once, form, reads), [goals.under(1060)],
                         order=Order.SLEEPING_FRESH, charted=form == "one_sync")


def caps(bench: Bench) -> Iterable[Comparison]:
    """eight 0.2 s reads at caps 1, 2 and 8"""
    work = Work(sleeping_reads(*[200] * 8), warmup=0)
    for cap in (1, 2, 8):
        yield Comparison(f"8 reads of 0.2 s, newly started, cap {cap}", work.batch_ms,
                         [goals.between(1600 / cap, 1600 / cap + 100)], _capped(cap),
                         order=Order.SLEEPING_FRESH)


def waiting(bench: Bench) -> Iterable[Comparison]:
    """reads that wait: 4 of 50 ms, 16 of 100 ms and 8 of 2 ms"""
    yield Comparison("4 reads of 50 ms", Work(sleeping_reads(*[50] * 4), batches=3).batch_ms,
                     [goals.speed(3.8)], charted=True)
    yield Comparison("16 reads of 100 ms, cap 16", Work(sleeping_reads(*[100] * 16)).batch_ms,
                     [goals.speed(15)], _capped(16), rounds=5, order=Order.SLEEPING)
    short = Work(sleeping_reads(*[2] * 8), warmup=5, seconds=0.2)
    yield Comparison("8 reads of 2 ms", short.batch_ms, [goals.speed(3)], rounds=5, charted=True)


def _aggregates(rows: int) -> list[str]:
    return [f"select sum(level), count(*) filter (where sensor % {n} = 0) from "
            f"(select * from readings limit {rows}) r "
            f"where taken_at > now() - interval '{300 + n} days'" for n in range(2, 6)]


def cpu_bound(bench: Bench) -> Iterable[Comparison]:
    """four aggregates that call now(), parallel query off"""
    work = Work(_aggregates(300_000), batches=3, setup=_NO_PARALLEL_QUERY)
    yield Comparison("4 CPU-bound aggregates with now()", work.batch_ms, [goals.speed(1.75)],
                     charted=True)


def _best_schedule(durations: Sequence[int]) -> int:
    """When each read in turn starts on the first connection to be free, at no cost."""
    free_at = [0] * DEFAULT_CAP
    for duration in durations:
        heapq.heapreplace(free_at, free_at[0] + duration)
    return max(free_at)


def mixed(bench: Bench) -> Iterable[Comparison]:
    """reads of different lengths, against the best possible schedule"""
    for title, durations in {
        "200 ms, then 12 of 20 ms": [200] + [20] * 12,
        "200 ms amid 12 of 20 ms": [20] * 6 + [200] + [20] * 6,
        "5 ms, then 4 of 100 ms": [5] + [100] * 4,
    }.items():
        yield Comparison(title, Work(sleeping_reads(*durations)).batch_ms,
                         [goals.near_best(_best_schedule(durations), 1.1)], order=Order.SLEEPING)


def dashboard(bench: Bench) -> Iterable[Comparison]:
    """a dozen different queries on 3 million rows, parallel query on and off"""
    orders = bench.scaled(3_000_000)
    bench.rig.need(HERE / "sql/dashboard_schema.sql", orders=orders)
    queries = (HERE / "sql/dashboard.sql").read_text().strip().split("\n\n")
    for state, setup in (("off", _NO_PARALLEL_QUERY), ("on", None)):
        work = Work([query.rstrip(";") for query in queries], setup=setup)
        yield Comparison(f"dashboard, {orders:,} rows, parallel query {state}", work.batch_ms,
                         charted=True)


def saturated(bench: Bench) -> Iterable[Comparison]:
    """32 clients that all send CPU-bound batches"""
    work = Work(_aggregates(100_000), clients=32, batches=2, setup=_NO_PARALLEL_QUERY)
    yield Comparison("32 clients saturate the server", work.statement_rate, [goals.speed(0.95)],
                     unit="statements/s", charted=True)


def delay(bench: Bench) -> Iterable[Comparison]:
    """batches with a 1 ms round trip to the server"""
    for title, reads in {
        "4 reads of 20 ms": sleeping_reads(*[20] * 4),
        "8 reads of 2 ms": sleeping_reads(*[2] * 8),
        "2 reads of 2 ms": sleeping_reads(2, 2),
        "8 reads of 1 ms": sleeping_reads(*[1] * 8),
        "100 point reads": [POINT_READ] * 100,
    }.items():
        work = Work(reads, values="prepared", warmup=2, seconds=0.15)
        # Not 1: any proxy adds a hop, which HAProxy's column shows.
        yield Comparison(f"1 ms away: {title}", work.batch_ms, [goals.speed(0.95)],
                         Setup(round_trip_us=1000))
