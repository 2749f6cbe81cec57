"""Ways in which a verdict on a statement can be wrong, or go stale."""

import pytest

from harness import wire
from harness.waves import SLOW, as_barrier, on_helper

SCHEMA = """
create schema first;
create table t_2023 as select 1 as n;
create function locker(n int) returns int language plpgsql stable
  as $$ begin perform pg_advisory_xact_lock(n); return n; end $$;
create view t_2024 as select locker(1) as n;
create view plain as select 1 as n;
create function f(n numeric) returns int language sql stable as 'select 1';
create function outer_f() returns int language plpgsql stable as 'begin return f(1); end';
create domain d as int;
create table parent (n int);
"""


@pytest.fixture
def client(db, pgfan):
    db.setup(SCHEMA)
    return pgfan.connect(options="-c search_path=first,public")


def test_effects_of_stable_functions_happen_once_and_on_home(judge, form):
    judge.setup("""
        create function sneaky(n int) returns int language plpgsql stable as $$
        begin
          perform pg_advisory_lock(n), set_config('app.n', n::text, false), pg_notify('news', 'x');
          return n;
        end $$""")

    def play(client):
        client.run("listen news")
        client.batch(form, [SLOW, "select sneaky(5)", "select current_setting('app.n')"])
        client.run("select pg_advisory_unlock(5), pg_advisory_unlock(5)")

    reply = judge(play)
    assert (reply.rows[-2:], reply.kinds.count("A")) == ([("5",), ("t", "f")], 1)


