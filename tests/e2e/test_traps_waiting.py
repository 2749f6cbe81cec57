"""Locks, timers and cancels, which a wave spreads over several connections."""

import time

import pytest

from harness import wire
from harness.gate import gated
from harness.system import wait_until
from harness.waves import SLOW, overlapping


def queue_ddl(db, sql):
    ddl = db.connect(application_name="ddl")
    ddl.send(wire.query(sql))
    wait_until(lambda: ddl.has_input() or db.backends(
        "application_name = 'ddl' and wait_event_type = 'Lock'"), "the DDL to queue")
    return ddl


def test_a_helper_does_not_queue_behind_ddl_that_waits_for_home(pgfan, db, form):
    db.setup("create table t as select 1 as n")
    client = pgfan.connect()
    client.batch(form, ["begin", SLOW, "table t", "table t"]).checked()
    ddl = queue_ddl(db, "alter table t add m int")
    assert client.batch(form, [SLOW, "table t", "table t"]).rows[1:] == [("1",)] * 2
    assert not ddl.has_input()
    client.run("commit")
    ddl.until_ready().checked()


@pytest.mark.parametrize("rows", [1, 40], ids=["finished", "paused"])
def test_the_head_does_not_queue_behind_ddl_that_waits_for_a_helper(
        start_pgfan, mode, db, gate, rows):
    db.setup(f"create table t as select generate_series(1, {rows}) as n; "
             "create function late() returns bigint stable language plpgsql "
             "as 'begin return (select count(*) from t); end'")
    client = start_pgfan(fanout={"buffer_per_client": "1MiB"}).connect()
    client.start("one_sync", ["select case when gate(0) then late() end",
                              "select n, repeat('x', 1000000) from t where (select gate(1))"])
    gate.await_keys(0, 1)
    ddl = queue_ddl(db, "alter table t add m int")
    gate.open(1)
    gate.await_keys(0)
    gate.open(0)
    reply = client.until_ready().checked()
    assert reply.column == [str(n) for n in (rows, *range(1, rows + 1))]
    ddl.until_ready().checked()


@pytest.mark.parametrize("form", ["one_sync", "many_syncs"])
@pytest.mark.parametrize("timer, begin", [("idle_in_transaction_session_timeout", ["begin"]),
                                          ("idle_session_timeout", [])])
def test_connections_that_wait_for_a_helper_are_not_idle(start_pgfan, gate, form, timer, begin):
    client = start_pgfan().connect()
    end = [f"reset {timer}"]
    readies = client.start(form, [f"set {timer} = 500", *begin, *gated(3), *end])
    gate.await_keys(0, 1, 2)
    gate.open(0, 2)
    time.sleep(0.8)
    gate.open()
    assert client.until_ready(readies).checked().column == ["0", "1", "2"]


def test_time_spent_paused_does_not_count_towards_a_statement_timeout(start_pgfan):
    client = start_pgfan(fanout={"buffer_per_client": "1MiB"}).connect()
    client.run("set statement_timeout = '3s'")
    reply = client.batch("one_sync", [
        "select pg_sleep(1.6)",
        "select g, repeat('x', 1000000), pg_sleep(g / 20 * 1.6) from generate_series(1, 20) g"])
    assert reply.checked().column[1:] == [str(n) for n in range(1, 21)]


def test_a_real_statement_timeout_is_passed_on(judge, form):
    def play(client):
        client.run("set statement_timeout = '400ms'; begin")
        client.batch(form, ["select 1", "select pg_sleep(30)", "select 2"])

    reply = judge(play)
    assert (reply.sqlstates[0], reply.statuses[-1]) == ("57014", "E")


def test_the_clients_lock_timeout_is_the_one_that_counts(judge, form):
    judge.setup("create table t ()")

    def play(client):
        with judge.database_of(client).address.connect() as holder:
            holder.run("begin; lock table t")
            client.run("set lock_timeout = '200ms'")
            client.batch(form, ["select 1", "table t", "select 2"])

    assert judge(play).sqlstates == ["55P03"]


@pytest.mark.threads
@pytest.mark.parametrize("head", [0, 1], ids=["on home", "on a helper"])
@pytest.mark.parametrize("begin", ["select", "begin"])
def test_a_cancel_ends_the_heads_transaction(pgfan, gate, form, head, begin):
    client = pgfan.connect()
    status = client.run(begin).statuses
    readies = client.start(form, gated(3))
    gate.await_keys(0, 1, 2)
    if head:
        gate.open(0)
        gate.await_keys(1, 2)
        time.sleep(0.1)  # A cancel that arrives before the first reply is meant for that one.
    client.cancel()
    reply = client.until("E")
    goes_on = readies > 1 and status == "I"
    if not goes_on:
        gate.await_keys()
    gate.open()
    reply += client.until_ready(readies - len(reply.statuses))
    assert reply.column == [str(key) for key in range(3) if key < head or (goes_on and key > head)]
    refused = 2 - head if readies > 1 and status == "T" else 0
    assert reply.sqlstates == ["57014"] + ["25P02"] * refused
    assert reply.statuses[-1] == client.query("select 1").statuses == status.replace("T", "E")


def test_a_cancelled_helper_is_never_lent_again(pgfan, db, gate):
    client = pgfan.connect()
    client.start("one_sync", gated(3))
    helpers = {gate.pid(1), gate.pid(2)}
    client.cancel()
    assert client.until_ready().sqlstates == ["57014"]
    wait_until(lambda: not helpers & set(db.backends()), "the cancelled helpers to be closed")


