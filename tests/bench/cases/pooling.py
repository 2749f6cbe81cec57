"""Many clients on few backends."""

import functools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Iterable

from .. import goals
from ..compare import Bench, Comparison, Order
from ..load import Work, pgbench
from ..results import PGBOUNCER, PGFAN, Sample
from ..rig import Endpoint, Setup
from .common import POINT_READ, sleeping_reads

_POOLERS = (PGBOUNCER, PGFAN)
_LONE_READ = Work([POINT_READ], "query", "literal", warmup=0)


def _logins(total: int, endpoint: Endpoint) -> Iterable[Sample]:
    pooled = endpoint.target in _POOLERS
    yield pgbench(endpoint, "select 1;\n", 4, total if pooled else total // 4, "-C", "-j2")


def logins(bench: Bench) -> Iterable[Comparison]:
    """connect, run one statement and leave, plain and with TLS"""
    for how, tls, total in (("plain", False, 1200), ("TLS", True, 300)):
        yield Comparison(f"logins, {how}", functools.partial(_logins, bench.scaled(total)),
                         [goals.speed(1, PGBOUNCER), goals.cpu_share(1)],
                         Setup(tls=tls, cheap_login=True), "logins/s", "µs/login")


def _memory(clients: int, endpoint: Endpoint) -> Iterable[Sample]:
    # What the backends and the caches take is not the clients' doing.
    replace(_LONE_READ, clients=10, batches=100).run(endpoint)
    outcome = replace(_LONE_READ, clients=clients, batches=2).run(endpoint)
    yield Sample(outcome.burst_bytes / clients / 1e3, digest=outcome.digest)


def memory(bench: Bench) -> Iterable[Comparison]:
    """resident memory for each of 5,000 clients on 10 backends, after a burst"""
    yield Comparison("5,000 clients on 10 backends, after a burst",
                     functools.partial(_memory, 5000), [goals.under(3)],
                     Setup("transaction", backends=10, cheap_login=True), "KB/client",
                     order=Order.FRESH, targets=_POOLERS)


def _quick_among_slow(endpoint: Endpoint) -> Iterable[Sample]:
    report = replace(_LONE_READ, statements=sleeping_reads(500))
    # Only a statement that has run before is known to be slow.
    report.run(endpoint)
    with ThreadPoolExecutor() as threads:
        quick = threads.submit(replace(_LONE_READ, seconds=2, pause=0.02).run, endpoint)
        replace(report, clients=30).run(endpoint)
        yield Sample(quick.result().slowest * 1e3, digest=quick.result().digest)


def slow_reports(bench: Bench) -> Iterable[Comparison]:
    """the longest wait of a quick query while 30 clients run half-second reports on 8 backends"""
    yield Comparison("slowest quick query among 30 reports, 8 backends", _quick_among_slow,
                     [goals.under(50)], Setup("transaction", backends=8, cheap_login=True),
                     targets=_POOLERS)
