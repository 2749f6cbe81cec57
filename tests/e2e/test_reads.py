"""What real pages are made of fans out, and what could go wrong elsewhere stays on home."""

import struct

import pytest

from harness import wire
from harness.gate import gated
from harness.waves import SLOW, as_barrier, on_helper, one_at_a_time, overlapping

SCHEMA = """
create extension citext; create extension pg_trgm;
create table users as select g as id, 'user ' || g as name, jsonb_build_object('n', g) as data
  from generate_series(1, 5) g;
create view named as select id, upper(name) as name from users;
create materialized view frozen as table users;
create table events (day date, kind int) partition by range (day);
create table events_all partition of events default;
insert into events values ('2024-01-01', 1);
create function twice(n int) returns int language sql immutable return n * 2;
create function name_of(int) returns text language sql stable
  as 'select name from users where id = $1';
create function total() returns bigint language plpgsql stable as $$
declare result bigint := 0; each record;
begin
  for each in select id from users loop result := result + twice(each.id); end loop;
  return result;
end $$;

create table documents as select 't' || g as tenant from generate_series(1, 5) g;
alter table documents enable row level security, force row level security;
create policy by_tenant on documents using (tenant = current_setting('app.tenant'));
create function become(name text) returns void language plpgsql
  as $$ begin perform set_config('app.tenant', name, false); end $$;
"""

READS = [
    "select a.name, b.name from users a join users b on b.id = a.id + 1 order by 1",
    "with recursive r(n) as (select 1 union all select n + 1 from r where n < 3) table r",
    "select id, sum(id) over (order by id), lag(name) over (order by id) from users",
    "select * from named order by id",
    "select count(*) from frozen",
    "select * from events where day > '2023-01-01'",
    "select jsonb_agg(data order by id), json_build_object('a', max(data ->> 'n')) from users",
    "select twice(2), name_of(3)",
    "select total()",
    "select 'A'::citext = 'a', similarity('word', 'ward')",
    "select to_char(day, 'YYYY'), date_trunc('month', day), format('%s', kind) from events",
    "select count(*) from events where day < current_date and day < now() - interval '1 day'",
    "select gen_random_uuid() is null, pg_relation_size('users') > 0",
    "select relname from pg_class where relname = 'users'",
]

HIDING_PLACES = """
create sequence tickets;
create function locker(n int) returns int language plpgsql stable
  as $$ begin perform pg_advisory_xact_lock(n); return n; end $$;
create function setter() returns text language sql stable
  as $$ select set_config('app.flag', 'on', true) $$;
create function notifier() returns void language sql stable
  begin atomic select pg_notify('news', ''); end;
create function dynamic() returns int language plpgsql stable
  as $$ begin execute 'select 1'; return 1; end $$;
create function nested() returns int language sql immutable as 'select locker(1)';
create function defaulted(n int default locker(1)) returns int language sql immutable return n;
create function initialised() returns int language plpgsql stable
  as $$ declare n int := locker(1); begin return n; end $$;
create function unlabelled() returns int language sql as 'select 1';
create view hiding as select locker(1);
create table guarded as select 1 as id;
alter table guarded enable row level security, force row level security;
create policy guard on guarded using (locker(id) = 1);
create operator !!! (function = locker, rightarg = int);
create type wrapped as (n int);
create function wrap(n int) returns wrapped language sql stable
  as 'select row(locker(n))::wrapped';
create cast (int as wrapped) with function wrap as implicit;
create function unwrap(w wrapped) returns int language sql immutable as 'select w.n';
create domain checked as int check (locker(value) > 0);
create function step(a int, b int) returns int language sql stable as 'select locker(b)';
create aggregate folded(int) (sfunc = step, stype = int);
create function attribute(users) returns int language sql stable as 'select locker(1)';
reset role;
create extension file_fdw; create server files foreign data wrapper file_fdw;
create foreign table remote (n int) server files options (filename '/dev/null');
create table partly_remote (n int) partition by list (n);
create foreign table remote_part partition of partly_remote default server files
  options (filename '/dev/null');
grant select on remote, partly_remote to app;
"""

