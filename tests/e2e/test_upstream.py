"""Finding the server, and surviving one that misbehaves."""

import base64
import contextlib
import socket
import struct
import threading

import pytest

from harness import wire
from harness.system import wait_until
from harness.wire import ServerError

WHICH_SERVER = "select current_setting('port')"


def authentication(code, data=b""):
    return wire.message("R", struct.pack("!i", code) + data)


OK = authentication(0)
SASL = authentication(10, b"SCRAM-SHA-256\0\0")
HANG_UP = None


def scram_challenge(iterations):
    return lambda heard: authentication(
        11, b"r=%sx,s=c2FsdA==,i=%d" % (heard.rpartition(b"r=")[2], iterations))


class FakeServer:
    """Answers each thing it hears with the next line of `script`, then falls silent."""

    def __init__(self):
        self.script = []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError), self.listener:
            while True:
                threading.Thread(target=self._play, args=[self.listener.accept()[0]],
                                 daemon=True).start()

    def _play(self, peer):
        with contextlib.suppress(OSError), peer:
            for line in self.script:
                heard = peer.recv(1 << 16)
                if line is HANG_UP:
                    return
                peer.sendall(line(heard) if callable(line) else line)
            while peer.recv(1 << 16):
                pass


@pytest.fixture
def fake():
    server = FakeServer()
    yield server
    server.listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def dead_ports():
    """Two that refuse connections, and that no other test can take meanwhile."""
    with socket.socket() as one, socket.socket() as other:
        for held in (one, other):
            held.bind(("127.0.0.1", 0))
        yield one.getsockname()[1], other.getsockname()[1]


def hosts(address, *ports):
    return (f"{address.dsn} host={','.join(['127.0.0.1'] * len(ports))} "
            f"port={','.join(map(str, ports))}")


def test_a_misbehaving_server_gets_a_quick_clear_error(start_pgfan, db, fake):
    # No deadline can be what ends these.
    pgfan = start_pgfan(f"{hosts(db.address, fake.port)} sslmode=disable connect_timeout=0")
    forged = authentication(12, b"v=" + base64.b64encode(bytes(32)))
    for fake.script, cause in [
        ([HANG_UP], "closed the connection"),
        ([b"HTTP/1.1 400 Bad Request\r\n"], "protocol"),
        ([b"R" + struct.pack("!i", 1 << 29)], "protocol"),
        ([b"R" + struct.pack("!i", 3)], "protocol"),
        ([wire.message("E", b"junk")], "protocol"),
        ([wire.message("Z", b"I")], "protocol"),
        ([OK + wire.message("S", b"name")], "protocol"),
        ([OK + wire.message("K", b"x")], "protocol"),
        ([OK + wire.message("N", bytes(1000)) * 5000], "protocol"),
        ([OK + wire.message("Z", b"I"), HANG_UP], "closed the connection"),
        ([wire.message("R")], "malformed"),
        ([authentication(7)], "does not support"),
        ([authentication(10, b"OAUTHBEARER\0\0")], "no SASL mechanism"),
        ([SASL, OK], "out of turn"),
        ([SASL, authentication(3)], "out of turn"),
        ([SASL, authentication(11, b"r=other,s=c2FsdA==,i=1")], "malformed"),
        ([SASL, scram_challenge(2_000_000_000)], "iterations"),
        ([SASL, scram_challenge(1), OK], "out of turn"),
        ([SASL, scram_challenge(1), forged], "could not prove"),
    ]:
        with pytest.raises(ServerError, match=cause):
            pgfan.connect()
    pgfan.await_metric("pgfan_backends", 0)


def test_nothing_is_believed_before_tls(start_pgfan, db, fake):
    pgfan = start_pgfan(f"{hosts(db.address, fake.port)} sslmode=require")
    for fake.script in ([b"S" + OK], [wire.message("E", b"C28000\0Mplanted\0\0")], [b"?"],
                        [b"S", OK + wire.message("Z", b"I")], [b"S", HANG_UP]):
        with pytest.raises(ServerError, match="08006") as caught:
            pgfan.connect()
        assert "planted" not in str(caught.value.fields)


@pytest.mark.parametrize("script", [[], [b"N", OK + b"S\0\0"]], ids=["silent", "half a message"])
def test_a_hanging_server_is_given_up(script, start_pgfan, db, fake):
    fake.script = script
    with pytest.raises(ServerError, match="connect_timeout"):
        start_pgfan(f"{hosts(db.address, fake.port)} connect_timeout=1").connect()


