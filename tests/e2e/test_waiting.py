"""Who gets a backend when there are too few."""

import contextlib

import pytest

from harness import wire
from harness.client import Closed
from harness.gate import Gate, gated
from harness.system import stays, wait_until
from harness.wire import ServerError


@pytest.fixture
def start_pool(start_pgfan):
    return lambda **pool: start_pgfan(threads=2, pool={"mode": "transaction", **pool})


@pytest.mark.threads
def test_waiting_clients_are_served_in_order(start_pool, db):
    db.setup("create sequence turns")
    pgfan = start_pool(max_connections=1)
    holder, *waiters = [pgfan.connect() for _ in range(9)]
    holder.run("select nextval('turns'); begin")
    for count, waiter in enumerate(waiters, 1):
        waiter.send(wire.query("select nextval('turns') - 1"))
        pgfan.await_metric("pgfan_clients_waiting", count)
    holder.run("commit")
    assert [int(waiter.until_ready().column[0]) for waiter in waiters] == list(range(1, 9))


@pytest.mark.threads
def test_max_connections_holds_over_all_threads(start_pool, db, gate):
    pgfan = start_pool(max_connections=3, slow_share=1.0)
    clients = [pgfan.connect() for _ in range(10)]
    for client in clients:
        client.start("one_sync", gated(2))
    gate.await_count(3)
    stays(lambda: len(db.backends()) <= 3, "there are three backends")
    gate.open()
    assert all(client.until_ready().column == ["0", "1"] for client in clients)


def test_a_waiting_client_comes_before_a_helper(start_pool, gate):
    pgfan = start_pool(max_connections=3, slow_share=1.0)
    holder, fanner, waiter = [pgfan.connect() for _ in range(3)]
    holder.run("begin")
    fanner.start("one_sync", gated(4))
    gate.await_keys(0, 1)
    waiter.send(wire.query("select gate(9)"))
    pgfan.await_metric("pgfan_clients_waiting", 1)
    holder.run("commit")
    gate.await_keys(0, 1, 9)
    gate.open()
    assert fanner.until_ready().column == ["0", "1", "2", "3"]


def test_a_wait_ends_with_a_clear_error(start_pgfan, mode, db):
    db.setup("create sequence runs")
    pgfan = start_pgfan(pool={"max_connections": 1, "wait_timeout": "500ms"})
    holder = pgfan.connect()
    holder.run("begin")
    with pytest.raises(ServerError) as caught:
        pgfan.connect().run("select nextval('runs')")
    assert "wait_timeout" in " ".join(caught.value.fields.values())
    pgfan.await_metric("pgfan_pool_timeouts_total", 1)
    holder.close()
    assert pgfan.connect().value("select is_called from runs") == "f"


@pytest.mark.parametrize("form", ["many_syncs", "many_queries"])
def test_writes_behind_a_refused_begin_do_not_commit_on_their_own(start_pool, db, form):
    db.setup("create table t (n int)")
    pgfan = start_pool(max_connections=1, wait_timeout="500ms")
    holder, client = pgfan.connect(), pgfan.connect()
    holder.run("begin")
    client.start(form, ["begin", "insert into t values (1)", "rollback"])
    client.until("E")
    holder.run("commit")
    with contextlib.suppress(Closed):
        client.until_ready(3)
    assert db.admin.rows("table t") == []


def test_a_client_that_left_while_it_waited_keeps_no_backend(start_pool):
    pgfan = start_pool(max_connections=1)
    holder, leaver = pgfan.connect(), pgfan.connect()
    holder.run("begin")
    leaver.send(wire.query("begin"))
    pgfan.await_metric("pgfan_clients_waiting", 1)
    leaver.drop()
    holder.run("commit")
    pgfan.await_metric("pgfan_clients", 1)
    assert holder.value("select 1") == "1"


def test_helpers_leave_the_servers_last_connections(start_postgres, start_pgfan, mode):
    server = start_postgres({"max_connections": 12, "superuser_reserved_connections": 1})
    database = server.create_database()
    gate = Gate(database)
    for _ in range(3):
        database.connect()
    client = start_pgfan(database.address, fanout={"max_per_client": 16}).connect()
    client.start("one_sync", gated(12))
    gate.pid(1)
    # Of the 11 places for plain roles, the test itself has 5.
    stays(lambda: len(gate.keys()) < 6, "a place is left", 0.5)
    assert database.connect().value("select 1") == "1"
    gate.open()
    assert len(client.until_ready().checked().rows) == 12
    gate.remove()


@pytest.mark.threads
def test_slow_statements_leave_room_for_quick_ones(start_pool, gate):
    pgfan = start_pool(max_connections=8)
    report = "select gate(), pg_sleep(0.12)"
    quick, *reporters = [pgfan.connect() for _ in range(31)]
    gate.open()
    for reporter in reporters[:4]:
        reporter.run(report)
    gate.close()
    for reporter in reporters:
        reporter.send(wire.query(report))
    gate.await_count(6)
    pgfan.await_metric("pgfan_clients_waiting", 24)
    assert quick.value("select 1") == "1"
    assert len(gate.keys()) == 6 and pgfan.metric("pgfan_slow_waits_total") > 0
    gate.open()
    assert all(reporter.until_ready().column == ["t"] for reporter in reporters)


def test_helpers_are_shared_among_clients(start_pgfan, mode, gate):
    pgfan = start_pgfan(pool={"max_helpers": 4}, fanout={"max_per_client": 8})
    greedy, late = pgfan.connect(), pgfan.connect()
    greedy.start("many_syncs", gated(16))
    gate.await_keys(0, 1, 2, 3, 4)
    late.start("many_syncs", gated(4, first=20))
    gate.pid(20)
    gate.open(0, 1, 2, 3, 4)
    wait_until(lambda: 21 in gate.keys(), "the later client to get a helper")
    gate.open()
    assert (len(greedy.until_ready(16).rows), len(late.until_ready(4).rows)) == (16, 4)
