"""Waves while other sessions are at work."""

import contextlib
import threading

import pytest

from harness import wire
from harness.gate import gated
from harness.system import wait_until
from harness.waves import SLOW, overlapping


@contextlib.contextmanager
def repeating(client, sql):
    done = threading.Event()

    def work():
        while not done.is_set():
            client.run(sql)

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
    finally:
        done.set()
        worker.join()


def test_no_statement_sees_older_data_than_the_one_before(pgfan, db, direct, form):
    db.setup("create table counter as select 0 as n")
    client = pgfan.connect()
    seen = []
    reads = [f"select n from counter, pg_sleep({time})" for time in (0.002, 0, 0.001, 0, 0, 0)]
    with repeating(direct, "update counter set n = n + 1"):
        for _ in range(100):
            seen += map(int, client.batch(form, reads).checked().column)
    assert seen == sorted(seen)
    assert len(set(seen)) > 50 and pgfan.helper_statements() > 50


def test_a_table_being_reloaded_never_reads_as_empty(pgfan, db, direct, form):
    db.setup("create table t as select generate_series(1, 50) as n")
    client = pgfan.connect()
    reads = ["select 50 from pg_sleep(0.01)"] + ["select count(*) from t"] * 3

    def read_until_helped():
        for _ in range(25):
            assert client.batch(form, reads).checked().column == ["50"] * 4
        return pgfan.helper_statements() >= 10

    reload = "truncate t; insert into t select generate_series(1, 50) from pg_sleep(0.003); commit"
    with repeating(direct, f"begin; {reload}; select pg_sleep(0.08)"):
        wait_until(read_until_helped, "helpers to answer between reloads")


def test_a_read_waits_for_a_reload_that_is_under_way(pgfan, db, direct, form):
    db.setup("create table t as select 'old'")
    direct.run("begin; truncate t; insert into t values ('new')")
    client = pgfan.connect()
    readies = client.start(form, [SLOW, "table t", "table t"])
    wait_until(lambda: db.backends("wait_event_type = 'Lock' and "
                                   "now() - query_start > '0.5 s'"), "a patient reader")
    direct.run("commit")
    assert client.until_ready(readies).checked().column == ["", "new", "new"]


def test_repeatable_read_shows_helpers_the_transactions_snapshot(pgfan, db, gate, form):
    db.setup("create table t as select 1 as n")
    client = pgfan.connect()
    client.run("begin isolation level repeatable read; select 1")
    db.setup("update t set n = 2")
    reads = [f"select n from t where gate({key})" for key in range(3)]
    assert overlapping(client, gate, form, reads, [0, 1, 2]).column == ["1"] * 3
    client.run("commit")
    assert overlapping(client, gate, form, reads, [0, 1, 2]).column == ["2"] * 3


def test_queued_ddl_cannot_slip_in_after_a_helpers_read(pgfan, db, direct, gate, form):
    db.setup("create table t as select 1 as n")
    client = pgfan.connect()
    client.run("begin")
    readies = client.start(form, [*gated(1), "select * from t where gate(1)"])
    gate.await_keys(0, 1)
    direct.send(wire.query("alter table t add m int"))
    wait_until(lambda: db.backends("wait_event_type = 'Lock'"), "the DDL to queue")
    gate.open()
    # The read may be redone after the DDL, but the table must not change once it has been read.
    first = client.until_ready(readies).checked().rows[-1]
    pgfan.await_metric("pgfan_backends", 0, state="helper")
    assert client.rows("table t") == [first]
    client.run("commit")
    direct.until_ready().checked()


@pytest.mark.parametrize("begin", [
    "begin isolation level serializable",
    "set default_transaction_isolation = serializable; commit; begin"])
def test_serializable_still_catches_write_skew(pgfan, db, begin):
    db.setup("create table doctors as select g as id, true as on_call from generate_series(1, 2) g")
    clients = [pgfan.connect(), pgfan.connect()]
    for client in clients:
        client.run(begin)
        reply = client.batch("one_sync", [SLOW, "select count(*) from doctors where on_call"])
        assert reply.column[-1] == "2"
    for index, client in enumerate(clients, 1):
        client.run(f"update doctors set on_call = false where id = {index}")
    assert [client.query("commit").sqlstates for client in clients] == [[], ["40001"]]
