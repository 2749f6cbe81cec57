"""A backend that has served others looks like the client's own."""

import pytest

from harness import wire
from harness.system import wait_until

in_transaction_mode = pytest.mark.parametrize("mode", ["transaction"])


@in_transaction_mode
@pytest.mark.parametrize("startup", [{}, {"options": "-c app.tenant=acme"}])
def test_an_empty_custom_setting_follows_its_client(pgfan, judge, startup):
    def play(client):
        client.run("set app.tenant = ''")
        client.exchange(wire.SYNC)
        if client.address == pgfan.address:
            wait_until(lambda: pgfan.metric("pgfan_backends", state="idle"))
            pgfan.connect(startup).run("begin")
        client.query("select current_setting('app.tenant')")

    judge(play, startup)


def test_set_role_none_follows_a_client_that_logged_in_with_a_role(start_pgfan, db):
    db.server.sql(f"create role {db.name}_reader; grant {db.name}_reader to app")
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1})
    client, other = (pgfan.connect(options=f"-c role={db.name}_reader") for _ in range(2))
    client.run("set role none")
    other.run("select 1")
    assert client.value("select current_user") == "app"


def test_a_setting_in_another_encoding_follows_its_client(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1})
    client, other = (pgfan.connect(client_encoding="LATIN1") for _ in range(2))
    client.run("set app.author = 'José'".encode("latin-1"))
    other.run("select 1")
    assert client.value("select length(current_setting('app.author'))") == "4"


def test_a_client_may_take_the_name_that_its_backend_logged_in_with(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 1})
    pgfan.connect(application_name="web").run("select 1")
    client = pgfan.connect(application_name="worker")
    client.run("set application_name = web")
    assert client.value("show application_name") == "web"


def test_every_client_hears_of_a_parameter_that_a_reload_changed(start_postgres, start_pgfan):
    server = start_postgres()
    pgfan = start_pgfan(server.app, pool={"mode": "transaction", "max_connections": 1})
    first, second = pgfan.connect(), pgfan.connect()
    server.sql("alter system set datestyle = German")
    server.sql("select pg_reload_conf()")
    wait_until(lambda: first.value("show datestyle").startswith("German"), "the reload")
    assert second.value("show datestyle") == second.parameters["DateStyle"]


def test_temp_buffers_can_be_set_after_another_client_used_a_temporary_table(start_pgfan):
    pgfan = start_pgfan(pool={"max_connections": 1})
    with pgfan.connect() as earlier:
        earlier.run("create temp table t as select 1; drop table t")
    assert pgfan.connect().query("set temp_buffers = '64MB'").errors == []


def test_a_reused_backend_has_what_a_login_trigger_sets(start_pgfan, db):
    if db.server.version < 17:
        pytest.skip("login triggers came with PostgreSQL 17")
    db.superuser.connect().run(
        "create function greet() returns event_trigger language plpgsql "
        "as $$ begin set timezone = 'Asia/Tokyo'; end $$; "
        "create event trigger greet on login execute function greet()")
    pgfan = start_pgfan(pool={"max_connections": 1})
    with pgfan.connect() as earlier:
        earlier.run("begin")
    assert pgfan.connect().value("show timezone") == "Asia/Tokyo"


def test_temp_buffers_follow_a_client_past_backends_that_refuse_them(start_pgfan):
    pgfan = start_pgfan(pool={"mode": "transaction"})
    client = pgfan.connect()
    client.run("set temp_buffers = '64MB'")
    others = [pgfan.connect() for _ in range(5)]
    for sql in ("begin; create temp table t on commit drop as select 1", "commit"):
        for other in others:
            other.run(sql)
    pgfan.await_metric("pgfan_backends", 0, state="home")
    assert client.value("show temp_buffers") == "64MB"