def test_dead_hanging_and_starting_hosts_are_passed_over(start_pgfan, db, fake, dead_ports):
    dsn = hosts(db.address, dead_ports[0], fake.port, db.address.port)
    starting = wire.message("E", b"VFATAL\0C57P03\0Mthe database system is starting up\0\0")
    fake.script = [b"N", starting]
    assert start_pgfan(f"{dsn} connect_timeout=0").connect().number(WHICH_SERVER) == db.address.port

    fake.script = []
    impatient = start_pgfan(f"{dsn} connect_timeout=1")

    def connect():
        # On a slow machine the real server can miss the deadline too.
        with contextlib.suppress(ServerError):
            return impatient.connect()

    assert wait_until(connect).number(WHICH_SERVER) == db.address.port


def test_every_failed_host_is_named(start_pgfan, db, dead_ports):
    pgfan = start_pgfan(hosts(db.address, *dead_ports))
    before = pgfan.descriptors()
    with pytest.raises(ServerError, match="Connection refused") as caught:
        pgfan.connect()
    assert all(f":{port}" in str(caught.value.fields) for port in dead_ports)
    assert "app-secret" not in str(caught.value.fields) + pgfan.log()
    wait_until(lambda: pgfan.descriptors() <= before)


def test_target_session_attrs_follows_a_failover(start_postgres, start_pgfan):
    primary = start_postgres()
    standby = start_postgres(primary=primary)

    def start(target, *servers):
        ports = (server.port for server in servers)
        return start_pgfan(f"{hosts(primary.app, *ports)} target_session_attrs={target}")

    def port_behind(pgfan):
        with primary.app.but(port=pgfan.port).connect() as client:
            return client.number(WHICH_SERVER)

    for target in ("read-only", "standby", "prefer-standby"):
        assert port_behind(start(target, primary, standby)) == standby.port
    assert port_behind(start("prefer-standby", primary)) == primary.port
    with pytest.raises(ServerError, match="is a standby"):
        port_behind(start("primary", standby))

    writer = start("read-write", standby, primary)
    assert port_behind(writer) == primary.port
    primary.stop()
    standby.sql("select pg_promote()")
    assert port_behind(writer) == standby.port


def test_a_name_and_a_unix_socket(start_pgfan, db):
    unix = f"{db.address.dsn} host={db.server.directory} sslmode=require"
    assert start_pgfan(unix).connect().value("select inet_client_addr()") is None
    named = start_pgfan(f"{db.address.dsn} host=localhost")
    assert named.connect().value("select inet_client_addr()") == "127.0.0.1"
    with pytest.raises(ServerError, match="requirepeer"):
        start_pgfan(f"{unix} requirepeer=nobody").connect()


def test_the_upstreams_settings_are_defaults(start_pgfan, db):
    pgfan = start_pgfan(
        f"{db.address.dsn} application_name=shop options='-c work_mem=5MB -c lock_timeout=7s'")
    shown = "show application_name; show work_mem; show lock_timeout"
    assert pgfan.connect().run(shown).column == ["shop", "5MB", "7s"]
    own = pgfan.connect(application_name="mine", options="-c work_mem=6MB")
    assert own.run(shown).column == ["mine", "6MB", "7s"]


def test_a_server_that_hides_its_facts_is_still_served(start_pgfan, db):
    db.admin.run("revoke execute on function pg_stat_get_activity from public")
    pgfan = start_pgfan(f"{db.address.dsn} target_session_attrs=primary")
    assert pgfan.connect().value("select 1") == "1"


def test_a_superuser_leaves_the_reserved_connections_free(start_postgres, start_pgfan):
    server = start_postgres({"max_connections": 5, "superuser_reserved_connections": 3})
    with server.superuser.connect() as admin:
        wait_until(lambda: admin.number(
            "select count(*) from pg_stat_activity where backend_type = 'client backend'") == 1)
        pgfan = start_pgfan(server.superuser)
        pgfan.connect()
        # Long enough for the pool to ask the server again whether it has room.
        pgfan.reload({"pool": {"wait_timeout": "1500ms"}})
        with pytest.raises(ServerError, match="53300"):
            pgfan.connect()
