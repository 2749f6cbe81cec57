"""TLS towards clients and towards the server, with libpq as the judge of what options mean."""

import contextlib
import hashlib
import os
import ssl
import subprocess

import pytest

from harness import wire
from harness.client import Client
from harness.postgres import PG_BIN, Postgres
from harness.system import wait_until
from harness.wire import ServerError

USES_TLS = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"


def psql(dsn, sql="select 1", **how):
    return subprocess.run([PG_BIN / "psql", "-XAtw", "-c", sql, dsn], cwd="/", env={},
                          capture_output=True, text=True, **how)


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """NAME.crt and NAME.key: ca signs all but stranger."""
    folder = tmp_path_factory.mktemp("pki")

    def issue(name, subject, *more, key="ec"):
        subprocess.run(
            ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", f"/CN={subject}",
             "-newkey", key, *(["-pkeyopt", "ec_paramgen_curve:P-256"] if key == "ec" else []),
             "-keyout", f"{name}.key", "-out", f"{name}.crt", *more],
            cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.crt", "-CAkey", "ca.key"]
    names = ["-addext", "subjectAltName=DNS:localhost,DNS:*.db.test,IP:127.0.0.1"]
    issue("ca", "ca")
    issue("stranger", "localhost")
    issue("server", "server", *signed, *names)
    issue("renewed", "renewed", *signed, *names, "-sha384", key="rsa:2048")
    issue("client", "certified", *signed)
    return folder


def identity(pki, name="server"):
    return {"cert": str(pki / f"{name}.crt"), "key": str(pki / f"{name}.key")}


def trusting(pki, alpn=None):
    context = ssl.create_default_context(cafile=pki / "ca.crt")
    if alpn:
        context.set_alpn_protocols([alpn])
    return context


@pytest.fixture(scope="module")
def tls_server(pki):
    files = {name: (pki / name).read_text() for name in ("server.crt", "server.key", "ca.crt")}
    files["pg_hba.conf"] = """
        hostssl   all certified 127.0.0.1/32 cert
        hostnossl all only_tls  127.0.0.1/32 reject
        hostssl   all no_tls    127.0.0.1/32 reject
        host      all trusted   127.0.0.1/32 trust
        host      all all       127.0.0.1/32 scram-sha-256
    """
    with Postgres({"ssl": "on", "ssl_ca_file": "ca.crt"}, files) as server:
        server.sql(*(f"create role {name} login password 'app-secret'"
                     for name in ("certified", "only_tls", "no_tls", "trusted")))
        yield server


def test_libpq_verifies_pgfan_and_binds_the_channel(start_pgfan, pki):
    pgfan = start_pgfan(tls=identity(pki))
    strict = (f"{pgfan.address.dsn} sslmode=verify-full sslrootcert={pki}/ca.crt "
              "channel_binding=require")
    assert psql(strict).stdout == "1\n"
    assert psql(f"{strict} ssl_max_protocol_version=TLSv1.2").stdout == "1\n"
    assert "authentication failed" in psql(f"{strict} password=wrong").stderr

    with Client(pgfan.address) as before:
        before.start_tls(trusting(pki))
        before.login()
        pgfan.reload({"tls": identity(pki, "renewed")})
        with Client(pgfan.address) as after:
            after.start_tls(trusting(pki))
            assert after.socket.getpeercert()["subject"] == ((("commonName", "renewed"),),)
        assert before.value("select 1") == "1"
    assert psql(strict).stdout == "1\n"


def test_tls_can_be_required_but_not_of_a_cancel(start_pgfan, pki, gate):
    pgfan = start_pgfan(tls={**identity(pki), "require": True})
    with pytest.raises(ServerError, match="requires TLS"):
        pgfan.connect()
    with Client(pgfan.address) as client:
        client.start_tls(trusting(pki))
        client.login()
        for encrypted in (False, True):
            client.send(wire.query("select gate()"))
            gate.await_count(1)
            with Client(pgfan.address) as canceller:
                if encrypted:
                    canceller.start_tls(trusting(pki))
                canceller.send(wire.cancel_request(client.cancel_key))
                assert canceller.until_closed() == []
            assert client.until_ready().sqlstates == ["57014"]


def test_direct_tls_needs_alpn(start_pgfan, pki):
    pgfan = start_pgfan(tls=identity(pki))

    def log_in(alpn):
        with Client(pgfan.address) as client:
            client.socket = trusting(pki, alpn).wrap_socket(client.socket,
                                                            server_hostname="localhost")
            client.login()
            return client.value("select 1")

    assert log_in("postgresql") == "1"
    with pytest.raises(ServerError, match="ALPN"):
        log_in(None)
    with pytest.raises(ssl.SSLError):
        log_in("h2")


def test_broken_tls_is_closed(start_pgfan, pki):
    pgfan = start_pgfan(tls=identity(pki))
    hello = wire.startup({"user": "app"})
    with Client(pgfan.address) as smuggler:
        smuggler.send(wire.SSL_REQUEST, hello)
        assert smuggler.until_closed().sqlstates == ["08P01"]
    with Client(pgfan.address) as twice:
        twice.start_tls(trusting(pki))
        twice.send(wire.SSL_REQUEST)
        assert twice.until_closed().sqlstates == ["08P01"]
    for not_tls in (hello, b"\x16\x03\x01\xff\xff"):
        with Client(pgfan.address) as client:
            client.send(wire.SSL_REQUEST)
            assert client.socket.recv(1) == b"S"
            client.send(not_tls)
            assert client.until_closed() == []

    pgfan.reload({"auth": {"login_timeout": "200ms"}})

    def stall_in_a_record():
        with contextlib.suppress(ConnectionError), Client(pgfan.address) as client:
            client.send(wire.SSL_REQUEST)
            # On a slow machine the deadline can pass before the request.
            if client.socket.recv(1) != b"S":
                return False
            client.send(b"\x16\x03\x01\x01")
            assert client.until_closed() == []
            return True

    wait_until(stall_in_a_record)


