"""Autocommit writes side by side, on the client's word that they do not depend on each other."""

import pytest

from harness.system import stays, wait_until
from harness.waves import SLOW, occupy_idle_backends, one_at_a_time, overlapping

SCHEMA = "".join(f"create table t{n} as select generate_series(0, {n}) as n;" for n in range(6))


def deletes(count):
    return [f"delete from t{key} where (select gate({key}))" for key in range(count)]


@pytest.fixture
def client(pgfan, db, gate):
    db.setup(SCHEMA)
    independent = pgfan.connect()
    independent.run("set pgfan.independent = on")
    return independent


@pytest.mark.threads
@pytest.mark.parametrize("form", ["many_syncs", "many_queries"])
def test_writes_overlap_commit_on_their_own_and_are_answered_in_order(
        pgfan, client, db, gate, form):
    client.start(form, deletes(6))
    gate.await_keys(0, 1, 2, 3)
    stays(lambda: len(gate.keys()) == 4, "the cap holds")
    gate.open(2)
    wait_until(lambda: not db.admin.rows("table t2"), "the third to commit before the first")
    gate.open()
    assert client.until_ready(6).tags == [f"DELETE {n}" for n in range(1, 7)]
    assert pgfan.metric("pgfan_independent_statements_total") >= 3


def test_writes_stay_in_order_without_the_clients_word(pgfan, client, gate):
    assert one_at_a_time(pgfan.connect(), gate, "many_syncs", deletes(2)).checked().statuses == "II"
    client.run("reset pgfan.independent")
    assert one_at_a_time(client, gate, "many_syncs", deletes(2)).checked().statuses == "II"


@pytest.mark.parametrize("form, begin", [("one_sync", []), ("one_query", []),
                                         ("many_syncs", ["begin"])])
def test_writes_that_share_a_transaction_stay_on_home(client, db, gate, form, begin):
    one_at_a_time(client, gate, form, [*begin, *deletes(2), "select 1 / 0"])
    assert db.admin.value("select count(*) from t1") == "2"


def test_maintenance_and_volatile_functions_overlap(client, db, gate):
    db.setup("create materialized view m as select count(*) from t1; create function tidy() "
             "returns void language sql as 'delete from t5'")
    for sql in ("refresh materialized view m", "create index on t2 (n)", "vacuum t3", "analyze t4",
                "select tidy()"):
        statements = [deletes(1)[0], sql, deletes(2)[1]]
        overlapping(client, gate, "many_queries", statements, [0, 1]).checked()
    assert db.admin.value("select count(*) from t5") == "0"


def test_a_write_runs_in_the_clients_settings(client, db, gate):
    db.setup("create table notes (tenant text default current_setting('app.tenant'), day text)")
    client.run("set app.tenant = acme; set datestyle = German")
    writes = [f"insert into notes (day) select date '2024-01-02' where gate({key}) returning *"
              for key in range(3)]
    reply = overlapping(client, gate, "many_syncs", writes, [0, 1, 2])
    assert reply.rows == [("acme", "02.01.2024")] * 3


def test_a_read_only_session_stays_read_only(client, db):
    client.run("set default_transaction_read_only = on")
    reply = client.batch("many_syncs", ["select pg_sleep(0.1)", "delete from t1", "delete from t2"])
    assert reply.sqlstates == ["25006"] * 2


def test_statements_that_use_session_state_stay_on_home(client):
    client.run("create temp table t1 (n int)")
    reply = client.batch("many_syncs", [
        "delete from t0 where (select true from pg_sleep(0.1))", "insert into t1 values (7)",
        "select pg_advisory_lock(1)", "select set_config('app.x', 'y', false)"])
    assert reply.checked().statuses == "IIII"
    assert client.rows("select n, pg_advisory_unlock(1), current_setting('app.x') from t1") == [
        ("7", "t", "y")]


def test_what_a_statement_leaves_on_a_helper_is_cleared(pgfan, client, db, gate):
    db.setup("""
        create function litter() returns void language plpgsql as $$ begin
          execute 'create temp table litter (); select pg_advisory_lock_shared(1)';
          execute 'set work_' || 'mem = 777';
        end $$""")
    gate.open()
    client.batch("many_syncs", ["delete from t0 where (select true from pg_sleep(0.2))",
                                "select litter()"]).checked()
    for other in occupy_idle_backends(pgfan, client):
        assert other.rows(
            "select to_regclass('litter'), current_setting('work_mem'), count(*) from pg_locks "
            "where locktype = 'advisory' and pid = pg_backend_pid()") == [(None, "4MB", "0")]


def test_a_failed_write_is_not_run_again(client, db, gate):
    db.setup("create sequence runs")
    failing = "insert into t1 select 1 / (nextval('runs') - 1) where gate(1)"
    reply = overlapping(client, gate, "many_syncs", [deletes(1)[0], failing, deletes(3)[2]],
                        [0, 1, 2])
    assert (reply.tags, reply.sqlstates) == (["DELETE 1", "DELETE 3"], ["22012"])
    assert db.admin.value("select last_value from runs") == "1"


@pytest.mark.threads
def test_a_lost_write_has_an_unknown_outcome_and_is_not_run_again(client, db, gate):
    db.setup("create sequence runs")
    counted = "insert into t1 select nextval('runs') returning gate(1)"
    client.start("many_syncs", [deletes(1)[0], counted, deletes(3)[2]])
    gate.await_keys(0, 1, 2)
    db.terminate(gate.pid(1))
    gate.open()
    reply = client.until_ready(3)
    [error] = reply.errors
    assert "unknown" in " ".join(error.values()) and error["S"] == "ERROR"
    assert reply.tags == ["DELETE 1", "DELETE 3"]
    assert client.value("select last_value from runs") == "1"


def test_a_later_statement_that_is_not_independent_waits_for_all(client, gate):
    client.start("many_queries", [*deletes(2), "begin; select count(*), gate(2) from t1; commit"])
    gate.await_keys(0, 1)
    gate.open(0)
    client.until_ready()
    stays(lambda: gate.keys() == [1], "only the second write runs")
    gate.open()
    assert client.until_ready(2).column == ["0"]


def test_a_paused_helper_that_holds_locks_does_not_hang_the_head(start_pgfan, mode, db, gate):
    db.setup("create table t as select generate_series(1, 40) as n")
    client = start_pgfan(fanout={"buffer_per_client": "1MiB"}).connect()
    client.run("set pgfan.independent = on")
    client.start("many_syncs", ["update t set n = n where (select gate(0))",
                                "update t set n = n where (select gate(1)) "
                                "returning repeat('x', 1000000)"])
    gate.await_keys(0, 1)
    gate.open(1)
    gate.await_keys(0)
    wait_until(lambda: db.admin.rows("select from t where xmax <> 0 or ctid > '(0,40)'"))
    gate.open(0)
    assert client.until_ready(2).checked().tags == ["UPDATE 40"] * 2


def test_a_cancel_ends_only_the_head(client, db, gate):
    client.start("many_syncs", deletes(3))
    gate.await_keys(0, 1, 2)
    client.cancel()
    assert client.until_ready().sqlstates == ["57014"]
    gate.open()
    assert client.until_ready(2).tags == ["DELETE 2", "DELETE 3"]
    assert db.admin.value("select count(*) from t0") == "1"


def test_an_independent_statement_shares_its_sessions_advisory_lock(pgfan, db):
    client = pgfan.connect()
    client.run("set pgfan.independent = on; select pg_advisory_lock(1)")
    reply = client.batch("many_syncs", [SLOW, "select pg_try_advisory_xact_lock(1)"])
    assert reply.column == ["", "t"]
