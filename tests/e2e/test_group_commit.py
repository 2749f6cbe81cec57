"""A pipelined run of autocommit writes shares a flush, and is durable when acknowledged."""

import contextlib
import os
import signal

import pytest

from harness.system import stays, wait_until
from harness.wire import ServerError

TABLE = "create table t (n int primary key check (n >= 0), note text)"


def inserts(numbers):
    return [f"insert into t values ({n})" for n in numbers]


@pytest.fixture
def pgfan(start_pgfan, mode):
    return start_pgfan(fanout={"group_commit": True})


def warm_up(pgfan, client):
    """Until a run is grouped, which takes a known verdict."""
    def is_grouped():
        client.batch("many_syncs", inserts(range(10**6, 10**6 + 30))).checked()
        client.run("delete from t where n >= 1000000")
        return pgfan.metric("pgfan_grouped_writes_total")
    wait_until(is_grouped, "a grouped write")


@pytest.mark.threads
@pytest.mark.parametrize("form", ["many_syncs", "many_queries"])
def test_a_run_shares_flushes(pgfan, db, form):
    db.setup(TABLE)
    client = pgfan.connect()
    warm_up(pgfan, client)
    before = pgfan.metrics()
    assert client.batch(form, inserts(range(1000))).tags == ["INSERT 0 1"] * 1000
    writes, flushes = (pgfan.metric(name) - before[name]
                       for name in ("pgfan_grouped_writes_total", "pgfan_group_commits_total"))
    assert writes > 900 and 0 < flushes < 200
    assert db.admin.value("select count(distinct xmin::text) from t") == "1000"


def test_nothing_is_grouped_by_default_alone_or_in_a_transaction(start_pgfan, mode, db):
    db.setup(TABLE)
    pgfan = start_pgfan(fanout={"rules": [{"application_name": "worker", "group_commit": True}]})
    for start in (0, 50):
        pgfan.connect().batch("many_syncs", inserts(range(start, start + 50))).checked()
    worker = pgfan.connect(application_name="worker")
    for sql in inserts(range(100, 120)):
        worker.run(sql)
    worker.batch("one_sync", inserts(range(120, 140))).checked()
    worker.batch("many_syncs", ["begin", *inserts(range(140, 160)), "commit"]).checked()
    assert pgfan.metric("pgfan_grouped_writes_total") == 0
    warm_up(pgfan, worker)


def test_every_reply_is_what_it_would_have_been(pgfan, judge):
    judge.setup(TABLE + "; create table children (parent int references t initially deferred)")
    writes = [*inserts([1, 2, 2, 3, -1, 4]), "insert into children values (5)", *inserts([5]),
              "insert into children values (5)", "update t set note = 'x' where n = 1 returning *",
              "delete from t where n = 99", *inserts(range(6, 30)), *inserts([1])]

    def play(client):
        for form in ("many_syncs", "many_queries") * 2:
            client.batch(form, writes)
            client.run("table t order by n; delete from children; delete from t")

    assert judge(play).sqlstates == ["23505", "23514", "23503", "23505"] * 4
    assert pgfan.metric("pgfan_grouped_writes_total") > 0


def test_the_client_never_sees_the_changed_setting(pgfan, db):
    db.setup(TABLE + "; alter table t alter note set default current_setting('synchronous_commit');"
             "create table plain (n int)")
    client = pgfan.connect()
    client.run("set synchronous_commit = remote_write")
    plain = ["insert into plain values (1)"] * 20
    shown = []
    for start in range(0, 60, 20):
        shown += client.batch("many_syncs", [
            *plain, *inserts(range(start, start + 20)), *plain, "show synchronous_commit", *plain,
            "insert into plain values (1) returning current_setting('synchronous_commit')",
            *plain]).checked().column
    shown += client.run("select note from t; show synchronous_commit").column
    assert set(shown) == {"remote_write"}
    assert pgfan.metric("pgfan_grouped_writes_total") > 0
    client.start("many_syncs", plain * 20)
    client.drop()
    assert {pgfan.connect().value("show synchronous_commit") for _ in range(3)} == {"on"}


def test_replies_are_not_held_behind_a_write_that_waits(pgfan, db, direct):
    db.setup(TABLE)
    client = pgfan.connect()
    warm_up(pgfan, client)
    direct.run("begin; insert into t values (20)")
    client.start("many_syncs", inserts(range(30)))
    assert client.until_ready(20).tags == ["INSERT 0 1"] * 20
    direct.run("rollback")
    assert client.until_ready(10).tags == ["INSERT 0 1"] * 10


@pytest.mark.parametrize("last", [*inserts([500, -1]), "delete from t where n = 999"],
                         ids=["succeeds", "fails", "changes nothing"])
