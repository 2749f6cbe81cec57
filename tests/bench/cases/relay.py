"""Work that fan-out cannot speed up, where what counts is the cost of being in the way."""

import functools
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Iterable

from drivers.launch import psql

from .. import goals
from ..compare import Bench, Comparison
from ..load import TIMEOUT, Work, pgbench, watched
from ..results import DIRECT, PGBOUNCER, PGFAN, Sample
from ..rig import Endpoint, Setup
from .common import MODES, POINT_READ

_RATE = "statements/s"
_ROW_BYTES = 1000
# libpq keeps a whole result in memory, so a SELECT comes in parts.
_PARTS = 20

_HUNDRED_READS = Work([POINT_READ], values="prepared", repeat=100, warmup=50, seconds=0.25)


def point_batch(bench: Bench) -> Iterable[Comparison]:
    """100 prepared point reads under one Sync, in both pool modes"""
    for clients, who in ((1, "1 client"), (4, "4 clients")):
        for mode in MODES:
            yield Comparison(f"100 prepared point reads per Sync, {who}, {mode}",
                             replace(_HUNDRED_READS, clients=clients).statement_rate,
                             [goals.speed(0.9), goals.cpu_at_most(0.6)], Setup(mode), _RATE,
                             rounds=5, prepares=True, charted=(clients, mode) == (1, "session"))


def _lone_reads(clients: int, protocol: str, total: int, endpoint: Endpoint) -> Iterable[Sample]:
    script = f"\\set id random(1, 100000)\n{POINT_READ.replace('$1', ':id')};\n"
    sample = pgbench(endpoint, script, clients, total, "-M", protocol)
    yield replace(sample, value=clients * 1e6 / sample.value)


def lone(bench: Bench) -> Iterable[Comparison]:
    """latency of lone point reads: 1 and 16 clients, simple and prepared, both pool modes"""
    for clients, who, total in ((1, "1 client", 4000), (16, "16 clients", 16_000)):
        for protocol in ("simple", "prepared"):
            for mode in MODES:
                setup = Setup(mode, cheap_login=True)
                rival, references = PGBOUNCER, {}
                if (protocol, mode) == ("prepared", "transaction"):
                    rival = "PgBouncer in session mode"
                    references = {rival: (PGBOUNCER, replace(setup, mode="session"))}
                yield Comparison(
                    f"lone point read, {who}, {protocol}, {mode}",
                    functools.partial(_lone_reads, clients, protocol, bench.scaled(total)),
                    [goals.speed(1, rival), goals.cpu_share(1, rival)], setup, "µs", rounds=5,
                    prepares=protocol == "prepared", references=references,
                    charted=(clients, protocol, mode) == (1, "prepared", "session"))


def batch_size(bench: Bench) -> Iterable[Comparison]:
    """10 and 10,000 point reads in a batch"""
    for size, warmup in ((10, 50), (10_000, 1)):
        for how, form, values in (("prepared, one Sync", "pipeline", "prepared"),
                                  ("in one Query", "query", "literal")):
            work = Work([POINT_READ], form, values, size, warmup=warmup, seconds=0.2)
            yield Comparison(f"{size:,} point reads, {how}", work.statement_rate, unit=_RATE)


def new_text(bench: Bench) -> Iterable[Comparison]:
    """point reads whose text never repeats, alone and in batches"""
    read = f"{POINT_READ} and balance < $new"
    for mode in MODES:
        for what, form, size in (("lone read", "query", 1), ("100 per Sync", "pipeline", 100)):
            work = Work([read], form, "literal", size, warmup=10, seconds=0.2)
            yield Comparison(f"text never repeats, {what}, {mode}", work.statement_rate,
                             setup=Setup(mode), unit=_RATE)


def threads(bench: Bench) -> Iterable[Comparison]:
    """16 clients on one and two worker threads"""
    for what, size in (("lone reads", 1), ("100 reads per Sync", 100)):
        work = replace(_HUNDRED_READS, repeat=size, clients=16, warmup=5)
        for count, workers in ((1, "1 thread"), (2, "2 threads")):
            yield Comparison(f"16 clients, {what}, {workers}", work.statement_rate,
                             setup=Setup(cheap_login=True, pgfan={"threads": count}), unit=_RATE,
                             targets=(DIRECT, PGFAN))


def _select(sql: str, size: int, endpoint: Endpoint) -> Iterable[Sample]:
    outcome = Work([sql], batches=_PARTS).run(endpoint)
    yield Sample(size / 1e6 / outcome.seconds,
                 outcome.cpu / (size / 1e9) if endpoint.pid else None, outcome.digest,
                 outcome.client_cpu / outcome.seconds)


def _copy(sql: str, source: Path, size: int, endpoint: Endpoint) -> Iterable[Sample]:
    with open(source) as rows:
        usage = watched(endpoint, lambda: psql(endpoint.address, "-o", os.devnull, "-c", sql,
                                               stdin=rows, env=endpoint.env, timeout=TIMEOUT))
    yield Sample(size / 1e6 / usage.seconds, usage.cpu_per(size / 1e9), None, usage.client_load)


def bulk(bench: Bench) -> Iterable[Comparison]:
    """200 MB over TLS: SELECT, and COPY both ways"""
    rows = bench.scaled(200_000)
    size = rows * _ROW_BYTES
    read = f"select repeat('x', {_ROW_BYTES}) from readings limit "
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(f"1\t{'x' * (_ROW_BYTES - 3)}\n" for _ in range(rows))
        file.flush()
        # Otherwise the disk would be busy with it during a later case.
        os.fsync(file.fileno())
        source = Path(file.name)
        for title, measure in {
            "large SELECT": functools.partial(_select, f"{read}{rows // _PARTS}", size),
            "COPY out": functools.partial(_copy, f"copy ({read}{rows}) to stdout", source, size),
            "COPY in": functools.partial(_copy, "copy sink from stdin where false", source, size),
        }.items():
            yield Comparison(f"{title}, TLS", measure, [goals.cpu_share(0.5)],
                             Setup(tls=True, cheap_login=True), "MB/s", "s/GB")
