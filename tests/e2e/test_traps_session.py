"""Ways in which a helper can fail to be the client's session."""

import signal

import pytest

from harness import wire
from harness.waves import SLOW, on_helper


def test_session_authorization_reaches_helpers(start_pgfan, mode, db, gate):
    pgfan = start_pgfan(db.superuser)
    read = wire.statement("select session_user, current_user")
    client = pgfan.connect()
    client.run("set session authorization app")
    assert on_helper(pgfan, client, gate, read).rows == [("app", "app")]
    assert on_helper(pgfan, pgfan.connect(), gate, read).rows == [("postgres", "postgres")]


def test_a_custom_setting_that_home_never_had_is_null_on_helpers_too(pgfan, gate):
    read = "select current_setting('app.tenant', true)"
    fresh, tenant = pgfan.connect(), pgfan.connect()
    fresh.run("begin")
    assert fresh.value(read) is None
    tenant.run("set app.tenant = 'a'")
    assert on_helper(pgfan, tenant, gate, wire.statement(read)).column == ["a"]
    assert fresh.batch("one_sync", [SLOW, read, read, read]).column[1:] == [None] * 3


def test_plans_cached_in_functions_do_not_keep_another_tenant(start_pgfan, mode, db, gate):
    db.setup("""
        create table documents as select unnest(array['a', 'b']) as tenant;
        create function tenant() returns text language plpgsql immutable
          as $$ begin return current_setting('app.tenant'); end $$;
        create function mine() returns text language plpgsql stable
          as $$ begin return (select tenant from documents where tenant = tenant()); end $$""")
    pgfan = start_pgfan()
    clients = {name: pgfan.connect(options=f"-c app.tenant={name}") for name in "ab"}
    for name in "ababab":
        reply = on_helper(pgfan, clients[name], gate, wire.statement("select mine()"))
        assert reply.column == [name]
        assert clients[name].value("select mine()") == name


def test_set_local_ends_with_its_transaction(judge):
    read = wire.statement("select current_setting('timezone') from pg_sleep(0.03)")
    local = wire.statement("select set_config('timezone', 'Asia/Tokyo', true)")

    def play(client):
        client.exchange(local, read, read, wire.SYNC, read, wire.SYNC, read, wire.SYNC, readies=3)
        client.run("begin; set local timezone = 'Asia/Tokyo'")
        client.exchange(read, read, wire.statement("commit"), read, read, wire.SYNC)

    tokyo, utc = ["Asia/Tokyo"], ["UTC"]
    assert judge(play).column == tokyo * 3 + utc * 2 + tokyo * 2 + utc * 2


def test_a_hostile_search_path_does_not_reach_pgfans_own_queries(pgfan, db, gate):
    traps = ["current_setting(text)", "current_setting(text, boolean)", "now()",
             "set_config(text, text, boolean)", "pg_export_snapshot()", "unnest(text[])",
             "pg_postmaster_start_time()", "pg_my_temp_schema()", "transaction_timestamp()",
             "pg_current_xact_id_if_assigned()", "fail(text, text)"]
    db.setup("create schema hostile; create table hostile.pg_settings (); "
             "create table hostile.pg_class (); create table hostile.pg_proc ();"
             + "".join(f"create function hostile.{trap} returns text language plpgsql "
                       "as $$ begin raise 'trapped'; end $$;" for trap in traps)
             + "".join(f"create operator hostile.{name} (function = hostile.fail, leftarg = text, "
                       "rightarg = text);" for name in ("=", "<>", "||"))
             + "create domain hostile.timestamptz as int; create domain hostile.text as int")
    client = pgfan.connect()
    client.run("set search_path = hostile, pg_catalog, public")
    for begin in ("select", "begin isolation level repeatable read"):
        client.run(begin)
        read = wire.statement("select current_timestamp is not null")
        assert on_helper(pgfan, client, gate, read).column == ["t"]


def test_reads_under_a_savepoint_in_repeatable_read(judge, form):
    judge.setup("create table t as select 1 as n")

    def play(client):
        client.run("begin isolation level repeatable read; table t; savepoint s")
        judge.database_of(client).setup("update t set n = 2")
        client.batch(form, [SLOW, "table t", "table t", "release s", "commit"])

    assert judge(play).checked().column == ["1", "", "1", "1"]


def test_a_transaction_can_be_prepared_after_a_wave(start_postgres, start_pgfan, mode):
    server = start_postgres({"max_prepared_transactions": 2})
    client = start_pgfan(server.app).connect()
    for isolation in ("read committed", "repeatable read"):
        reply = client.batch("many_syncs", [f"begin isolation level {isolation}", SLOW, "select 1",
                                            "prepare transaction 'x'", "commit prepared 'x'"])
        assert reply.checked().tags[-2:] == ["PREPARE TRANSACTION", "COMMIT PREPARED"]


def test_a_transaction_that_helpers_began_counts_as_begun(judge, form):
    late = "set transaction isolation level serializable"
    reply = judge(lambda client: client.batch(form, [SLOW, "begin", "select 1", "select 2", late]))
    assert reply.sqlstates == ["25001"]