CHANGES = {
    "shadow": ("table t_2023", "create view first.t_2023 as select locker(1)"),
    "overload": ("select f(1)", "create function f(n int) returns int stable return locker(n)"),
    "policy": ("table t_2023", "create policy p on t_2023 using (locker(n) = 1); alter table "
               "t_2023 enable row level security, force row level security"),
    "view": ("table plain", "create or replace view plain as select locker(1) as n"),
    "inner body": ("select outer_f()", "create or replace function f(n numeric) returns int "
                   "stable return locker(1)"),
    "volatility": ("select f(1)", "alter function f volatile"),
    "domain": ("select 1::d", "alter domain d add check (locker(value) = 1)"),
    "operator": ("select 1 + 1.5", "create function plus(a int, b numeric) returns int stable "
                 "return locker(a); create operator + (function = plus, leftarg = int, "
                 "rightarg = numeric)"),
    "rename": ("table t_2023", "drop table t_2023; alter view t_2024 rename to t_2023"),
    "child": ("table parent", "reset role; create extension file_fdw; create server s foreign data "
              "wrapper file_fdw; create foreign table child () inherits (parent) server s "
              "options (filename '/dev/null')"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_ddl_that_pgfan_never_saw(pgfan, client, db, gate, change):
    sql, ddl = CHANGES[change]
    on_helper(pgfan, client, gate, wire.statement(sql))
    db.setup(ddl)
    assert_ran_on_home(client, sql, takes_lock=change not in ("volatility", "child"))
    as_barrier(pgfan, client, gate, wire.statement(sql))


def assert_ran_on_home(client, sql, takes_lock):
    """However pgfan finds out that its verdict is stale, the effect must end up on home."""
    reply = client.batch("one_sync", [SLOW, sql, "select count(*) from pg_locks where pid = "
                                      "pg_backend_pid() and locktype = 'advisory' and classid = 0"])
    assert reply.checked().column[-1] == str(int(takes_lock))


def test_ddl_after_the_snapshot_of_a_repeatable_read_transaction(pgfan, client, db, gate):
    client.run("begin isolation level repeatable read")
    on_helper(pgfan, client, gate, wire.statement("select f(1)"))
    db.setup(CHANGES["overload"][1])
    db.setup(CHANGES["inner body"][1])
    assert_ran_on_home(client, "select f(1), count(*) from t_2023", takes_lock=True)
    assert_ran_on_home(client, "select f(1)", takes_lock=True)


def test_names_that_differ_only_in_digits(pgfan, client, gate):
    on_helper(pgfan, client, gate, wire.statement("select * from t_2023"))
    as_barrier(pgfan, client, gate, wire.statement("select * from t_2024"))


def test_constants_that_matter(pgfan, client, gate):
    client.run("set app.a = 'A'; set app.b = 'B'")
    for name in "ab":
        read = wire.statement(f"select current_setting('app.{name}')")
        assert on_helper(pgfan, client, gate, read).column == [name.upper()]


def test_a_subquery_without_an_alias_is_judged_by_the_server(judge, form):
    judge(lambda client: client.batch(form, [SLOW, "select * from (select 1), (values (2))"]))


def test_a_temporary_table_that_shadows_a_known_name(judge, form):
    judge.setup("create table t as select 'shared' as name; create function name_in_t() returns "
                "text stable language plpgsql as 'begin return (select name from t); end'")
    reads = [SLOW, "table t", "select name_in_t()", "select pg_relation_size('t') > 0"]

    def play(client):
        client.batch(form, reads)
        client.run("discard plans; create temp table t (name text)")
        client.batch(form, reads)

    assert judge(play).column == ["", "shared", "shared", "t", "", None, "f"]


def test_dynamic_sql_in_a_safe_function_sees_homes_tables_and_clock(db, start_pgfan):
    db.setup("""
        create table t as select 'shared' as name;
        create function name_in_t(out name text) language plpgsql
          as $$ begin execute 'select name from t' into name; end $$;
        create function began(out at timestamptz) language plpgsql
          as $$ begin execute 'select now()' into at; end $$""")
    client = start_pgfan(fanout={"safe_functions": ["name_in_t", "began"]}).connect()
    times = client.batch("one_sync", ["select now() from pg_sleep(0.1)", "select began()"]).column
    assert times[0] == times[1]
    client.run("create temp table t as select 'own' as name")
    assert client.batch("one_sync", [SLOW, "select name_in_t()"]).column[-1] == "own"


def test_the_same_text_under_another_quoting_rule(client):
    sql = r"select 'a\', locker(1) --'"
    client.run("set standard_conforming_strings = off; set escape_string_warning = off")
    assert_ran_on_home(client, sql, takes_lock=False)
    client.run("set standard_conforming_strings = on")
    assert_ran_on_home(client, sql, takes_lock=True)
    sql = r"select 'a\' -- ', locker(1)"
    assert_ran_on_home(client, sql, takes_lock=False)
    client.run("set standard_conforming_strings = off")
    assert_ran_on_home(client, sql, takes_lock=True)


def test_the_same_bytes_in_another_encoding(client):
    # In Shift JIS the backslash is the second half of a character.
    sql = b"select E'\x95\\', locker(1) --'"
    client.run("set client_encoding = latin1")
    assert_ran_on_home(client, sql, takes_lock=False)
    client.run("set client_encoding = sjis")
    assert_ran_on_home(client, sql, takes_lock=True)


QUERIES = [
    "do $$ begin commit; end $$",
    "lock table t; select 2",
    "declare c cursor for select 1; fetch c",
    "set local timezone = 'Asia/Tokyo'; select current_setting('timezone'); show timezone",
    "vacuum t",
    "insert into t values (1), (1)",
    "insert into t values (1), (1); select 2; select 3",
    "select $1",
    "select 'é'; select nothing",
    "show timezone; select 'é', nothing",
    "insert into t values (2); selec 3",
    "select statement_timestamp() = now(); select statement_timestamp() = now()",
    "select current_query()",
    "commit; select 2; rollback; savepoint s",
    "begin; select 2; select 3",
    "insert into t values (3); commit; select 1 / 0",
    "set transaction isolation level serializable",
    ";; -- nothing",
]


def test_a_query_is_not_a_pipeline(judge):
    judge.setup("create table t (n int unique deferrable initially deferred)")
    for rest in QUERIES:
        print(rest)
        judge(lambda client: (client.query(f"select pg_sleep(0.02); select 1; {rest}"),
                              client.query("table t")))


def test_a_named_statement_after_its_column_changed_type(judge):
    judge.setup("create table t as select 1::int4 as n")

    def play(client):
        run = wire.statement(SLOW) + wire.bind([], "s", result_formats=[1]) + wire.execute()
        client.exchange(wire.parse("select n from t", "s"), run, wire.SYNC)
        judge.database_of(client).setup("alter table t alter n type float4")
        client.exchange(run, wire.SYNC)

    assert judge(play).sqlstates == ["0A000"]


def test_a_named_statement_keeps_its_parameter_types(judge):
    judge.setup("create table t as select 1::int4 as n")

    def play(client):
        client.exchange(wire.parse("select count(*) from t where n = $1", "s"), wire.SYNC)
        judge.database_of(client).setup("alter table t alter n type float4")
        client.exchange(wire.statement(SLOW), wire.bind([b"\0\0\0\1"], "s", formats=[1]),
                        wire.execute(), wire.SYNC)

    assert judge(play).column == ["", "1"]


def test_a_named_statement_keeps_the_dates_of_its_parse(judge):
    def play(client):
        client.run("begin")
        client.exchange(wire.parse("select '01/02/2024'::date", "s"), wire.SYNC)
        client.run("set datestyle = 'ISO, DMY'")
        client.exchange(wire.statement(SLOW), wire.prepared("s"), wire.SYNC)

    assert judge(play).column == ["", "2024-01-02"]


def test_a_clock_out_of_reach_still_shows_the_transactions_time(pgfan, db):
    db.setup("create view clock as select now(); create function clock() returns timestamptz "
             "stable language plpgsql as 'begin return now(); end'")
    reply = pgfan.connect().exchange(
        wire.statement("select now() from pg_sleep(0.1)"), wire.statement("table clock"),
        wire.statement("select clock()"), wire.statement("select 'now'::timestamptz"),
        wire.statement("select $1::timestamptz", ["now"]), wire.SYNC)
    assert reply.column == reply.column[:1] * 5
