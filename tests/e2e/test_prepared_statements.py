"""A statement goes on meaning what the client parsed, wherever it runs."""

import pytest

from harness import wire
from harness.waves import SLOW, on_helper

HUGE_SQL = "select length('" + "x" * (5 << 20) + "')"

in_transaction_mode = pytest.mark.parametrize("mode", ["transaction"])


def test_a_huge_unnamed_statement_can_be_bound(judge):
    judge(lambda client: client.exchange(wire.statement(HUGE_SQL), wire.SYNC))


@in_transaction_mode
def test_a_huge_unnamed_statement_outlives_its_sync(judge):
    def play(client):
        client.exchange(wire.statement("select 1"), wire.parse(HUGE_SQL), wire.SYNC)
        client.exchange(wire.prepared(""), wire.SYNC)

    judge(play)


def test_a_parse_behind_an_unanswered_set_is_not_shared(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1})
    client, other = pgfan.connect(), pgfan.connect()
    parse = wire.parse(r"select 'a\tb'", "s")
    client.exchange(parse, wire.SYNC).checked()
    other.exchange(wire.statement("set standard_conforming_strings = off"), parse, wire.SYNC)
    assert client.exchange(wire.prepared("s"), wire.SYNC).column == [r"a\tb"]


def test_a_refused_parse_drops_the_unnamed_statement(start_pgfan, db, direct):
    db.setup("create table t as select generate_series(1, 3) as n")
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1})
    client, holder = pgfan.connect(), pgfan.connect()
    client.exchange(wire.statement("delete from t where n = $1", [1]), wire.SYNC).checked()
    holder.run("begin")
    client.send(wire.statement("select from t where n = $1", [2]), wire.SYNC,
                wire.prepared("", [3]), wire.SYNC)
    pgfan.await_metric("pgfan_clients_waiting", 1)
    client.cancel()
    holder.run("commit")
    reply = client.until_ready(2)
    assert (reply.sqlstates, direct.rows("table t")) == (["57014", "26000"], [("2",), ("3",)])


def test_a_refused_begin_that_was_parsed_earlier_fails_its_transaction(start_pgfan, db, direct):
    db.setup("create table t (n int)")
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1, "wait_timeout": "1s"})
    client, holder = pgfan.connect(), pgfan.connect()
    client.exchange(wire.parse("begin"), wire.SYNC).checked()
    holder.run("begin")
    client.send(wire.prepared(""), wire.SYNC, wire.query("insert into t values (1)"),
                wire.query("rollback"))
    assert client.until_ready().sqlstates == ["53300"]
    holder.run("commit")
    client.until_ready(2)
    assert direct.rows("table t") == []


@in_transaction_mode
def test_execute_does_not_end_the_skipping_after_an_error(judge):
    judge.setup("create table t (n int)")

    def play(client):
        client.exchange(wire.parse("insert into t values (1)", "s"), wire.SYNC)
        client.exchange(wire.statement("select 1 / 0"), wire.query("select 1"),
                        wire.query("execute s"), wire.SYNC)
        client.query("table t")

    judge(play)


def test_a_regclass_parameter_finds_the_temporary_table(judge):
    regclass = 2205
    judge.setup("create table t ()")

    def play(client):
        client.run("create temp table t ()")
        client.exchange(
            wire.statement(SLOW),
            wire.parse("select relpersistence from pg_class where oid = $1", types=[regclass]),
            wire.prepared("", ["t"]), wire.SYNC)

    judge(play)


def test_an_independent_write_keeps_the_literals_of_its_parse(pgfan, db, direct):
    db.setup("create table t (note text)")
    client = pgfan.connect()
    client.exchange(wire.parse(r"insert into t values ('a\tb')", "s"), wire.SYNC).checked()
    client.run("set pgfan.independent = on; set standard_conforming_strings = off")
    client.exchange(wire.statement(SLOW), wire.SYNC, wire.prepared("s"), wire.SYNC, readies=2)
    assert direct.value("table t") == r"a\tb"


def test_a_parse_behind_an_unanswered_set_keeps_its_reading(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1})
    client = pgfan.connect()
    client.exchange(wire.statement("set standard_conforming_strings = off"),
                    wire.parse(r"select 'a\tb'", "s"),
                    wire.statement("reset standard_conforming_strings"), wire.SYNC).checked()
    pgfan.connect().run("deallocate all")
    assert client.exchange(wire.prepared("s"), wire.SYNC).column == ["a\tb"]


def test_a_statement_never_goes_back_to_a_table_that_another_has_shadowed(start_pgfan, db, gate):
    db.setup("create schema early; create table t as select 1 as n")
    pgfan = start_pgfan()
    client = pgfan.connect()
    client.run("set search_path = early, public")
    client.exchange(wire.parse("select sum(n) from t", "s"), wire.SYNC).checked()
    client.run("create table early.t as select 2 as n")
    read = wire.prepared("s")
    assert client.exchange(read, wire.SYNC).column == ["1"]
    assert on_helper(pgfan, client, gate, read).column == ["2"]
    assert client.exchange(read, wire.SYNC).column == ["2"]


def test_names_are_equal_if_their_first_63_bytes_are(judge):
    one, other = ("s" * 63 + end for end in "ab")

    def play(client):
        client.exchange(wire.parse("select 1", one), wire.close_statement(other),
                        wire.parse("select 2", other), wire.SYNC)
        client.exchange(wire.statement(SLOW), wire.prepared(one), wire.SYNC)

    assert judge(play).column == ["", "2"]


def test_a_deallocate_that_is_never_executed_removes_nothing(judge):
    def play(client):
        client.exchange(wire.parse("select 1", "a"), wire.parse("select 2", "b"), wire.SYNC)
        client.exchange(wire.parse("deallocate a"), wire.bind(), wire.SYNC)
        client.run("deallocate b")
        for name in "ab":
            client.exchange(wire.prepared(name), wire.SYNC)

    reply = judge(play)
    assert (reply.column, reply.sqlstates) == (["1"], ["26000"])


def test_a_prepared_fetch_may_change_its_result_on_a_new_backend(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1})
    client = pgfan.connect()
    client.exchange(wire.parse("fetch c", "s"), wire.SYNC).checked()
    pgfan.connect().run("deallocate all")
    client.run("begin; declare c cursor for select 1")
    assert client.exchange(wire.prepared("s"), wire.SYNC).column == ["1"]