def test_bulk_data_crosses_tls_on_both_sides_unchanged(start_pgfan, tls_server, pki):
    pgfan = start_pgfan(tls_server.app, tls=identity(pki))
    rows = [hashlib.md5(b"%d" % n).hexdigest() * (n % 700) for n in range(2000)]
    with Client(pgfan.address) as client:
        client.start_tls(trusting(pki))
        client.login()
        assert client.value(USES_TLS) == "t"
        client.run("create temp table bulk (n serial, line text)")
        client.exchange(wire.query("copy bulk (line) from stdin"),
                        *(wire.copy_data(row + "\n") for row in rows), wire.COPY_DONE).checked()
        client.send(wire.query("select line from bulk order by n"))
        with tls_server.superuser.connect() as admin:
            wait_until(lambda: admin.rows(
                "select from pg_stat_activity where wait_event = 'ClientWrite'"), "backpressure")
        assert client.until_ready().column == rows


def test_a_cancel_reaches_a_server_that_speaks_tls(start_pgfan, tls_server):
    client = start_pgfan(tls_server.app.but(user="only_tls")).connect()
    client.send(wire.query("select pg_sleep(100)"))
    with tls_server.superuser.connect() as admin:
        wait_until(lambda: admin.rows("select from pg_stat_activity where wait_event = 'PgSleep'"))
    client.cancel()
    assert client.until_ready().sqlstates == ["57014"]


@pytest.mark.parametrize("user, options", [
    ("app", ""),
    ("app", "sslmode=disable"),
    ("app", "sslmode=allow"),
    ("only_tls", "sslmode=allow"),
    ("only_tls", "sslmode=disable"),
    ("no_tls", "sslmode=prefer"),
    ("no_tls", "sslmode=require"),
    ("app", "sslmode=prefer sslrootcert={pki}/stranger.crt"),
    ("app", "sslmode=require sslrootcert={pki}/stranger.crt"),
    ("app", "sslmode=verify-ca sslrootcert={pki}/ca.crt host=other.test hostaddr=127.0.0.1"),
    ("app", "{verify}"),
    ("app", "{verify} host=localhost"),
    ("app", "{verify} host=a.db.test hostaddr=127.0.0.1"),
    ("app", "{verify} host=a.b.db.test hostaddr=127.0.0.1"),
    ("app", "{verify} host=server hostaddr=127.0.0.1"),
    ("app", "channel_binding=require ssl_max_protocol_version=TLSv1.2"),
    ("app", "channel_binding=require sslmode=disable"),
    ("trusted", "channel_binding=require"),
    ("certified", "sslmode=require"),
    ("certified", "sslcert={pki}/client.crt sslkey={pki}/client.key"),
])
def test_upstream_options_mean_what_they_mean_to_libpq(user, options, start_pgfan, tls_server, pki):
    address = tls_server.app.but(user=user)
    verify = f"sslmode=verify-full sslrootcert={pki}/ca.crt"
    dsn = f"{address.dsn} {options.format(pki=pki, verify=verify)}"
    judge = psql(dsn, USES_TLS)
    pgfan = start_pgfan(dsn)
    proxied = psql(address.but(port=pgfan.port).dsn, USES_TLS)
    assert (proxied.returncode, proxied.stdout) == (judge.returncode, judge.stdout), proxied.stderr


def test_a_reload_reads_the_folder_of_revocation_lists(start_pgfan, tls_server, pki, tmp_path):
    (tmp_path / "index").touch()
    (tmp_path / "ca.cnf").write_text("[ca]\ndatabase = index\ndefault_md = sha256\n")
    (tmp_path / "lists").mkdir()

    def openssl(*arguments):
        return subprocess.check_output(["openssl", *arguments], cwd=tmp_path, text=True)

    ca = ["ca", "-config", "ca.cnf", "-name", "ca", "-cert", pki / "ca.crt",
          "-keyfile", pki / "ca.key"]
    name = openssl("x509", "-hash", "-noout", "-in", pki / "ca.crt").strip()
    publish = [*ca, "-gencrl", "-crldays", "2", "-out", f"lists/{name}.r0"]
    openssl(*publish)
    options = f"sslmode=verify-ca sslrootcert={pki}/ca.crt sslcrldir={tmp_path}/lists"
    pgfan = start_pgfan(tls_server.app)
    pgfan.reload({"upstream": f"{tls_server.app.dsn} {options}"})
    assert pgfan.connect().value(USES_TLS) == "t"
    openssl(*ca, "-revoke", pki / "server.crt")
    openssl(*publish)
    pgfan.reload()
    with pytest.raises(ServerError, match="revoked"):
        pgfan.connect()


def test_a_server_without_tls_is_refused_where_it_is_required(start_pgfan, db):
    with pytest.raises(ServerError, match="does not offer TLS"):
        start_pgfan(f"{db.address.dsn} sslmode=require").connect()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two OS users")
def test_pgfans_certificate_is_not_lent_to_another_os_user(start_pgfan, tls_server, pki):
    address = tls_server.app.but(user="certified", password="")
    pgfan = start_pgfan(f"{address.dsn} sslcert={pki}/client.crt sslkey={pki}/client.key")
    dsn = address.but(port=pgfan.port, password="x").dsn
    assert psql(dsn).stdout == "1\n"
    assert "authentication failed" in psql(dsn, user="postgres").stderr
