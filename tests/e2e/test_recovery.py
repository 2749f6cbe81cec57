"""After each kind of failure there is a clear error, and then everything works again."""

import contextlib
import signal

import pytest

from harness import wire
from harness.client import Client
from harness.gate import gated
from harness.relay import Relay
from harness.system import wait_until
from harness.waves import SLOW
from harness.wire import ServerError


def failure(pgfan):
    """The words of the error that a new client gets, at login or at its first statement."""
    with pytest.raises(ServerError) as caught, pgfan.address.connect() as client:
        client.send(wire.query("select 1"))
        client.until("EZ").checked()
    return " ".join(caught.value.fields.values())


def works(pgfan):
    with contextlib.suppress(ServerError, ConnectionError), pgfan.address.connect() as client:
        return client.value("select 1") == "1"
    return False


@pytest.mark.threads
@pytest.mark.parametrize("stop", ["stop", "crash"])
def test_the_first_client_after_a_restart_succeeds(start_postgres, start_pgfan, mode, stop):
    server = start_postgres()
    pgfan = start_pgfan(server.app)
    with pgfan.connect() as client:
        client.batch("one_sync", [SLOW] * 4).checked()
    getattr(server, stop)()
    assert "connect" in failure(pgfan)
    server.start()
    assert pgfan.connect().batch("one_sync", [SLOW, "select 1"]).checked().column == ["", "1"]


def test_a_client_is_told_when_its_home_dies(pgfan, db, gate):
    client = pgfan.connect()
    client.start("one_sync", ["begin", *gated(3)])
    gate.await_keys(0, 1, 2)
    db.terminate(gate.pid(0))
    reply = client.until_closed()
    assert (reply.sqlstates, reply.rows) == (["57P01"], [])
    gate.await_keys()
    assert works(pgfan)


def test_idle_backends_are_retired(start_pgfan, mode, db):
    pgfan = start_pgfan(pool={"idle_timeout": "200ms"})
    with pgfan.connect() as client:
        client.batch("one_sync", [SLOW] * 3).checked()
    wait_until(lambda: not db.backends(), "the backends to close")
    assert works(pgfan)


def test_old_backends_are_retired_between_transactions(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction", "max_lifetime": "200ms"})
    client = pgfan.connect()
    client.run("begin")
    first = client.value("select pg_backend_pid() from pg_sleep(0.4)")
    assert client.value("select pg_backend_pid(); commit") == first
    wait_until(lambda: client.value("select pg_backend_pid()") != first, "a new backend")


def test_a_full_server(start_postgres, start_pgfan, mode):
    server = start_postgres({"max_connections": 5, "superuser_reserved_connections": 0})
    pgfan = start_pgfan(server.app, pool={"wait_timeout": "1s"})
    with contextlib.ExitStack() as others:
        with contextlib.suppress(ServerError):
            while True:
                others.enter_context(server.app.connect())
        words = failure(pgfan)
    assert "too many clients" in words
    wait_until(lambda: works(pgfan), "recovery")


def test_an_upstream_that_hangs(start_pgfan, mode, db):
    with Relay(db.address) as relay:
        relay.hanging = True
        pgfan = start_pgfan(relay.address.dsn + " connect_timeout=2")
        assert "time" in failure(pgfan)
        relay.hanging = False
        wait_until(lambda: works(pgfan), "recovery")


def test_helpers_that_never_connect_do_not_hold_up_a_batch(start_pgfan, mode, db):
    with Relay(db.address) as relay:
        client = start_pgfan(relay.address).connect()
        client.run("begin")
        relay.hanging = True
        assert client.batch("one_sync", [SLOW, "select 1", "select 2"]).column == ["", "1", "2"]


def test_running_out_of_descriptors(start_pgfan, mode, gate):
    pgfan = start_pgfan(wrapper=["prlimit", "--nofile=80"], threads=1)
    client = pgfan.connect()
    client.run("begin")
    with contextlib.ExitStack() as crowd:
        for _ in range(100):
            crowd.enter_context(Client(pgfan.address))
        wait_until(lambda: "descriptor" in pgfan.log() or "open files" in pgfan.log(), "a log line")
        assert client.batch("one_sync", [SLOW, "select 1"]).checked().column == ["", "1"]
        client.send(wire.query("select gate()"))
        gate.await_keys(0)
        client.cancel()
        assert client.until_ready().sqlstates == ["57014"]
    wait_until(lambda: works(pgfan), "recovery")


@pytest.mark.threads
def test_sigterm_lets_a_wave_and_its_transaction_finish(pgfan, db, gate):
    db.setup("create table t (n int)")
    busy, idle = pgfan.connect(), pgfan.connect()
    busy.start("one_sync", ["begin", *gated(3)])
    gate.await_keys(0, 1, 2)
    pgfan.process.send_signal(signal.SIGTERM)
    assert idle.until_closed().sqlstates == ["57P01"]
    gate.open()
    assert busy.until_ready().column == ["0", "1", "2"]
    assert busy.run("insert into t values (1); commit").statuses == "I"
    assert pgfan.process.wait(20) == 0
    assert db.admin.value("select count(*) from t") == "1"
