"""Cancels, departures, locks and notifications that come while pgfan is between two steps."""

import socket

import pytest

from harness import wire
from harness.gate import gated
from harness.system import wait_until
from harness.waves import occupy_idle_backends

SETTER = "returns int language plpgsql as $$ begin set work_mem = '7MB'; return 1; end $$"


def await_lock_wait(db):
    wait_until(lambda: db.backends("wait_event_type = 'Lock'"), "a backend to wait for a lock")


def test_a_parse_that_waits_for_a_lock_can_be_cancelled(pgfan, db, direct):
    db.setup("create table t ()")
    direct.run("begin; lock t")
    client = pgfan.connect()
    client.send(wire.parse("select from t", "s"), wire.SYNC)
    await_lock_wait(db)
    client.cancel()
    assert client.until_ready().sqlstates == ["57014"]


def test_a_statement_being_prepared_on_a_new_backend_can_be_cancelled(start_pgfan, db, direct):
    db.setup("create table t ()")
    pgfan = start_pgfan(pool={"mode": "transaction"})
    client = pgfan.connect()
    client.exchange(wire.parse("select from t", "s"), wire.SYNC).checked()
    holders = occupy_idle_backends(pgfan, client)
    direct.run("begin; lock t")
    client.send(wire.prepared("s"), wire.SYNC)
    await_lock_wait(db)
    client.cancel()
    assert holders and client.until_ready().sqlstates == ["57014"]


def test_a_further_execute_of_a_portal_can_be_cancelled(pgfan, gate):
    client = pgfan.connect()
    gate.open(0)
    client.run("begin")
    client.exchange(wire.parse("select gate(g) from generate_series(0, 1) g"),
                    wire.bind(portal="c"), wire.execute("c", 1), wire.SYNC).checked()
    client.send(wire.execute("c", 1), wire.SYNC)
    gate.await_keys(1)
    client.cancel()
    assert client.until_ready().sqlstates == ["57014"]


def test_a_helpers_lock_timeout_never_reaches_the_client(pgfan, db, direct):
    db.setup("create table t as select 1 as a; create function late(g int) returns int stable "
             "language plpgsql as $$ begin if g < 3000 then return 0; end if; "
             "return (select a from t); end $$")
    direct.run("begin; lock t")
    client = pgfan.connect()
    readies = client.start("many_syncs", [
        "select pg_sleep(0.1)", "select late(g), repeat('x', 20) from generate_series(1, 3000) g"])
    wait_until(lambda: db.backends("wait_event_type = 'Lock' and application_name !~ 'helper'"),
               "home to wait for the lock")
    direct.run("rollback")
    assert client.until_ready(readies).checked().column[1:] == ["0"] * 2999 + ["1"]


def test_a_notification_never_lands_inside_a_helpers_row(pgfan, db, direct, gate):
    db.setup("create table t (a int)")
    client = pgfan.connect()
    client.run("listen news; set pgfan.independent = on")
    client.start("many_queries", [
        "insert into t select 0 where gate(0)",
        "insert into t select 1 where gate(1) returning repeat('x', 20000000)"])
    gate.await_keys(0, 1)
    gate.open()
    client.until("T")
    direct.run("notify news, 'hello'")
    reply = client.until("AZ", 2)
    assert (sorted(reply.kinds), reply.column) == (list("ACDZ"), ["x" * 20_000_000])


@pytest.mark.parametrize("form", ["one_query", "one_sync"])
def test_a_write_behind_a_wave_outlives_its_client(pgfan, db, direct, gate, form):
    db.setup("create table t (a int)")
    client = pgfan.connect()
    client.start(form, [*gated(2), "insert into t values (1)"])
    gate.await_keys(0, 1)
    client.close()
    gate.open()
    wait_until(lambda: direct.number("select count(*) from t") == 1, "the write")


def test_a_client_that_only_stops_sending_gets_its_answers(pgfan, gate, form):
    client = pgfan.connect()
    client.start(form, gated(2))
    client.send(wire.TERMINATE)
    gate.await_keys(0, 1)
    client.socket.shutdown(socket.SHUT_WR)
    gate.open()
    assert client.until_closed().checked().column == ["0", "1"]


def test_an_idle_pinned_client_takes_nothing_from_the_slow_share(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 4, "wait_timeout": "2s"})
    slow = "select pg_sleep(0.12)"
    pgfan.connect().run(slow)
    pinned = [pgfan.connect() for _ in range(3)]
    for client in pinned:
        client.run("listen news")
        client.run(slow)
    assert pgfan.connect().query(slow).sqlstates == []


def test_an_independent_statement_that_arrives_late_is_judged_anew(pgfan, db, gate):
    db.setup("create table t (a int); create function f() returns int language sql "
             "as 'insert into t values (1) returning a'")
    client = pgfan.connect()
    client.run("set pgfan.independent = on")
    client.batch("many_queries", ["insert into t values (0)", "select f()"]).checked()
    client.run(f"create or replace function f() {SETTER}")
    client.send(wire.query("insert into t select 0 where gate(0)"))
    gate.await_keys(0)
    client.send(wire.query("select f()"))
    gate.open()
    client.until_ready(2).checked()
    assert client.value("show work_mem") == "7MB"


