"""Who gets in, and what a client that has not logged in can do."""

import contextlib
import os
import re
import socket
import struct
import subprocess

import pytest

from harness import wire
from harness.client import Client
from harness.pgfan import ROOT
from harness.postgres import PG_BIN
from harness.system import wait_until
from harness.wire import ServerError

LOOKUP = "select usename, passwd from pg_shadow where usename = $1"
AS_POSTGRES = {"user": "postgres", "group": "postgres", "extra_groups": []}
needs_two_users = pytest.mark.skipif(os.geteuid() != 0, reason="only root can be two OS users")


def refusal(address, **parameters):
    with pytest.raises(ServerError) as caught:
        address.connect(**parameters)
    return caught.value.fields


def psql(address, sql="select current_user", **how):
    return subprocess.run([PG_BIN / "psql", "-XAtw", "-c", sql, address.dsn], cwd="/", env={},
                          capture_output=True, text=True, **how)


def secret_of(db, role):
    return db.admin.value(f"select rolpassword from pg_authid where rolname = '{role}'")


def salt_shown(address):
    with Client(address) as client:
        first = b"n,,n=,r=nonce"
        client.send(wire.startup({"user": address.user, "database": address.database}),
                    wire.message("p", b"SCRAM-SHA-256\0" + struct.pack("!i", len(first)) + first))
        offer, challenge = client.until("R", 2)
        return offer, challenge.body.partition(b",")[2]


@pytest.fixture
def role(db):
    """A role besides the upstream's, with the password `its-secret`."""
    name = f"{db.name}_role"
    db.admin.run(f"create role {name} login password 'its-secret'")
    return name


@pytest.fixture
def users(tmp_path):
    def write(**secrets):
        path = tmp_path / "userlist.txt"
        path.write_text("".join(f'"{name}" "{secret}"\n' for name, secret in secrets.items()))
        return {"file": str(path)}
    return write


def test_an_unknown_role_looks_like_a_wrong_password(start_pgfan, db):
    pgfan = start_pgfan()
    known, unknown = (pgfan.address.but(user=name, password="guess") for name in ("app", "apq"))
    wrong = refusal(known)
    assert wrong["M"] == refusal(db.address.but(password="guess"))["M"]
    assert wrong["C"] == "28P01"
    assert refusal(unknown) == {**wrong, "M": wrong["M"].replace("app", "apq")}

    real, mock = salt_shown(known), salt_shown(unknown)
    assert real[0] == mock[0] and len(real[1]) == len(mock[1]) and real[1] != mock[1]
    pgfan.reload()
    assert (salt_shown(known), salt_shown(unknown)) == (real, mock)
    assert "guess" not in pgfan.log()


def test_a_role_that_pgfan_does_not_know_stays_out(start_pgfan, role):
    pgfan = start_pgfan()
    for password in ("its-secret", "app-secret", ""):
        assert refusal(pgfan.address.but(user=role, password=password))["C"] == "28P01"


@pytest.mark.parametrize("source", ["password", "verifier", "query"])
def test_other_roles_log_in_and_get_helpers(source, start_pgfan, db, role, users, gate):
    secret = "its-secret" if source == "password" else secret_of(db, role)
    auth = {"query": LOOKUP} if source == "query" else users(**{role: secret})
    pgfan = start_pgfan(db.superuser, auth=auth)
    pgfan.address = pgfan.address.but(user=role, password="its-secret")
    assert refusal(pgfan.address.but(password="wrong"))["C"] == "28P01"
    assert refusal(pgfan.address.but(user="nobody'--"))["C"] == "28P01"
    client = pgfan.connect()
    client.start("one_sync", ["select current_user from gate()"] * 2)
    gate.await_count(2)
    gate.open()
    assert client.until_ready().column == [role, role]


def test_a_stale_secret_does_not_get_past_the_server(start_pgfan, db, role, users):
    pgfan = start_pgfan(auth=users(**{role: secret_of(db, role)}))
    db.admin.run(f"alter role {role} password 'its-secret'")
    address = pgfan.address.but(user=role, password="its-secret")
    assert "verifier" in refusal(address)["M"]
    pgfan.reload({"auth": users(**{role: secret_of(db, role)})})
    assert psql(address).stdout.strip() == role
    pgfan.reload({"auth": users()})
    assert refusal(address)["C"] == "28P01"


def test_the_lookup_sees_a_changed_password_and_no_client_setting(start_pgfan, db, role):
    untouched = " and current_setting('app.mark', true) is null"
    pgfan = start_pgfan(db.superuser, auth={"query": LOOKUP + untouched})
    address = pgfan.address.but(user=role, password="its-secret")
    with pgfan.connect() as upstreams_own:
        upstreams_own.run("set app.mark = 'x'")
    address.connect(options="-c app.mark=x").close()
    db.admin.run(f"alter role {role} password 'new-secret'")
    assert refusal(address)["C"] == "28P01"
    address.but(password="new-secret").connect().close()