def test_a_function_that_reads_many_partitions_gets_its_answer(pgfan, db, gate):
    # The list of their names is longer than pgfan reads from a socket at once.
    name = '"' + '""' * 58
    db.setup(f'create schema {name}"; create table t (n int) partition by list (n);' + "".join(
        f'create table {name}".{name}{n}" partition of t for values in ({n});'
        for n in range(1200)))
    db.setup("create function total() returns bigint stable language plpgsql "
             "as $$ begin return (select count(*) from t); end $$")
    first, last = gated(2)
    reply = overlapping(pgfan.connect(), gate, "one_sync", [first, "select total()", last], [0, 1])
    assert reply.checked().column == ["0", "0", "1"]


def test_one_cancel_ends_one_parse(pgfan, db, direct):
    db.setup("create table t ()")
    direct.run("begin; lock t")
    client = pgfan.connect()
    client.send(wire.parse("table t", "a"), wire.SYNC, wire.parse("select 1", "b"), wire.SYNC)
    wait_until(lambda: db.backends("wait_event_type = 'Lock'"), "the Parse to wait")
    client.cancel()
    assert client.until_ready(2).sqlstates == ["57014"]


def test_a_helper_keeps_no_lock_of_an_ended_transaction(start_pgfan, mode, db, direct, gate):
    db.setup("create table t ()")
    client = start_pgfan(pool={"max_helpers": 1}).connect()
    first, last = gated(2)
    client.start("many_syncs", [first, "table t", last])
    gate.await_keys(0, 1)
    gate.open(0)
    assert client.until_ready(2).statuses == "II"
    assert direct.query("begin; lock t nowait").sqlstates == []


@pytest.mark.parametrize("call", [
    "pg_get_viewdef('v'::regclass)", "pg_get_indexdef('t_pkey'::regclass)",
    "pg_get_expr((select adbin from pg_attrdef), 't'::regclass)"], ids=["view", "index", "expr"])
def test_a_helpers_lock_timeout_in_a_catalog_function_stays_hidden(start_pgfan, db, direct, call):
    db.setup("create table t (n int primary key default 1); create view v as table t")
    direct.run("begin; lock t")
    client = start_pgfan().connect()
    readies = client.start("many_syncs", [
        "select pg_sleep(0.1)",
        f"select repeat('x', 20), case when g = 3000 then {call} end "
        "from generate_series(1, 3000) g"])
    waiting = "wait_event_type = 'Lock'"
    wait_until(lambda: db.backends(waiting), "a backend to wait for the lock")
    wait_until(lambda: not db.backends(f"{waiting} and application_name ~ 'helper'"),
               "the helper to give up")
    direct.run("rollback")
    assert client.until_ready(readies).errors == []


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
def test_a_view_replaced_while_a_helper_waits_for_it_is_judged_anew(pgfan, db, direct, isolation):
    db.setup("create view v as select true as ok")
    client = pgfan.connect()
    client.run(f"set default_transaction_isolation = '{isolation}'")
    client.batch("many_syncs", [SLOW, "table v"]).checked()
    direct.run("begin; create or replace view v as select pg_try_advisory_lock(1) as ok")
    readies = client.start("many_syncs", [SLOW, "table v"])
    wait_until(lambda: db.backends("wait_event_type = 'Lock'"), "the read to wait for the view")
    direct.run("commit")
    client.until_ready(readies).checked()
    assert client.value("select pg_advisory_unlock(1)") == "t"


def test_a_helpers_lock_timeout_on_a_toast_index_stays_hidden(start_pgfan, db, direct):
    db.setup("create table docs (body text); alter table docs alter body set storage external;"
             "insert into docs select 'x' from generate_series(1, 4000);"
             "insert into docs values (repeat('x', 9000))")
    pgfan = start_pgfan(fanout={"buffer_per_client": "1MiB"})
    client = pgfan.connect()
    client.start("one_sync", ["select pg_sleep(0.5)", "select rpad(body, 10000) from docs"])
    client.until("D", 2)
    direct.run("begin; reindex table docs")
    client.until("D", 3990)
    direct.run("select pg_sleep(1); commit")  # Longer than a helper's lock_timeout.
    assert client.until_ready().sqlstates == []


def test_time_spent_paused_does_not_count_towards_a_transaction_timeout(start_pgfan, db):
    if db.server.version < 17:
        pytest.skip("needs transaction_timeout")
    pgfan = start_pgfan(fanout={"buffer_per_client": "1MiB"})
    client = pgfan.connect()
    client.run("set transaction_timeout = '6s'")
    large = ("select repeat('x', 10000), pg_sleep(case n when 2000 then 3 else 0 end) "
             "from generate_series(1, 2000) n")
    assert client.batch("many_syncs", ["select pg_sleep(4)", large]).sqlstates == []


def test_a_helper_that_waits_for_ddl_does_not_deadlock_with_a_later_one(
        start_pgfan, db, direct, gate):
    db.setup("create table docs (body text); alter table docs alter body set storage external;"
             "insert into docs values (repeat('x', 9000));"
             "create table later as select generate_series(1, 4000) n")
    client = start_pgfan(fanout={"buffer_per_client": "1MiB"}).connect()
    direct.run("begin; reindex table docs")
    readies = client.start("many_syncs", [
        *gated(1), "select md5(body) from docs", "select repeat('x', 10000) from later"])
    wait_until(lambda: db.backends("wait_event = 'ClientWrite'"), "the last read to be paused")
    gate.open()
    # A direct connection would not have come to that table yet.
    direct.send(wire.query("alter table later add m int; commit"))
    try:
        assert client.until_ready(readies).sqlstates == []
    finally:
        db.terminate(*db.backends())
