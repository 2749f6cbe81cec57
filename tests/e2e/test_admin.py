"""The admin console."""

import subprocess

import pytest

from harness import wire
from harness.client import Client
from harness.gate import gated
from harness.system import PATIENCE, wait_until
from harness.wire import ServerError

ADMINS = {"admins": ["app"]}


def console(proxy):
    return proxy.address.but(database="pgfan").connect()


def show(admin, what):
    reply = admin.run(f"show {what}")
    [description] = reply.of("T")
    names, rest = [], description.body[2:]
    while rest:
        name, _, rest = rest.partition(b"\0")
        names.append(name.decode())
        rest = rest[18:]
    return [dict(zip(names, row, strict=True)) for row in reply.rows]


def test_only_admins_get_in_and_stay_in(start_pgfan):
    proxy = start_pgfan()
    with pytest.raises(ServerError, match="42501"):
        console(proxy)
    proxy.reload({"auth": ADMINS})
    with pytest.raises(ServerError, match="28P01"):
        proxy.address.but(database="pgfan", password="wrong").connect()
    with console(proxy) as admin:
        assert admin.run("show version").tags == ["SHOW"]
        proxy.reload({"auth": {"admins": ["another"]}})
        admin.send(wire.query("pause"))
        assert admin.until_closed().sqlstates == ["42501"]
    assert proxy.get("/readyz")[0] == 200


def test_an_upstream_that_lacks_its_password_opens_no_console(db, start_pgfan):
    proxy = start_pgfan(db.address.but(password=""), auth=ADMINS)
    with pytest.raises(ServerError):
        console(proxy)


def test_a_connection_made_before_a_reload_is_judged_by_the_new_config(db, start_pgfan):
    proxy = start_pgfan(db.address.but(password=""), auth=ADMINS)
    with Client(proxy.address.but(database="pgfan")) as early:
        early.send(wire.SSL_REQUEST)
        assert early.socket.recv(1) == b"N"
        proxy.reload({"upstream": db.address.dsn})
        with pytest.raises(ServerError, match="28P01"):
            early.login()


@pytest.mark.threads
def test_show_tells_who_runs_and_who_waits(db, start_pgfan, gate):
    proxy = start_pgfan(auth=ADMINS, pool={"mode": "transaction", "max_connections": 3})
    first, second = proxy.connect(application_name="first"), proxy.connect()
    readies = first.start("one_sync", gated(3))
    gate.await_keys(0, 1, 2)
    second.send(wire.query("select 1"))
    proxy.await_metric("pgfan_clients_waiting", 1)

    with console(proxy) as admin:
        [pool] = show(admin, "pools")
        expected = {"database": db.name, "user": "app", "cl_active": "1", "cl_waiting": "1",
                    "sv_active": "3", "sv_helper": "2", "sv_idle": "0", "pool_mode": "transaction"}
        assert {name: pool[name] for name in expected} == expected
        assert int(pool["maxwait"]) + int(pool["maxwait_us"]) > 0

        clients = {int(row["port"]): row for row in show(admin, "clients")}
        running = clients[first.socket.getsockname()[1]]
        assert (running["addr"], running["application_name"], running["helpers"]) == (
            "127.0.0.1", "first", "2")
        assert int(running["home_pid"]) == gate.pid(0)
        assert clients[second.socket.getsockname()[1]]["state"] == "waiting"
        assert {int(row["remote_pid"]): row["serving_as"] for row in show(admin, "servers")} == {
            gate.pid(0): "home", gate.pid(1): "helper", gate.pid(2): "helper"}

        gate.open()
        first.until_ready(readies)
        second.until_ready()
        [stats] = show(admin, "stats")
        assert (stats["database"], stats["total_query_count"], stats["total_xact_count"]) == (
            db.name, "4", "2")
        assert all(int(value) > 0 for name, value in stats.items() if name != "database")