BARRIERS = [
    "select locker(1)", "select setter()", "select notifier()", "select dynamic()",
    "select nested()", "select defaulted()", "select initialised()", "select unlabelled()",
    "select * from hiding", "select * from guarded", "select !!! 1", "select 1::wrapped",
    "select unwrap(1)", "select 1::checked", "select folded(id) from users",
    "select u.attribute from users u",
    "select pg_backend_pid()", "select pg_current_xact_id()", "select * from pg_cursors",
    "select * from pg_prepared_statements", "select pg_my_temp_schema()",
    "select current_query()", "select statement_timestamp()", "select clock_timestamp()",
    "select random()", "select last_value from tickets", "select * from remote",
    "select * from partly_remote", "select current_setting('app.' || name, true) from users",
    "select * from users for share", "select query_to_xml('select 1', true, true, '')",
    "with gone as (delete from users where false returning id) select * from gone",
]


@pytest.fixture(autouse=True)
def schema(db):
    db.setup(SCHEMA)


@pytest.fixture
def client(pgfan):
    return pgfan.connect()


def test_these_reads_run_on_helpers(pgfan, client, direct, gate):
    for sql in READS:
        print(sql)
        expected = direct.exchange(wire.statement(sql), wire.SYNC)[:-1]
        assert on_helper(pgfan, client, gate, wire.statement(sql)) == expected


def test_these_statements_are_barriers(pgfan, client, db, gate):
    db.setup(HIDING_PLACES)
    for sql in BARRIERS:
        print(sql)
        as_barrier(pgfan, client, gate, wire.statement(sql))


def test_session_objects_are_barriers(pgfan, client, gate):
    client.run("prepare p as select 7; create temp table users as select 8 as id; "
               "create temp view mine as select 9; "
               "create function pg_temp.f() returns int immutable language sql return 10")
    for sql, value in [("execute p", "7"), ("select id from users", "8"), ("table mine", "9"),
                       ("select pg_temp.f()", "10")]:
        assert as_barrier(pgfan, client, gate, wire.statement(sql)).column == [value]


def test_now_is_one_value_for_a_transaction(client, gate):
    reads = [f"select now(), current_timestamp, current_date, localtimestamp(2) where gate({key})"
             for key in range(3)]
    for form in ("one_query", "one_sync"):
        reply = overlapping(client, gate, form, reads, [0, 1, 2])
        assert len(set(reply.rows)) == len(set(reply.of("T"))) == 1
    client.run("begin")
    [started] = client.rows(reads[0])
    for form in wire.FORMS:
        assert overlapping(client, gate, form, reads, [0, 1, 2]).rows == [started] * 3


def test_each_transaction_of_a_wave_has_its_own_now(client, gate):
    reads = [f"select now() where gate({key})" for key in range(3)]
    for form in ("many_syncs", "many_queries"):
        assert len(set(overlapping(client, gate, form, reads, [0, 1, 2]).column)) == 3


@pytest.mark.parametrize("setting", [
    "set app.tenant = 't2'", "begin; set local app.tenant = 't2'",
    "select set_config('app.tenant', 't2', false)",
    "begin; select set_config('app.tenant', 't2', true)", "select become('t2')"])
def test_row_security_sees_the_tenant_however_it_was_set(pgfan, client, gate, setting):
    read = wire.statement("select * from documents")
    client.run("set app.tenant = 't1'")
    assert on_helper(pgfan, client, gate, read).column == ["t1"]
    client.run(setting)
    assert on_helper(pgfan, client, gate, read).column == ["t2"]


def test_reads_after_a_set_in_the_same_batch(client, gate, form):
    reads = [f"select tenant, '2024-01-01 00:00Z'::timestamptz from documents where gate({key})"
             for key in range(2)]
    settings = ["set app.tenant = 't3'", "set timezone = 'Asia/Tokyo'"]
    reply = overlapping(client, gate, form, settings + reads, [0, 1])
    assert reply.rows == [("t3", "2024-01-01 09:00:00+09")] * 2


