"""Inputs that have broken other poolers. Each runs in both pool modes."""

import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.client import Client
from harness.gate import gated
from harness.system import stays, wait_until
from harness.waves import SLOW, occupy_idle_backends, on_helper


@pytest.fixture
def one_backend(start_pgfan, mode):
    return start_pgfan(pool={"max_connections": 1})


def test_no_backend_is_released_while_it_owes_a_reply(one_backend, gate):
    first = one_backend.connect()
    first.start("many_syncs", ["select 'a'", "select 'b' where gate()", "select 'c'"])
    gate.await_keys(0)
    with ThreadPoolExecutor() as thread:
        second = thread.submit(lambda: one_backend.connect().value("select 'other'"))
        one_backend.await_metric("pgfan_clients_waiting", 1)
        gate.open()
        assert first.until_ready(3).column == ["a", "b", "c"]
        first.close()
        assert second.result() == "other"


def test_a_set_and_an_extended_query_in_one_write(judge):
    reply = judge(lambda client: client.exchange(
        wire.query("set timezone = 'Asia/Tokyo'"), wire.parse("show timezone"),
        wire.describe_statement(), wire.bind(), wire.execute(), wire.SYNC, readies=2))
    assert reply.column == ["Asia/Tokyo"]


def test_one_sync_is_one_transaction(judge):
    judge.setup("create table t (n int)")
    reply = judge(lambda client: (
        client.batch("one_sync", ["insert into t values (1)", SLOW, "select 1 / 0"]),
        client.query("select count(*) from t")))
    assert reply.column[-1] == "0"


def test_a_flush_brings_descriptions_without_ready_for_query(judge):
    def play(client):
        client.send(wire.parse("select $1::int"), wire.describe_statement(), wire.FLUSH)
        client.until("T")
        stays(lambda: not client.has_input(), "nothing more arrives", 0.05)
        client.exchange(wire.bind([5]), wire.execute(), wire.SYNC)

    assert judge(play).kinds == "1tT2DCZ"


def test_a_flush_brings_the_rows_of_a_wave(pgfan, gate):
    client = pgfan.connect()
    client.send(*map(wire.statement, gated(3)), wire.FLUSH)
    gate.await_keys(0, 1, 2)
    gate.open()
    assert client.until("C", 3).column == ["0", "1", "2"]
    assert client.exchange(wire.SYNC).kinds == "Z"


@pytest.mark.parametrize("before", [[], [SLOW]], ids=["alone", "in a wave"])
def test_an_error_arrives_without_flush_or_sync(judge, before):
    def play(client):
        client.send(*map(wire.statement, [*before, "select 1 / 0"]))
        client.until("E")
        client.exchange(wire.statement("select 1"), wire.SYNC)

    assert judge(play).kinds.endswith("EZ")


@pytest.mark.parametrize("row", ["1\n", "x\n"], ids=["good", "bad"])
def test_an_extended_copy_gets_one_ready_for_two_syncs(pgfan, judge, row):
    judge.setup("create table t (n int)")

    def play(client):
        client.send(wire.statement("copy t from stdin"), wire.SYNC)
        client.until("G")
        client.exchange(wire.copy_data(row), wire.COPY_DONE, wire.SYNC)

    assert judge(play).statuses == "I"
    pgfan.await_metric("pgfan_backends", 0, state="home")


def test_a_copy_sent_whole_keeps_its_backend_until_the_sync_behind_it(pgfan, db, direct):
    db.setup("create table t (n int)")
    client = pgfan.connect()
    for rows in range(3):
        # The server ignores the first Sync, since it reads it during the COPY.
        client.send(wire.statement("copy t from stdin"), wire.SYNC, wire.copy_data("1\n"),
                    wire.COPY_DONE, wire.FLUSH)
        client.until("C")
        assert pgfan.connect().number("select count(*) from t") == rows
        assert client.exchange(wire.SYNC).statuses == "I"
        assert direct.number("select count(*) from t") == rows + 1


def test_copy_data_after_a_failed_copy_is_dropped(one_backend, db, mode):
    db.setup("create table t (n int)")
    client = one_backend.connect()
    reply = client.exchange(wire.query("copy t from stdin"), wire.copy_data("x\n"))
    assert reply.sqlstates == ["22P02"]
    client.send(wire.copy_data("1\n"), wire.copy_data("2\n"))
    if mode == "transaction":
        assert one_backend.connect().value("select 1") == "1"
    client.send(wire.COPY_DONE)
    assert client.query("select count(*) from t").kinds == "TDCZ"


def test_a_second_client_prepares_after_a_column_was_added(one_backend, db):
    db.setup("create table t as select 1 as a")
    run = wire.parse("select * from t", "s") + wire.prepared("s") + wire.SYNC
    with one_backend.connect() as first:
        assert first.exchange(run).rows == [("1",)]
    db.setup("alter table t add b int default 2")
    assert one_backend.connect().exchange(run).checked().rows == [("1", "2")]


def test_a_name_is_free_again_after_deallocate(judge):
    reply = judge(lambda client: (
        client.exchange(wire.parse("select 1", "s1"), wire.SYNC), client.query("deallocate s1"),
        client.exchange(wire.parse("select 2", "s1"), wire.prepared("s1"), wire.SYNC)))
    assert reply.checked().column == ["2"]


def test_parse_of_a_cached_text_and_close_keep_their_order(judge):
    def play(client):
        client.exchange(wire.parse("select 1", "a"), wire.prepared("a"), wire.SYNC)
        client.exchange(wire.statement(SLOW), wire.parse("select 1", "b"),
                        wire.close_statement("a"), wire.prepared("b"), wire.close_statement("b"),
                        wire.parse("select 1", "a"), wire.SYNC)

    assert judge(play).kinds.endswith("132DC31Z")