def test_what_was_acknowledged_survives_a_crash(start_postgres, start_pgfan, mode, last):
    database = start_postgres().create_database()
    database.setup(TABLE)
    pgfan = start_pgfan(database.address, fanout={"group_commit": True})
    client = pgfan.connect()
    warm_up(pgfan, client)
    client.batch("many_syncs", [last, "delete from t where n = 500"])
    careless = database.connect(options="-c synchronous_commit=off")
    # With the WAL writer stopped, only a commit that asks for a flush gets one.
    wal_writer = database.admin.number(
        "select pid from pg_stat_activity where backend_type = 'walwriter'")
    os.kill(wal_writer, signal.SIGSTOP)
    try:
        before = pgfan.metric("pgfan_grouped_writes_total")
        client.batch("many_syncs", [*inserts(range(100)), last])
        careless.run("insert into t values (777)")
    finally:
        os.kill(wal_writer, signal.SIGKILL)
    careless.until_closed()

    def recovered():
        with contextlib.suppress(ServerError, ConnectionError):
            return database.connect()

    survivors = wait_until(recovered, "crash recovery").run("select n from t order by n").column
    assert survivors[:100] == [str(n) for n in range(100)]
    assert "777" not in survivors, "the crash must lose what was not flushed"
    assert pgfan.metric("pgfan_grouped_writes_total") > before + 50


def test_a_synchronous_standby_has_what_was_acknowledged(start_postgres, start_pgfan, mode):
    primary = start_postgres({"synchronous_standby_names": "*", "synchronous_commit": "local"})
    database = primary.create_database()
    database.setup(TABLE)
    standby = start_postgres({"recovery_min_apply_delay": "50ms"}, primary=primary)
    wait_until(lambda: database.admin.rows(
        "select from pg_stat_replication where sync_state = 'sync'"), "a synchronous standby")
    pgfan = start_pgfan(database.address, fanout={"group_commit": True})
    client = pgfan.connect()
    warm_up(pgfan, client)
    client.run("set synchronous_commit = remote_apply")
    before = pgfan.metric("pgfan_grouped_writes_total")
    with database.address.but(port=standby.port).connect() as reader:
        client.start("many_syncs", inserts(range(100)))
        for n in range(100):
            client.until("C").checked()
            assert reader.rows(f"select from t where n = {n}")
    client.until_ready()
    assert pgfan.metric("pgfan_grouped_writes_total") > before + 50

    standby.stop()
    pgfan.connect().batch("many_syncs", inserts(range(100, 150))).checked()
    client.start("many_queries", inserts(range(150, 200)))
    wait_until(lambda: database.backends("wait_event = 'SyncRep'"), "a wait for the standby")
    stays(lambda: not client.has_input(), "nothing is acknowledged")
    standby.start()
    assert client.until_ready(50).tags == ["INSERT 0 1"] * 50


def test_the_first_write_of_a_group_outlives_its_client(start_pgfan, db):
    db.setup(TABLE)
    pgfan = start_pgfan(fanout={"group_commit": True})
    client = pgfan.connect()
    client.batch("many_syncs", inserts([1, 2])).checked()
    # So that it finds the writes and the end of the input together.
    pgfan.process.send_signal(signal.SIGSTOP)
    client.start("many_syncs", inserts([3, 4]))
    client.close()
    pgfan.process.send_signal(signal.SIGCONT)
    wait_until(lambda: db.admin.rows("select from t where n = 3"), "the write")


@pytest.fixture
def grouping(start_postgres, start_pgfan):
    """A server of its own, and a client whose writes are grouped."""
    database = start_postgres().create_database()
    database.setup(TABLE)
    pgfan = start_pgfan(database.address, fanout={"group_commit": True})
    pgfan.reload({"upstream": database.address.dsn + " connect_timeout=0"})
    client = pgfan.connect()
    warm_up(pgfan, client)
    return database, pgfan, client


@pytest.mark.parametrize("by", ["admin", "client"])
def test_a_cancelled_wait_for_a_standby_ends_with_a_warning(grouping, by):
    database, pgfan, _ = grouping
    database.server.configure({"synchronous_standby_names": "absent"})
    database.server.restart()
    client = pgfan.connect()
    client.start("many_syncs", inserts([1, 2]))

    def cancel_waits():
        for pid in database.backends("wait_event = 'SyncRep'"):
            if by == "client":
                client.cancel()
            else:
                database.admin.run(f"select pg_cancel_backend({pid})")
        return client.has_input(0.2)

    wait_until(cancel_waits, "an answer")
    # The transaction "might not have been replicated to the standby".
    assert client.until("ZEN")[-1].kind == "N"


def test_writes_do_not_wait_for_a_helper_that_cannot_connect(grouping):
    database, pgfan, client = grouping
    home = client.number("select pg_backend_pid()")
    pgfan.await_metric("pgfan_backends", 0, state="resetting")
    database.terminate(*(pid for pid in database.backends() if pid != home))
    pgfan.await_metric("pgfan_backends", 0, state="idle")
    database.server.send_signal(signal.SIGSTOP)
    try:
        assert client.batch("many_syncs", inserts(range(5))).tags == ["INSERT 0 1"] * 5
    finally:
        database.server.send_signal(signal.SIGCONT)


def test_replies_are_not_held_behind_a_lock_when_the_groups_helper_is_lost(
        start_pgfan, db, direct, gate):
    db.setup(TABLE)
    pgfan = start_pgfan(fanout={"group_commit": True})
    client = pgfan.connect()
    warm_up(pgfan, client)
    spared = [each.number("select pg_backend_pid()") for each in (client, direct)]
    direct.run("begin; insert into t values (20)")
    client.start("many_syncs", ["insert into t select 100 where gate(0)", *inserts(range(30))])
    gate.await_keys(0)
    db.terminate(*(pid for pid in db.backends() if pid not in spared))
    gate.open()
    try:
        assert client.until_ready(21).tags == ["INSERT 0 1"] * 21
    finally:
        direct.run("rollback")
