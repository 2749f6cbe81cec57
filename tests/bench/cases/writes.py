"""Autocommit writes. The server runs with fsync on."""

from typing import Iterable

from .. import goals
from ..compare import Bench, Comparison
from ..load import Work
from ..results import PGFAN, Sample
from ..rig import Endpoint, Setup

_INSERT = "insert into journal (account, note) values ($1, 'signed in')"


def group_commit(bench: Bench) -> Iterable[Comparison]:
    """1,000 pipelined INSERTs with a Sync each, and a lone one, with group commit on"""
    setup = Setup(pgfan={"fanout": {"group_commit": True}})
    yield Comparison("1,000 INSERTs, group commit",
                     Work([_INSERT], "syncs", "prepared", repeat=1000).batch_ms, [goals.speed(5)],
                     setup, charted=True)
    plain = "pgfan without it"
    # Not 1: two runs of the same setup differ by that much.
    yield Comparison("lone INSERT, group commit",
                     Work([_INSERT], values="prepared", warmup=10, seconds=0.2).batch_ms,
                     [goals.speed(0.95, plain)], setup, references={plain: (PGFAN, Setup())})


def independent(bench: Bench) -> Iterable[Comparison]:
    """three 0.3 s DELETEs after SET pgfan.independent = on"""
    tables = ("jobs_a", "jobs_b", "jobs_c")
    work = Work([f"delete from {table} where id > 3 and (select true from pg_sleep(0.3))"
                 for table in tables], "syncs", warmup=0, setup="set pgfan.independent = on")

    def measure(endpoint: Endpoint) -> Iterable[Sample]:
        bench.rig.db.setup(";".join(f"insert into {table} select generate_series(4, 103)"
                                    for table in tables))
        return work.batch_ms(endpoint)

    yield Comparison("3 independent DELETEs of 0.3 s", measure, [goals.under(400)], charted=True)