def test_writes_are_not_grouped_where_a_lock_could_hold_their_replies_back(start_pgfan, db):
    db.setup("create table t (a int primary key)")
    pgfan = start_pgfan(fanout={"group_commit": True}, pool={"max_connections": 2})
    client = pgfan.connect()
    client.batch("many_syncs", [f"insert into t values ({n})" for n in (1, 2, 3)]).checked()
    other = pgfan.connect()
    other.run("begin; insert into t values (5)")
    client.start("many_syncs", [f"insert into t values ({n})" for n in (4, 5)])
    assert client.until_ready().sqlstates == []
    other.run("rollback")
    assert client.until_ready().sqlstates == []


def test_a_function_replaced_behind_pgfans_back_leaks_no_setting(start_pgfan, db, direct):
    db.setup("create function f() returns int language sql as 'select 1'")
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1})
    caller, other = pgfan.connect(), pgfan.connect()
    for _ in range(2):
        caller.run("select f()")
    db.setup(f"create or replace function f() {SETTER}")
    caller.run("select f()")
    assert other.value("show work_mem") == direct.value("show work_mem")
    assert caller.value("show work_mem") == "7MB"


def test_a_statement_keeps_its_literals_on_a_backend_with_other_settings(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction"})
    client = pgfan.connect()
    client.exchange(wire.parse(r"select 'a\tb'", "s"), wire.SYNC).checked()
    client.run("set standard_conforming_strings = off")
    holders = occupy_idle_backends(pgfan, client)
    assert holders and client.exchange(wire.prepared("s"), wire.SYNC).column == [r"a\tb"]
    assert client.value("show standard_conforming_strings") == "off"


def test_preparing_again_takes_no_snapshot_in_the_clients_transaction(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction"})
    client = pgfan.connect()
    client.exchange(wire.parse("select 1", "s"), wire.SYNC).checked()
    holders = occupy_idle_backends(pgfan, client)
    reply = client.exchange(wire.describe_statement("s"),
                            wire.statement("begin isolation level repeatable read"), wire.SYNC)
    assert holders and (reply.sqlstates, reply.statuses) == ([], "T")


def test_a_setting_made_by_dynamic_sql_follows_if_anyone_has_named_it(start_pgfan, db):
    db.setup("create function run(sql text) returns void language plpgsql "
             "as $$ begin execute sql; end $$")
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1})
    client, other = pgfan.connect(), pgfan.connect()
    read = "select nullif(current_setting('app.tenant', true), '')"
    assert other.value(read) is None
    client.exchange(wire.statement("select run($1)", ["set app.tenant = 7"]), wire.SYNC).checked()
    assert (other.value(read), client.value(read)) == (None, "7")


def test_a_parse_in_the_wrong_encoding_leaves_the_unnamed_statement(judge):
    def play(client):
        client.exchange(wire.parse("select 1"), wire.parse(b"select '\xff'"), wire.SYNC)
        client.exchange(wire.prepared(""), wire.SYNC)

    assert judge(play).column == ["1"]


def test_the_server_can_notice_that_a_client_has_gone(pgfan, db, gate):
    db.setup("create table t (a int)")
    client = pgfan.connect()
    client.run("set client_connection_check_interval = 50")
    client.send(wire.query("insert into t select 1 where gate(0)"))
    gate.await_keys(0)
    client.drop()
    gate.await_keys()
    assert not db.admin.rows("table t")


def test_a_write_in_the_batch_after_a_wave_outlives_its_client(pgfan, db, gate):
    db.setup("create table t (a int)")
    client = pgfan.connect()
    client.send(wire.query("; ".join(gated(2))), wire.query("insert into t values (1)"))
    gate.await_keys(0, 1)
    client.close()
    # A round trip through pgfan, which has then seen the client go.
    pgfan.connect().run("select")
    gate.open()
    wait_until(lambda: db.admin.rows("table t"), "the write")


def test_the_server_can_notice_that_a_client_has_gone_with_reads_yet_to_send(pgfan, db, gate):
    db.setup("create table t (a int)")
    client = pgfan.connect()
    client.run("set client_connection_check_interval = 50")
    client.start("many_syncs", ["insert into t select 1 where gate(0)", *gated(2, first=1)])
    gate.await_keys(0)
    client.drop()
    gate.await_keys()
    assert not db.admin.rows("table t")


@pytest.mark.parametrize("sql, view", [("prepare p as select", "pg_prepared_statements"),
                                       ("declare c cursor with hold for select", "pg_cursors")])
def test_what_keeps_the_text_of_its_query_keeps_all_of_it(judge, sql, view):
    def play(client):
        client.run(f"select pg_sleep(0.01); select 1; {sql}")
        client.run(f"select statement from {view}")

    assert judge(play).column[-1].startswith("select pg_sleep")