def test_the_unnamed_statement_is_the_last_one_parsed(judge, form):
    def play(client):
        client.exchange(wire.parse("select 'old'"), wire.SYNC)
        client.batch(form, [SLOW, "select 1", "select 2"])
        client.exchange(wire.prepared(""), wire.SYNC)

    reply = judge(play)
    assert reply.sqlstates == (["26000"] if "quer" in form else [])


def test_an_error_after_rows_fails_the_transaction(judge, form):
    late_error = ("select repeat('x', 9000), 1 / (g - 50), pg_sleep(0.004) "
                  "from generate_series(1, 50) g")

    def play(client):
        client.run("begin; savepoint s")
        client.batch(form, ["select pg_sleep(0.05)", late_error, "select 1"])
        client.query("select 2")
        client.query("rollback to s; select 3")

    reply = judge(play)
    assert (reply.sqlstates[0], reply.sqlstates[-1], reply.column[-1]) == ("22012", "25P02", "3")


def test_a_helper_on_another_server_is_not_used(start_postgres, start_pgfan, mode):
    servers = [start_postgres(), start_postgres()]
    for name, server in zip(("first", "second"), servers):
        server.sql(f"create table whoami as select '{name}'", "grant select on whoami to app")
    both = servers[0].app.but(host="127.0.0.1,127.0.0.1").dsn
    pgfan = start_pgfan(servers[0].app)
    pgfan.reload({"upstream": f"{both} port={servers[0].port},{servers[1].port}"})
    client = pgfan.connect()
    client.run("begin")
    # A smart shutdown turns new connections away and keeps the open ones.
    servers[0].send_signal(signal.SIGTERM)
    for _ in range(3):
        assert client.batch("one_sync", [SLOW] + ["table whoami"] * 3).column[1:] == ["first"] * 3


def test_no_helper_is_used_if_the_server_will_not_say_which_it_is(start_pgfan, mode, db):
    db.admin.run("revoke execute on function pg_postmaster_start_time from public")
    db.setup("create table t (n int)")
    pgfan = start_pgfan(fanout={"group_commit": True})
    client = pgfan.connect()
    for _ in range(2):
        assert client.batch("one_sync", [SLOW, "select 1"]).checked().column == ["", "1"]
        client.batch("many_syncs", ["insert into t values (1)"] * 20).checked()
    assert pgfan.helper_statements() == pgfan.metric("pgfan_grouped_writes_total") == 0


def test_a_temporary_view_behind_a_known_name_may_change_the_session(judge, form):
    judge.setup("create table users (id int)")
    zone = "select current_setting('timezone')"

    def play(client):
        client.batch(form, [SLOW, "table users", zone])
        client.run("create temp view users as "
                   "select set_config('timezone', 'Asia/Tokyo', false) from pg_sleep(0.1)")
        client.batch(form, ["table users", zone, zone])
        client.run("reset timezone")
        client.batch(form, [SLOW, "table users", zone, zone])

    assert judge(play).column[-2:] == ["Asia/Tokyo"] * 2


@pytest.mark.parametrize("change, literal", [("client_encoding = latin1", "'ü'::bytea"),
                                             ("standard_conforming_strings = off", r"'a\tb'")])
@pytest.mark.parametrize("independent", ["off", "on"])
def test_a_named_statement_keeps_the_reading_of_its_text(judge, change, literal, independent):
    def play(client):
        client.exchange(wire.parse(f"select {literal}", "s"), wire.SYNC)
        client.run(f"set pgfan.independent = {independent}; set {change}")
        for _ in range(2):
            client.exchange(wire.statement(SLOW), wire.SYNC, wire.prepared("s"), wire.SYNC,
                            readies=2)

    judge(play).checked()


@pytest.mark.parametrize("catalog", ["pg_roles", "pg_db_role_setting", "pg_depend", "pg_inherits"])
def test_reads_work_where_a_catalog_is_hidden(pgfan, db, catalog):
    db.superuser.connect().run(f"revoke select on {catalog} from public")
    assert pgfan.connect().batch("one_sync", [SLOW, "select 1"]).errors == []


def test_taking_late_locks_applies_no_policy(judge):
    def play(client):
        with judge.database_of(client).superuser.connect() as owner:
            owner.run("create table t (n int); alter table t enable row level security; "
                      "create function total() returns bigint stable security definer language "
                      "plpgsql as $$ begin return (select count(*) from t); end $$")
        client.run("set row_security = off")
        client.batch("one_sync", [SLOW, "select total()", "select 1"])

    judge(play)


def test_a_helper_used_again_under_a_snapshot_still_has_the_search_path(start_pgfan, db, gate):
    db.setup("create schema mine; create table mine.t as select 1 as n")
    client = start_pgfan(pool={"max_helpers": 1}).connect()
    client.run("set search_path = mine, public; "
               "set default_transaction_isolation = 'repeatable read'")
    readies = client.start("many_syncs", [f"select n from t where gate({key})" for key in range(3)])
    gate.await_keys(0, 1)
    gate.open(1)
    gate.await_keys(0, 2)
    gate.open()
    assert client.until_ready(readies).column == ["1"] * 3