def test_psql_sees_the_config_but_no_password(start_pgfan):
    proxy = start_pgfan(auth=ADMINS, fanout={"max_per_client": 3,
                                             "rules": [{"user": "ann", "read_ahead": True}]})
    psql = subprocess.run(["psql", "-XAt", proxy.address.but(database="pgfan").url],
                          input="  Show\n CONFIG ;", capture_output=True, text=True,
                          timeout=PATIENCE)
    assert psql.stderr == ""
    assert {"fanout.max_per_client|3|4|yes", "pool.mode|session|session|no",
            "fanout.rules[1].user|ann||yes", "fanout.rules[1].max_per_client|3|3|yes",
            "fanout.rules[1].read_ahead|true|false|yes"} <= set(psql.stdout.splitlines())
    assert proxy.address.password not in psql.stdout


def test_reload_answers_with_its_outcome(start_pgfan):
    proxy = start_pgfan(auth=ADMINS)
    with console(proxy) as admin:
        proxy.write_config({"threads": 7, "pool": {"max_helpers": 5}})
        reply = admin.run("reload")
        assert reply.kinds == "NCZ" and "threads keeps" in reply[0].fields()["M"]
        proxy.write_config({"pool": {"max_helpers": 6, "size": 1}})
        assert "unknown key pool.size" in admin.query("reload").errors[0]["M"]
        values = {row["key"]: row["value"] for row in show(admin, "config")}
        assert values["pool.max_helpers"] == "5" and values["threads"] != "7"


@pytest.mark.threads
def test_pause_waits_for_transactions_and_resume_serves_those_who_waited(db, start_pgfan):
    proxy = start_pgfan(auth=ADMINS, pool={"mode": "transaction"})
    busy, late = proxy.connect(), proxy.connect()
    busy.run("begin")
    with console(proxy) as admin, console(proxy) as other:
        admin.send(wire.query("pause"))
        wait_until(lambda: proxy.get("/readyz") == (503, "paused\n"))
        late.send(wire.query("select 7"))
        proxy.await_metric("pgfan_clients_waiting", 1)
        assert not admin.has_input()

        busy.run("commit")
        assert admin.until_ready().tags == other.run("pause").tags == ["PAUSE"]
        wait_until(lambda: not db.backends())
        assert not late.has_input()
        assert other.run("resume").tags == ["RESUME"]
    assert late.until_ready().column == ["7"]
    assert proxy.get("/readyz") == (200, "ready\n")


def test_resume_ends_a_pause_that_cannot_finish(start_pgfan):
    proxy = start_pgfan(auth=ADMINS)
    proxy.connect().run("begin")
    with console(proxy) as admin:
        admin.send(wire.query("pause"))
        wait_until(lambda: proxy.get("/readyz")[0] == 503)
        with console(proxy) as other:
            other.run("resume")
        assert admin.until_ready().sqlstates == ["57014"]
    assert proxy.connect().value("select 1") == "1"


def test_a_role_that_could_not_come_back_to_resume_may_not_pause(db, start_pgfan):
    lookup = "select usename, passwd from pg_shadow where usename = $1"
    proxy = start_pgfan(db.superuser, auth={**ADMINS, "query": lookup})
    with db.address.but(port=proxy.port, database="pgfan").connect() as admin:
        reply = admin.query("pause")
        assert reply.sqlstates == ["55000"] and "auth.file" in reply.errors[0]["H"]
    assert proxy.get("/readyz")[0] == 200


def test_those_who_gave_up_on_a_pause_leave_room_to_resume(start_pgfan):
    proxy = start_pgfan(auth=ADMINS)
    proxy.connect().run("begin")
    before = proxy.descriptors()
    for _ in range(64):
        with console(proxy) as admin:
            admin.send(wire.query("pause"))
    wait_until(lambda: proxy.descriptors() <= before, "their sockets to be closed")
    with console(proxy) as admin:
        assert admin.run("resume").tags == ["RESUME"]


def test_mistakes_get_an_error_and_the_session_goes_on(start_pgfan):
    with console(start_pgfan(auth=ADMINS)) as admin:
        data = (wire.query("select 1") + wire.statement("show pools") + wire.SYNC + wire.query(";")
                + wire.query("show version"))
        admin.send_split(data, range(1, len(data), 3))
        reply = admin.until_ready(4)
        assert (reply.kinds, reply.sqlstates) == ("EZEZIZTDCZ", ["42601", "0A000"])
        assert "SHOW POOLS" in reply.errors[0]["H"]
        admin.send(b"Q\x7f\xff\xff\xff")
        assert admin.until_closed().sqlstates == ["08P01"]
