"""A session keeps its state while its transactions move from backend to backend."""

import pytest

from harness import wire
from harness.system import wait_until
from harness.waves import occupy_idle_backends


@pytest.fixture
def mode():
    return "transaction"


@pytest.fixture
def one_backend(start_pgfan, mode):
    return start_pgfan(pool={"max_connections": 1})


def pid(client):
    return client.value("select pg_backend_pid()")


def test_clients_share_a_backend_between_transactions(one_backend):
    assert len({pid(one_backend.connect()) for _ in range(5)}) == 1


def test_a_transaction_keeps_its_backend_even_when_it_has_failed(pgfan):
    client, other = pgfan.connect(), pgfan.connect()
    client.run("begin; savepoint s")
    home = pid(client)
    assert client.query("select 1 / 0").statuses == "E"
    assert pid(other) != home
    assert client.value("rollback to s; select pg_backend_pid()") == home


def moving(pgfan, *steps):
    """A play in which every step is served by another backend."""
    def play(client):
        for step in steps:
            if client.address == pgfan.address:
                occupy_idle_backends(pgfan, client)
            else:
                client.exchange(wire.SYNC)
            client.exchange(wire.query(step) if isinstance(step, str) else step + wire.SYNC)
    return play


def test_prepared_statements_follow_the_client(pgfan, judge):
    run = wire.prepared("s", [1])
    reply = judge(moving(
        pgfan, wire.parse("select $1::int + 1", "s"), run, wire.describe_statement("s"),
        wire.parse("select 0", "s"), wire.close_statement("s"), run,
        wire.parse("select $1::int + 2", "s"), run))
    assert (reply.column, reply.sqlstates) == (["2", "3"], ["42P05", "26000"])


def test_the_unnamed_statement_follows_the_client(pgfan, judge):
    assert judge(moving(pgfan, wire.parse("select 7"), wire.prepared(""))).column == ["7"]


@pytest.mark.parametrize("forget", ["deallocate s", "deallocate all", "discard all",
                                    'select 1; DEALLOCATE PREPARE "s"'])
def test_sql_can_forget_a_prepared_statement(pgfan, judge, forget):
    reply = judge(moving(pgfan, wire.parse("select 7", "s"), forget, wire.prepared("s"),
                         "deallocate s", wire.parse("select 8", "s"), wire.prepared("s")))
    assert (reply.column[-1], reply.sqlstates) == ("8", ["26000", "26000"])


def test_a_failed_or_skipped_parse_defines_nothing(pgfan, judge):
    reply = judge(moving(pgfan, wire.parse("select nothing", "a") + wire.parse("select 1", "b"),
                         wire.prepared("a"), wire.prepared("b")))
    assert reply.sqlstates == ["42703", "26000", "26000"]


def test_a_prepared_statement_never_changes_its_result_type_silently(pgfan, judge):
    judge.setup("create table t as select 1::int4 as n")
    run = wire.bind([], "s", result_formats=[1]) + wire.execute()
    reply = judge(moving(pgfan, wire.parse("select n from t", "s") + wire.describe_statement("s"),
                         run, "alter table t alter n type float4", run))
    assert reply.sqlstates == ["0A000"]


def test_clients_may_use_one_name_for_different_statements(one_backend):
    clients = [one_backend.connect() for _ in range(3)]
    for index, client in enumerate(clients):
        client.exchange(wire.parse(f"select {index}", "s"), wire.SYNC).checked()
    clients[0].run("deallocate all")
    for index in (1, 2, 1):
        assert clients[index].exchange(wire.prepared("s"), wire.SYNC).column == [str(index)]


def test_one_text_prepared_under_different_settings(one_backend, db):
    db.setup("create schema a; create table a.t as select 1 as n; "
             "create schema b; create table b.t as select 'text' as word")
    clients = [one_backend.connect(search_path="a", DateStyle="ISO, MDY"),
               one_backend.connect(search_path="b", DateStyle="ISO, DMY")]
    for client in clients:
        client.exchange(wire.parse("table t", "t"), wire.parse("select '1/2/2024'::date", "d"),
                        wire.SYNC).checked()
    found = [client.exchange(wire.prepared("t"), wire.prepared("d"), wire.SYNC).checked().column
             for client in clients * 2]
    assert found == [["1", "2024-01-02"], ["text", "2024-02-01"]] * 2


def test_more_statements_than_a_backend_keeps(one_backend):
    client = one_backend.connect()
    chunks = [range(start, start + 500) for start in range(0, 3000, 500)]
    for chunk in chunks:
        client.exchange(*(wire.parse(f"select {n} as c{n}", f"s{n}") for n in chunk),
                        wire.SYNC).checked()
    for chunk in chunks:
        reply = client.exchange(*(wire.prepared(f"s{n}") for n in chunk), wire.SYNC)
        assert reply.checked().column == [str(n) for n in chunk]
    other = one_backend.connect()
    assert other.number("select count(*) from pg_prepared_statements") < 3000


SETTERS = {
    "set": "set {name} = '{value}'",
    "set_config": "select set_config('{name}', '{value}', false)",
    "function": "select set_{kind}('{value}')",
    "trigger": "insert into {kind} values ('{value}')",
    "do": "do $$ begin set {name} = '{value}'; end $$",
    "transaction": "begin; set {name} = '{value}'; commit",
}
SETTINGS = [("reported", "timezone", "Asia/Tokyo"), ("silent", "work_mem", "77MB"),
            ("custom", "app.tenant", "acme")]