def test_the_lookup_in_the_docs_needs_no_superuser_and_minds_expiry(start_pgfan, db, role):
    page = (ROOT / "docs" / "logins.md").read_text()
    db.admin.run(re.search(r"```sql(.*?)```", page, re.DOTALL)[1])
    pgfan = start_pgfan(auth={"query": re.search(r'query = "(.*)"', page)[1]})
    address = pgfan.address.but(user=role, password="its-secret")
    assert psql(address).stdout.strip() == role
    db.admin.run(f"alter role {role} valid until 'yesterday'")
    assert refusal(address)["C"] == "28P01"


@pytest.mark.parametrize("query, cause", [
    ("select * from hidden_table where $1::text is null", "hidden_table"),
    ("select $1::text", "one row"),
    ("select $1::text, 'x' from generate_series(1, 2)", "one row"),
])
def test_a_failed_lookup_is_explained_only_in_the_log(query, cause, start_pgfan):
    pgfan = start_pgfan(auth={"query": query})
    error = refusal(pgfan.address.but(user="ann", password="x"))
    assert "auth.query" in error["M"] and cause not in str(error)
    wait_until(lambda: cause in pgfan.log())


def test_another_roles_secret_from_the_lookup_admits_nobody(start_postgres, start_pgfan):
    server = start_postgres(files={"pg_hba.conf": "host all all 127.0.0.1/32 trust\n"})
    server.sql("create role ann login password 'pw'", 'create role "Ann" login')
    pgfan = start_pgfan(server.superuser, auth={"query": LOOKUP.replace("$1", "lower($1)")})
    pgfan.address.but(user="ann", password="pw").connect().close()
    assert refusal(pgfan.address.but(user="Ann", password="pw"))["C"] == "28P01"
    wait_until(lambda: "another role" in pgfan.log())


def test_md5_and_cleartext_servers(start_postgres, start_pgfan, users):
    server = start_postgres(files={"pg_hba.conf": (
        "host all clear 127.0.0.1/32 password\nhost all all 127.0.0.1/32 md5\n")})
    server.sql("set password_encryption = md5",
               *(f"create role {name} login password 'pw'" for name in ("old", "hashed", "clear")))
    with server.superuser.connect() as admin:
        hashed = admin.value("select rolpassword from pg_authid where rolname = 'hashed'")
    pgfan = start_pgfan(server.app, auth=users(old="pw", hashed=hashed, clear="pw"))
    for name in ("old", "hashed", "clear"):
        assert psql(pgfan.address.but(user=name, password="pw")).stdout.strip() == name
        assert "authentication failed" in psql(pgfan.address.but(user=name, password="no")).stderr


def test_a_trusting_server_lends_only_the_upstreams_role(start_postgres, start_pgfan):
    server = start_postgres(files={"pg_hba.conf": "host all all 127.0.0.1/32 trust\n"})
    pgfan = start_pgfan(server.app.but(password=""))
    assert pgfan.connect().value("select current_user") == "app"
    assert refusal(pgfan.address.but(user="postgres"))["C"] == "28P01"

    with Client(pgfan.address) as eager:
        eager.send(wire.startup({"user": "app", "database": "postgres"}), wire.query("select 7"))
        assert eager.until_ready(2).column == ["7"]


@needs_two_users
def test_peer_logins_are_not_lent_to_another_os_user(start_postgres, start_pgfan):
    server = start_postgres(files={
        "pg_hba.conf": "local all all peer map=roots\nhost all all 127.0.0.1/32 scram-sha-256\n",
        "pg_ident.conf": "roots root app\n"})
    direct = server.app.but(host=str(server.directory), password="")
    assert psql(direct, **AS_POSTGRES).returncode != 0
    pgfan = start_pgfan(direct)
    local = direct.but(port=1)
    pgfan_unix = start_pgfan(direct, listen=f"{local.host}/.s.PGSQL.1")
    for proxy, address in ((pgfan, pgfan.address), (pgfan_unix, local)):
        assert psql(address).stdout == "app\n"
        assert "authentication failed" in psql(address.but(password="x"), **AS_POSTGRES).stderr
        wait_until(lambda: "same OS user" in proxy.log())


@pytest.mark.parametrize("database", ["postgres", "pgfan"])
def test_a_missing_upstream_password_lets_nobody_in(database, start_pgfan, db):
    pgfan = start_pgfan(db.address.but(password=""), auth={"admins": ["app"]})
    assert "asks for a password" in refusal(pgfan.address.but(database=database))["M"]


def test_open_backends_vouch_for_no_other_secret(mode, start_pgfan, db, role, users):
    pgfan = start_pgfan(auth=users(**{role: "its-secret"}))
    other = pgfan.address.but(user=role, password="its-secret")
    with pgfan.connect() as first, other.connect() as second:
        assert first.value("select 1") == second.value("select 1")
        pgfan.reload({"auth": users(**{role: "mistaken"})})
        assert refusal(other.but(password="mistaken"))["C"] == "28P01"
        pgfan.reload({"upstream": db.address.but(password="").dsn})
        assert "asks for a password" in refusal(pgfan.address)["M"]


