"""The limits that the server, a role and a database put on connections."""

import contextlib
import socket
import struct
import threading

import pytest

from harness import wire
from harness.client import Client
from harness.system import wait_until

PATIENT = {"wait_timeout": "120s"}


@pytest.fixture
def auth(tmp_path):
    path = tmp_path / "userlist.txt"
    path.write_text('"app" "app-secret"\n"postgres" "root-secret"\n"capped" "capped-secret"\n')
    return {"file": str(path)}


@pytest.fixture
def begin_login():
    """Starts a login that is expected to wait for the rest of the test."""
    started = []

    def log_in(client):
        with contextlib.suppress(OSError, wire.ServerError):
            client.login({})

    def begin(address):
        client = Client(address)
        client.socket.settimeout(None)
        thread = threading.Thread(target=log_in, args=(client,))
        thread.start()
        started.append((client, thread))

    yield begin
    for client, thread in started:
        with contextlib.suppress(OSError):
            client.socket.shutdown(socket.SHUT_RDWR)
        thread.join()
        client.drop()


def test_a_database_at_its_connection_limit_holds_up_no_other(start_pgfan, db):
    elsewhere = db.server.create_database()
    pgfan = start_pgfan(pool={"mode": "transaction", "wait_timeout": "120s"})
    holder, *waiters = [pgfan.connect() for _ in range(4)]
    with pgfan.address.but(database=elsewhere.name).connect() as other:
        # One of the two is the test's own.
        db.admin.run(f"alter database {db.name} connection limit 2")
        db.terminate(*db.backends())
        wait_until(lambda: pgfan.metric("pgfan_backends") <= 1, "pgfan to notice")
        holder.run("begin")
        for waiter in waiters:
            waiter.send(wire.query("select 1"))
        pgfan.await_metric("pgfan_clients_waiting", len(waiters))
        assert other.value("select 1") == "1"
    elsewhere.drop()


def test_logins_to_a_locked_database_hold_up_no_other(start_pgfan, mode, db, begin_login):
    locked = db.server.create_database()
    pgfan = start_pgfan(db.address.dsn + " connect_timeout=0", pool=PATIENT)
    client = pgfan.connect()
    db.admin.run(f"begin; alter database {locked.name} rename to renamed")
    try:
        for _ in range(5):
            begin_login(pgfan.address.but(database=locked.name))
        pgfan.await_metric("pgfan_clients_waiting", 5)
        assert client.value("select 1") == pgfan.connect().value("select 1") == "1"
    finally:
        db.admin.run("rollback")


def test_a_client_at_its_roles_limit_does_not_hide_that_the_server_has_room_again(
        start_postgres, start_pgfan, auth, begin_login):
    server = start_postgres({"max_connections": 8, "superuser_reserved_connections": 0})
    server.sql("create role capped login password 'capped-secret' connection limit 1")
    database = server.create_database()
    pgfan = start_pgfan(database.address, auth=auth, pool=PATIENT)
    capped = pgfan.address.but(user="capped", password="capped-secret")
    outsiders = [database.connect() for _ in range(5)]
    wait_until(lambda: len(database.backends()) == 5, "the set-up to have left")
    with capped.connect():
        pgfan.connect()  # It takes the server's last place.
        begin_login(capped)
        pgfan.await_metric("pgfan_clients_waiting", 1)
        for outsider in outsiders:
            outsider.close()
        assert pgfan.connect().value("select 1") == "1"


def test_a_superuser_is_free_of_a_databases_connection_limit(start_pgfan, db, auth, begin_login):
    # One of the two is the test's own.
    db.admin.run(f"alter database {db.name} connection limit 2")
    pgfan = start_pgfan(auth=auth, pool=PATIENT)
    pgfan.connect().run("begin")
    begin_login(pgfan.address)
    pgfan.await_metric("pgfan_clients_waiting", 1)
    with db.superuser.but(port=pgfan.port).connect() as superuser:
        assert superuser.value("select 1") == "1"


def test_the_backend_of_a_vanished_client_counts_until_it_exits(start_pgfan, db, gate):
    db.setup("create table t (a int)")
    # Longer than pgfan waits for a backend to hang up.
    pgfan = start_pgfan(pool={"max_connections": 1, "wait_timeout": "7s"})
    client = pgfan.connect()
    client.send(wire.query("insert into t select 1 where gate(0)"))
    gate.await_keys(0)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.drop()
    with contextlib.suppress(wire.ServerError):
        pgfan.connect()
    assert len(db.backends()) <= 1