@pytest.mark.parametrize("setter", SETTERS)
def test_a_setting_follows_its_client_and_reaches_no_other(pgfan, db, direct, setter):
    for kind, name, value in SETTINGS:
        db.setup(f"""
            create function set_{kind}(value text) returns text language sql
              as $$ select set_config('{name}', value, false) $$;
            create table {kind} (value text);
            create function on_{kind}() returns trigger language plpgsql
              as $$ begin perform set_{kind}(new.value); return new; end $$;
            create trigger t before insert on {kind} for each row execute function on_{kind}()""")
    for kind, name, value in SETTINGS:
        read = f"select nullif(current_setting('{name}', true), '')"
        client = pgfan.connect()
        client.run(SETTERS[setter].format(kind=kind, name=name, value=value))
        others = occupy_idle_backends(pgfan, client)
        assert {other.value(read) for other in others} == {direct.value(read)}
        assert client.value(read) == value
        for each in (client, *others):
            each.close()


@pytest.mark.parametrize("sql", [
    "select set_config('app.' || 'tenant', 'acme', false)",
    "do $$ begin execute 'set app.ten' || 'ant = acme'; end $$"])
def test_a_setting_with_a_computed_name_reaches_no_other_client(pgfan, sql):
    read = "select nullif(current_setting('app.tenant', true), '')"
    client = pgfan.connect()
    client.run(sql)
    others = [*occupy_idle_backends(pgfan, client), pgfan.connect()]
    assert {other.value(read) for other in others} == {None}


def test_a_setting_named_by_a_parameter_follows_its_client(pgfan):
    client = pgfan.connect()
    client.exchange(wire.statement("select set_config($1, $2, false)", ["app.tenant", "acme"]),
                    wire.SYNC).checked()
    others = occupy_idle_backends(pgfan, client)
    assert client.value("show app.tenant") == "acme"
    assert not any(other.value("select current_setting('app.tenant', true)") for other in others)


def test_a_role_follows_its_client(one_backend, db):
    role = f"guest_{db.name}"
    db.admin.run(f"create role {role} role app")
    client, other = one_backend.connect(), one_backend.connect()
    client.run(f"set role {role}")
    assert [c.value("select current_user") for c in (other, client, other)] == ["app", role, "app"]


def test_values_with_quotes_and_lists_follow_unchanged(pgfan, judge):
    judge(moving(
        pgfan, r"""set app.note = 'it''s \ "é"; --'; set search_path = "My Schema", '', public""",
        "set client_encoding = latin1", "show app.note; show search_path",
        "reset all", "show search_path; show application_name"), {"application_name": "it's"})


def test_another_clients_sequence_value_is_out_of_reach(one_backend, db):
    db.setup("create sequence tickets")
    with one_backend.connect() as first:
        first.run("select nextval('tickets')")
        assert one_backend.connect().query("select currval('tickets')").sqlstates == ["55000"]


PINS = {
    "temporary_object": ("create temp table t as select 1", "table t", "drop table t"),
    "listen": ("listen news", "select pg_listening_channels()", "unlisten *"),
    "advisory_lock": ("select pg_advisory_lock(1)", "select 1 from pg_locks where locktype = "
                      "'advisory' and pid = pg_backend_pid()", "select pg_advisory_unlock(1)"),
    "held_cursor": ("declare c cursor with hold for select 1", "fetch c", "close c"),
    "sql_prepare": ("prepare p as select 1", "execute p", "deallocate p"),
}


@pytest.mark.parametrize("reason", PINS)
@pytest.mark.parametrize("how", ["directly", "in dynamic SQL"])
def test_state_that_cannot_follow_pins_until_it_is_gone(pgfan, reason, how):
    create, use, remove = PINS[reason]
    client = pgfan.connect()
    client.run(create if how == "directly" else f"do $$ begin execute '{create}'; end $$")
    pgfan.await_metric("pgfan_pinned_clients", 1, reason=reason)
    occupy_idle_backends(pgfan, client)
    assert len(client.rows(use)) == 1
    client.run(remove)
    pgfan.await_metric("pgfan_pinned_clients", 0)
    home = pid(client)
    assert home in map(pid, occupy_idle_backends(pgfan, client))


def test_a_lock_taken_by_a_failing_statement_pins(pgfan):
    client = pgfan.connect()
    failing = "select pg_advisory_lock(1), 1 / (g - 1) from generate_series(1, 1) g"
    assert client.query(failing).sqlstates == ["22012"]
    occupy_idle_backends(pgfan, client)
    assert client.value("select pg_advisory_unlock(1)") == "t"


def test_state_that_ends_with_its_transaction_does_not_pin(one_backend):
    one_backend.connect().run("create temp table t () on commit drop; "
                              "select pg_advisory_xact_lock(1); declare c cursor for select 1")
    assert one_backend.connect().value("select 1") == "1"


def test_a_pinned_client_is_told_when_its_backend_dies(pgfan, db):
    client = pgfan.connect()
    client.run("select pg_advisory_lock(1)")
    db.terminate(int(pid(client)))
    assert client.until_closed().sqlstates == ["57P01"]


def test_an_idle_client_outlives_every_backend(pgfan, db):
    client = pgfan.connect()
    client.run("set work_mem = '77MB'")
    wait_until(lambda: not pgfan.metric("pgfan_backends", state="home"))
    db.terminate(*db.backends())
    pgfan.await_metric("pgfan_backends", 0)
    assert client.value("show work_mem") == "77MB"