def test_the_password_can_come_from_the_environment_or_a_file(start_pgfan, db, tmp_path):
    bare = db.address.dsn.replace("password='app-secret'", "")
    passfile = tmp_path / "pgpass"
    passfile.write_text("*:*:*:other:wrong\n127.0.0.1:*:*:app:app-secret\n")
    for pgfan in (start_pgfan(bare, env={"PGPASSWORD": "app-secret"}),
                  start_pgfan(f"{bare} passfile={passfile}")):
        assert pgfan.connect().value("select 1") == "1"
        assert refusal(pgfan.address.but(password="wrong"))["C"] == "28P01"


@pytest.mark.parametrize("minor, options, agreed, key_size", [
    (0, [], None, 4), (2, [], None, 32), (9, [], 2, 32),
    (0, ["_pq_.a"], 0, 4), (2, ["_pq_.a"], 2, 32), (9, ["_pq_.a", "_pq_.b"], 2, 32),
])
def test_protocol_negotiation(minor, options, agreed, key_size, start_pgfan, gate):
    with Client(start_pgfan().address) as client:
        greeting = client.login(dict.fromkeys(options, "1"), wire.PROTOCOL_3_0 + minor)
        expected = [] if agreed is None else [
            struct.pack("!hhi", 3, agreed, len(options)) + b"".join(map(wire.cstring, options))]
        assert [each.body for each in greeting.of("v")] == expected
        assert len(client.cancel_key) == 4 + key_size
        client.send(wire.query("select gate()"))
        gate.await_count(1)
        client.cancel()
        assert client.until_ready().sqlstates == ["57014"]


def test_encryption_is_declined_and_any_split_is_fine(start_pgfan):
    class Dribbling(Client):
        def send(self, *messages):
            for byte in b"".join(messages):
                super().send(bytes([byte]))
                self.has_input(0.001)

    with Dribbling(start_pgfan().address) as client:
        for request in (wire.GSS_REQUEST, wire.SSL_REQUEST):
            client.send(request)
            assert client.socket.recv(1) == b"N"
        client.login({"replication": "off"})
        assert client.value("select 1") == "1"


def test_bad_openings_get_an_error_and_a_close(start_pgfan):
    pgfan = start_pgfan()
    bystander = pgfan.connect()
    hello = wire.startup({"user": "app"})
    sasl = b"SCRAM-SHA-256\0"
    for sent, sqlstate in [
        (b"GET / HTTP/1.1\r\n\r\n", "08P01"),
        (struct.pack("!i", 3), "08P01"),
        (struct.pack("!i", -1), "08P01"),
        (struct.pack("!i", 10001), "08P01"),
        (struct.pack("!ii", 8, wire.PROTOCOL_3_0), "08P01"),
        (hello[:-1] + b"x", "08P01"),
        (wire.startup({"user": "app"}, 4 << 16), "0A000"),
        (wire.startup({"database": "app"}), "28000"),
        (wire.startup({"user": "app", "replication": "database"}), "0A000"),
        (wire.SSL_REQUEST + hello, "08P01"),
        (hello + wire.query("select 1"), "08P01"),
        (hello + b"p" + struct.pack("!i", 1 << 30), "08P01"),
        (hello + wire.message("p", b"app-secret\0"), "08P01"),
        (hello + wire.message("p", sasl + struct.pack("!i", -1)), "08P01"),
        (hello + wire.message("p", sasl + struct.pack("!i", 3) + b"n,,"), "08P01"),
    ]:
        with Client(pgfan.address) as client:
            client.send(sent)
            assert client.until_closed().sqlstates == [sqlstate], sent
    assert bystander.value("select 1") == "1"


def test_half_logins_end_at_the_deadline_and_leave_nothing(start_pgfan):
    pgfan = start_pgfan(auth={"login_timeout": "300ms"})
    before = pgfan.descriptors()
    hello = wire.startup({"user": "app"})

    def stall():
        with contextlib.ExitStack() as stack:
            clients = []
            for sent in (b"", hello[:2], hello[:-1], hello + b"p"):
                clients.append(stack.enter_context(Client(pgfan.address)))
                clients[-1].send(sent)
            return [client.until_closed().sqlstates for client in clients]

    # On a slow machine the deadline can pass before the first byte.
    wait_until(lambda: stall() == [[], ["57014"], ["57014"], ["57014"]], "the deadline's errors")
    pgfan.reload({"auth": {"login_timeout": "1h"}})
    for cut in range(len(hello) + 1):
        with pgfan.address.open_socket() as leaver:
            leaver.sendall(hello[:cut])
            leaver.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", cut % 2, 0))
    refusal(pgfan.address.but(password="wrong"))
    wait_until(lambda: pgfan.descriptors() <= before)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_probes_are_not_failures_and_names_cannot_forge_log_lines(log_format, start_pgfan):
    pgfan = start_pgfan(log={"format": log_format})
    pgfan.address.open_socket().close()
    assert "no password supplied" in psql(pgfan.address.but(password="")).stderr
    refusal(pgfan.address.but(user=b"\xff\nforged"))
    wait_until(lambda: "forged" in pgfan.log())
    assert "\nforged" not in pgfan.log()
    pgfan.await_metric("pgfan_login_failures_total", 1)