@pytest.mark.threads
def test_a_late_cancel_never_hits_the_backends_next_user(one_backend, mode):
    for _ in range(25):
        first = one_backend.connect()
        first.run("select 1")
        with first.address.open_socket() as canceller:
            first.send(wire.query("select 1"))
            canceller.sendall(wire.cancel_request(first.cancel_key))
            first.until_ready()
            if mode == "session":
                first.close()
            with one_backend.connect() as second:
                second.run("select pg_sleep(0.02)")


# In session mode it is the login that waits, and until it ends a client has no cancel key.
@pytest.mark.threads
@pytest.mark.parametrize("mode", ["transaction"])
def test_a_cancel_while_waiting_for_a_backend(one_backend, db):
    db.setup("create sequence runs")
    holder, waiter = one_backend.connect(), one_backend.connect()
    holder.run("begin")
    waiter.send(wire.query("select nextval('runs')"))
    one_backend.await_metric("pgfan_clients_waiting", 1)
    waiter.cancel()
    reply = waiter.until_ready()
    assert (reply.sqlstates, reply.statuses) == (["57014"], "I")
    holder.close()
    assert waiter.value("select is_called from runs") == "f"


@pytest.mark.parametrize("leave", [Client.close, Client.drop])
def test_the_next_client_inherits_nothing(one_backend, db, leave):
    role = f"guest_{db.name}"
    db.admin.run(f"create role {role} role app")
    db.setup("create sequence tickets")
    first = one_backend.connect()
    first.exchange(wire.parse("select 1", "s"), wire.SYNC).checked()
    first.run("select nextval('tickets'), pg_advisory_lock(1); create temp table t (); "
              "listen news; prepare p as select 1; declare c cursor with hold for select 1; "
              f"set work_mem = '77MB'; set app.tenant = 'a'; set role {role}")
    first.run("begin")
    leave(first)
    second, fresh = one_backend.connect(), db.connect()
    for sql in ["select current_user, current_setting('work_mem'), to_regclass('t')",
                "select count(*) from pg_locks where locktype = 'advisory' and objid = 1 and "
                "pid = pg_backend_pid()", "select nullif(current_setting('app.tenant', true), '')",
                "select pg_listening_channels()", "execute p", "execute s", "fetch c",
                "select lastval()"]:
        assert second.query(sql) == fresh.query(sql)


@pytest.mark.parametrize("undo", ["rollback", "rollback to s; commit"])
def test_a_set_that_is_rolled_back(pgfan, gate, undo):
    client = pgfan.connect()
    client.run("set timezone = 'Asia/Tokyo'; set app.tenant = 'a'; set work_mem = '5MB'")
    client.run("begin; savepoint s; set timezone = 'UTC'; set app.tenant = 'b'; set work_mem = 999")
    client.run(undo)
    occupy_idle_backends(pgfan, client)
    read = wire.statement("select current_setting('timezone'), current_setting('app.tenant')")
    assert on_helper(pgfan, client, gate, read).rows == [("Asia/Tokyo", "a")]
    assert (client.value("show work_mem"), client.parameters["TimeZone"]) == ("5MB", "Asia/Tokyo")


def test_a_client_that_leaves_in_a_huge_row_frees_its_backend(one_backend):
    client = one_backend.connect()
    client.send(wire.query("select repeat('x', 50000000)"))
    assert client.until("T").kinds == "T"
    wait_until(client.has_input)
    client.drop()
    assert one_backend.connect().value("select 1") == "1"


def test_a_batch_split_at_any_byte(pgfan, direct):
    data = (wire.query("select 1; select 'é'") + wire.parse("select $1::int", "s")
            + wire.prepared("s", [2]) + wire.statement("select 3") + wire.close_statement("s")
            + wire.SYNC)
    expected = direct.exchange(data, readies=2)
    client = pgfan.connect()
    for cuts in [*([at] for at in range(1, len(data))), range(1, len(data))]:
        client.send_split(data, cuts, pause=0.001)
        assert client.until_ready(2) == expected, cuts


def test_start_up_options_are_in_force_on_every_backend(pgfan, db, gate):
    db.setup("create schema s; create table s.t as select 'in s'")
    client = pgfan.connect(options="-c statement_timeout=100000 --search_path=s,public")
    read = "select *, current_setting('statement_timeout') from t"
    for reset in ("select", "reset all", "discard all"):
        client.run(reset)
        occupy_idle_backends(pgfan, client)
        assert client.rows(read) == [("in s", "100s")]
        assert on_helper(pgfan, client, gate, wire.statement(read)).rows == [("in s", "100s")]
    assert pgfan.connect().value("show statement_timeout") == "0"


def test_protocol_3_2_with_an_unknown_option_is_negotiated_once(pgfan):
    with Client(pgfan.address) as client:
        [answer] = client.login({"_pq_.unknown": "1"}, wire.PROTOCOL_3_2).of("v")
        assert answer.body[4:] == struct.pack("!i", 1) + b"_pq_.unknown\0"
        assert client.query("select 1").kinds == "TDCZ"


def test_a_copy_that_fails_before_it_reads_answers_both_syncs(judge):
    judge.setup("create view v as select 1 as n; create table t (n int)")
    judge(lambda client: client.exchange(
        wire.statement("copy v from stdin"), wire.SYNC, wire.copy_data("1\n"), wire.COPY_DONE,
        wire.SYNC, wire.query("insert into t values (1)"), readies=3))