def test_reads_after_set_role(client, db, gate, form):
    role = f"guest_{db.name}"
    db.admin.run(f"create role {role} role app")
    reads = [f"select current_user where gate({key})" for key in range(2)]
    reply = overlapping(client, gate, form, [f"set role {role}", *reads, "table users"], [0, 1])
    assert (reply.column, reply.sqlstates) == ([role] * 2, ["42501"])


@pytest.mark.parametrize("form", ["many_syncs", "many_queries"])
def test_reads_on_either_side_of_a_committed_write_are_two_waves(client, gate, form):
    reads = [f"select count(*) from users where (select gate({key}))" for key in range(4)]
    readies = client.start(form, [*reads[:2], "delete from users where id = 1", *reads[2:]])
    gate.await_keys(0, 1)
    gate.open(0, 1)
    gate.await_keys(2, 3)
    gate.open()
    assert client.until_ready(readies).column == ["5", "5", "4", "4"]


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read"])
def test_reads_in_a_transaction_fan_out_until_its_first_write(client, gate, form, isolation):
    begin = f"begin isolation level {isolation}"
    assert overlapping(client, gate, form, [begin, *gated(3)], [0, 1, 2]).statuses[-1] == "T"
    overlapping(client, gate, form, gated(3), [0, 1, 2]).checked()
    client.run("delete from users")
    reads = [f"select count(*) from users where (select gate({key}))" for key in range(2)]
    assert one_at_a_time(client, gate, form, reads).column == ["0", "0"]
    client.run("rollback")
    assert overlapping(client, gate, form, reads, [0, 1]).column == ["5", "5"]


def test_a_serializable_transaction_stays_on_home(client, gate, form):
    begin = "begin isolation level serializable"
    assert one_at_a_time(client, gate, form, [begin, *gated(2)]).column == ["0", "1"]


def test_named_statements_with_binary_values(pgfan, client, direct, gate):
    prepare = wire.parse("select id, name, id / 3.0::float8 from users where id > $1", "s", [23])
    run = (wire.bind([struct.pack("!i", 3)], "s", formats=[1], result_formats=[1])
           + wire.describe_portal() + wire.execute())
    for each in (client, direct):
        each.exchange(prepare, wire.SYNC).checked()
    assert on_helper(pgfan, client, gate, run) == direct.exchange(run, wire.SYNC)[:-1]


def test_begin_as_a_prepared_statement(client, gate):
    client.exchange(wire.parse("begin", "b"), wire.parse("commit", "c"),
                    wire.parse("select $1::int where gate($1)", "s"), wire.SYNC).checked()
    client.send(wire.prepared("b"), *(wire.prepared("s", [key]) for key in range(3)),
                wire.prepared("c"), wire.SYNC)
    gate.await_keys(0, 1, 2)
    gate.open()
    assert client.until_ready().tags == ["BEGIN", *["SELECT 1"] * 3, "COMMIT"]


def test_a_row_limit_that_is_not_a_cursor(pgfan, client, direct, gate):
    read = wire.parse("select id from users order by id") + wire.bind() + wire.execute(limit=9)
    assert on_helper(pgfan, client, gate, read) == direct.exchange(read, wire.SYNC)[:-1]


def test_a_row_limit_that_is_a_cursor(client, direct):
    messages = (wire.statement("begin"), wire.statement(SLOW),
                wire.parse("select id from users order by id"), wire.bind(), wire.execute(limit=2),
                wire.SYNC, wire.execute(limit=2), wire.execute(), wire.SYNC)
    assert client.exchange(*messages, readies=2) == direct.exchange(*messages, readies=2)


def test_home_holds_the_locks_of_reads_that_helpers_ran(pgfan, client, db, gate):
    client.run("begin")
    on_helper(pgfan, client, gate, wire.statement("select * from named, events"))
    pgfan.await_metric("pgfan_backends", 0, state="helper")
    held = db.admin.run(
        f"select relation::regclass from pg_locks where pid = "
        f"{client.value('select pg_backend_pid()')} and locktype = 'relation'").column
    assert {"named", "users", "events", "events_all"} <= set(held)
