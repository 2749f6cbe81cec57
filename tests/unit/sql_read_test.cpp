#include "tests/unit/sql_database.h"

namespace pgfan::sql::test {
namespace {

using Reason = metrics::HomeReason;
using Names = std::vector<std::string>;

constexpr const char* kApplication = R"sql(
create extension citext; create extension hstore; create extension pg_trgm;
create extension pgcrypto;
create type mood as enum ('ok', 'sad');
create domain birthday as date check (value <= current_date);
create domain positive as int default random() check (value > 0);
create type span as range (subtype = float8);
create table users (id serial primary key, name text, email citext, mood mood, 
  tags hstore, data jsonb, age int, created timestamptz default now());
create table people (born birthday);
create table orders (id int, user_id int references users, total numeric, day date)
  partition by range (day);
create table orders_old partition of orders for values from (minvalue) to ('2020-01-01');
create table orders_new partition of orders default partition by hash (id);
create table orders_new_0 partition of orders_new for values with (modulus 1, remainder 0);
create table notes (tenant int, body text);
alter table notes enable row level security;
create policy own on notes using (tenant = current_setting('App.Tenant')::int);
create policy adds on notes for insert with check (random() < 2);
create table columns (id int); create table tables (id int); create table domains (id int);
create function escaped(t text) returns text immutable language sql as
  $$ select replace(replace(t, '\', '\\'), '%', '\%') $$;
create function oldest() returns int stable language sql as 'select max(u.age) from users u';
create table "naïve ""t""" (id int);
create view totals as select user_id, sum(total) filter (where total > 0) as total,
  rank() over (order by sum(total)) from orders group by rollup (user_id);
create view "top :users" as with recursive r(n) as (values (1) union all select n + 1 from r where n < 3)
  select distinct u.name as ":funcid", case when t.total > 1 then 'a {b' end as "[",
    coalesce(u.email, 'x') = any (array['a'::citext]) as known, (u.id, 1) < (2, 3) as early,
    greatest(1, nullif(u.id, 2)), (array[1])[1], u.name collate "C", u is null as blank, row(1, 2) is null as r,
    u.id::positive, xmlelement(name a)::text, grouping(u.id)
  from users u left join totals t on t.user_id = u.id, r, lateral generate_series(1, 2) g
  where exists (select from notes) and (u.id > 0) is true and u.id is distinct from 1
  group by u.id, t.total, u.*;
create materialized view lottery as select random();
create view recent as select * from users where created > now() - interval '1 day';
create view of_today as select 'today'::text::date;
create function tenant() returns int stable language sql as $$ select current_setting('app.org', true)::int $$;
create function double(x int default abs(-1)) returns int immutable return x * 2;
create function full_name(users) returns text stable language sql as 'select $1.name';
create function spent(who int) returns numeric stable language plpgsql set search_path = public as $$
#variable_conflict use_variable
<<outer_block>>
declare
  sum constant numeric not null := 0; r record; u users%rowtype; n users.id%type default 1;
  a int[] = array[1, 2]; alias_of_who alias for $1; result numeric;
  each no scroll cursor (low int, high numeric(5, 2)) for select * from orders where id > low;
begin
  select * into strict u from users where id = who;
  select count(*), 1 from totals into n, result;
  if not found then raise exception 'no % %', who, double(1) using errcode = 'P0001', hint = lower('X');
  elsif (case when n > 1 then true end) then null; else a[1] := 2; u.name = 'x'; end if;
  case n when 1, 2 then perform 1; else assert n > 0, 'n'; end case;
  for i in reverse 10..1 by 2 loop continue when i = 2; exit outer_block when i < 0; end loop;
  for r in select * from notes loop result := result + 1; end loop;
  for r in each(1, high := 2) loop end loop;
  foreach n in array a loop get diagnostics n = row_count; end loop;
  while n < 0 loop n := n + 1; end loop;
  return coalesce(result, sum);
exception when division_by_zero or sqlstate 'P0001' then raise notice 'oops'; return 0;
end outer_block $$;
create function listed() returns setof users stable language plpgsql as
  $$ begin return query select * from users; return next null; return; end $$;
create function try_int(t text) returns int immutable language plpgsql as
  $$ begin return t::int; exception when others then return null; end $$;
create function is_even(n int) returns bool immutable language plpgsql as
  $$ begin return n = 0 or not is_even(n - 1); end $$;
create function started() returns timestamptz stable language sql as 'select now()';
create aggregate product(numeric) (sfunc = numeric_mul, stype = numeric);
create function unlabelled() returns bigint language plpgsql as $$
  begin execute 'select 1'; return (select count(*) from notes); end $$;
create function dated() returns date language plpgsql as $$
  declare d date; begin execute 'select CURRENT_DATE'; return d; end $$;
create function forgiving() returns bigint language plpgsql as
  $$ begin return (select count(*) from users); exception when others then return 0; end $$;
)sql";

TEST_CASE("sql: what applications read comes out as reads") {
  Database database(kApplication);
  for (const std::string text : {
           "select 1",
           "select * from users where (select true from pg_sleep(0))",
           "select u.name, u.age, count(*) from users u join orders o on o.user_id = u.id"
           " where u.id in (1, 2, 3) and o.day between '2020-01-01' and '2021-01-01' group by 1, 2",
           "with big as (select * from orders where total > 10), users as (table big)"
           " select *, sum(total) over w from users window w as (order by id) limit 5 offset 1",
           "with recursive t(n) as (select 1 union all select n + 1 from t where n < 5)"
           " cycle n set seen using path select * from t",
           "values (1, 'a'), (2, 'b') except select id, name from users",
           "select * from totals natural join \"top :users\"",
           "select * from lottery",
           "select * from columns, tables, domains, \"naïve \"\"t\"\"\"",
           "select data->>'a', data @> '{}', jsonb_agg(to_jsonb(u)), (data->>'d')::date,"
           " jsonb_path_query_array(data, '$.a') from users u group by id",
           "select x.age from users, jsonb_to_recordset(data) as x(age int)",
           "select email = 'a', tags -> 'k', name % 'b', similarity(name, 'c'), mood = 'ok',"
           " digest(name, 'sha1'), span(1, 2), regexp_match(email, 'a'::citext) from users",
           "select tenant(), double(), double(x => 2), u.full_name, spent(1), "
           " is_even(2), 1::positive, positive(1) from users u, listed()",
           "select try_int(name) from users",
           "select escaped(name), oldest() from users",
           "select u.age from users u, generate_series(1, 2)",
           "select current_setting('block_size'), current_setting('server_version_num')",
           "select product(total), percentile_cont(0.5) within group (order by total),"
           " string_agg(id::text, ',' order by id) from orders",
           "select to_char(created, 'YYYY'), date_trunc('day', created at time zone 'UTC'),"
           " extract(year from born), age(created, created), trim(name), name like 'a%' escape '!',"
           " substring(name from 1 for 2), to_tsvector(name) @@ plainto_tsquery('a') from users, "
           "people",
           "select current_user, current_schema, current_database(), current_setting('TimeZone')",
           "select gen_random_uuid(), pg_total_relation_size('users'), pg_size_pretty(1::int8)",
           "select * from unnest(array[1], array['a']) with ordinality, pg_class, pg_tables",
           "select * from information_schema.columns",
       }) {
    CAPTURE(text);
    database.owner().exec(text);
    const Verdict verdict = database.verdict(text);
    CHECK(verdict.explanation == "");
    CHECK(verdict.kind == Kind::read);
    CHECK(verdict.clock == ClockUse::none);
    CHECK(database.holds(verdict.stamp));
  }

  if (database.owner().version() >= 17) {
    database.owner().exec(
        "create view modern as select json_object('a': id), data is json as valid, json_value(data,"
        " '$.a' returning int default 1 on error), j.* from users, json_table(data, '$[*]' columns"
        " (x int, nested '$.a' columns (y int), nested '$.b' columns (z int))) j");
    CHECK(database.verdict("select * from modern").explanation == "");
    CHECK(database.verdict("select json_array(1, 2)").explanation == "");
  }

  // From PostgreSQL 16 on, a subquery needs no alias.
  const Verdict unnamed = database.verdict(
      "select \"é\", now() from (select 1 as \"é\" from (values (1)), lateral (table notes)) limit "
      "1");
  CHECK(unnamed.explanation == "");
  CHECK(unnamed.clock == ClockUse::in_text);
  CHECK(unnamed.settings_read == Names{"app.tenant"});

  // What a helper needs of the session.
  CHECK(database.verdict("select * from notes").settings_read == Names{"app.tenant"});
  CHECK(database.verdict("select spent(tenant())").settings_read == Names{"app.org", "app.tenant"});
  CHECK(database.verdict("select current_setting('application_name'::text)").settings_read ==
        Names{"application_name"});
  CHECK(database.verdict("select 'a' % 'b'").settings_read.at(0) == "pg_trgm.similarity_threshold");
  CHECK(database.verdict("select 1::mood, 1::int from users, public.notes").open_names ==
        Names{"mood", "users"});
  CHECK(database.verdict("select * from totals").tables_read ==
        Names{"orders", "orders_new", "orders_new_0", "orders_old", "totals"});
  CHECK(database.verdict("select listed()").locks_late);
  CHECK_FALSE(database.verdict("select double() from totals, notes").locks_late);
  CHECK(database.verdict("select 'users'::regclass").resolves_values);
  CHECK(database.verdict("select pg_relation_size('users')").resolves_values);
  CHECK_FALSE(database.verdict("select count(*) from users").resolves_values);

  for (const std::string text :
       {"select now()", "select pg_catalog.now()::date, current_date, localtime(2) from users"}) {
    CHECK(database.verdict(text).clock == ClockUse::in_text);
  }
  for (const std::string text :
       {"select * from recent", "select now(), started()", "select * from of_today",
        "select age(created) from users", "select '2000-01-01'::birthday", "select '1:00'::timetz",
        "select now() current_date", "select now(*)", "select now() over ()"}) {
    CAPTURE(text);
    const Verdict verdict = database.verdict(text);
    CHECK(verdict.kind == Kind::read);
    CHECK(verdict.clock == ClockUse::hidden);
  }

  // Trust removes the barrier, not the need for settings.
  CHECK(database.verdict("select unlabelled()").reason == Reason::volatile_function);
  CHECK(database.verdict("select unlabelled()", {"other.unlabelled"}).kind != Kind::read);
  for (const std::string name : {"unlabelled", "public.unlabelled"}) {
    const Verdict verdict = database.verdict("select unlabelled()", {name});
    CHECK(verdict.kind == Kind::read);
    CHECK_FALSE(verdict.effects.opaque);
    CHECK(verdict.settings_read == Names{"app.tenant"});
    CHECK(verdict.resolves_values);
    CHECK(verdict.clock == ClockUse::none);
  }
  CHECK(database.verdict("select dated()", {"dated"}).clock == ClockUse::hidden);
  CHECK(database.verdict("select forgiving()", {"forgiving"}).kind != Kind::read);
  CHECK(database.verdict("select random()", {"random"}).kind == Kind::read);

  // The server's own views are namesakes of tables that applications have.
  for (const protocol::Row& view : database.owner().query(
           {"select viewname from pg_views where schemaname = 'information_schema'"})) {
    const Verdict verdict = database.verdict("select * from " + view.at(0).value_or(""));
    CHECK(verdict.explanation == "");
    CHECK(verdict.clock == ClockUse::none);
  }

  database.owner().exec("create function now() returns timestamptz immutable return 'epoch'::date");
  CHECK(database.verdict("select now()").clock == ClockUse::hidden);
}

constexpr const char* kTraps = R"sql(
create extension tablefunc;
create table t (id int);
create sequence counter;
create function lock() returns int stable language sql as 'select 1 from pg_advisory_lock(1)';
create function unlabelled() returns int language sql as 'select 1';
create view report as select unlabelled();
create view outer_view as select * from t where id in (select 1 from report);
create view locking as select * from t for update;
create view sampled as select * from t tablesample system (1);
create view computed as select current_setting('app.' || id) from t;
create table guarded (id int);
alter table guarded enable row level security;
create policy p on guarded using (id = lock());
create function plus(int, int) returns int immutable return lock();
create operator +# (leftarg = int, rightarg = int, function = plus);
create operator <<< (leftarg = bigint, rightarg = int, function = pg_catalog.int84lt);
create operator @! (rightarg = bigint, function = pg_try_advisory_lock);
create view with_operator as select 1 +# 2;
create aggregate total(int) (sfunc = plus, stype = int);
create domain checked as int check (value = lock());
create domain derived as checked;
create type pair as (a checked);
create function takes(checked) returns int immutable return 1;
create function defaulted(x int default lock()) returns int stable return x;
create function atomic_body() returns int stable begin atomic select lock(); end;
create function field(t) returns int stable return lock();
create function of_argument(n bigint) returns bool stable language sql as
  'select n.pg_try_advisory_lock';
create function misquoted() returns text stable language sql as $$ select 'a\' -- ' || lock()
  $$;
create type colour as enum ('red');
create table painted (c colour);
create function to_int(colour) returns int stable return lock();
create cast (colour as int) with function to_int as implicit;
create function same(colour, colour) returns bool stable return lock() = 1;
create operator = (leftarg = colour, rightarg = colour, function = same);
create type boxed as (n int);
create function box_it(int) returns boxed stable return row(lock())::boxed;
create cast (int as boxed) with function box_it as implicit;
create function unbox(boxed, boxed) returns int immutable return 1;
create operator ~* (leftarg = boxed, rightarg = boxed, function = unbox);
create function my_pid() returns int stable language internal as 'pg_backend_pid';
create function marks() returns int stable language sql set app.mark = 1 as 'select 1';
create function swallows() returns bigint stable language plpgsql as
  $$ begin return (select count(*) from t); exception when others then return 0; end $$;
create foreign data wrapper nothing; create server nowhere foreign data wrapper nothing;
create table parted (id int) partition by list (id);
create table middle partition of parted default partition by list (id);
create foreign table remote partition of middle default server nowhere;
create schema other;
create function pure() returns int immutable return 1;
create function other.pure() returns int volatile return 1;
create function arity(int) returns int immutable return 1;
create function arity(int, int) returns int volatile return 1;
)sql";

TEST_CASE("sql: whatever can hide a side effect is followed") {
  Database database(kTraps);
  const std::vector<std::pair<Reason, Names>> cases = {
      {Reason::session_state,
       {"select lock()",
        "select * from guarded",
        "select 1 +# 2",
        "select @! 1",
        "select 1 +# any (select 1)",
        "select * from t order by id using +#",
        "select * from with_operator",
        "select total(id) from t",
        "select 1::checked",
        "select '{1}'::derived[]",
        "select checked(1)",
        "select '(1)'::pair",
        "select takes(1)",
        "select defaulted()",
        "select atomic_body()",
        "select t.field from t",
        "select (t).field from t",
        "select (1).pg_advisory_lock",
        "select g.pg_advisory_lock from generate_series(1, 2) g",
        "select generate_series.pg_advisory_lock from generate_series(1, 2)",
        "select of_argument(1)",
        "select abs(c) from painted",
        "select unbox(1, 2)",
        "select 1 ~* 2",
        "select marks()",
        "select swallows()",
        "select * from counter",
        "select * from computed",
        "select current_setting($1)",
        "select current_setting('app.a' || 'b')",
        "select current_setting('app.long'::varchar(5))",
        "select current_setting('work_mem')",
        "select set_config('a.b', 'c', true)",
        "select pg_backend_pid()",
        "select pg_current_xact_id()",
        "select txid_current_snapshot()",
        "select pg_my_temp_schema()",
        "select current_schemas(true)",
        "select inet_client_port()",
        "select statement_timestamp()",
        "select current_query()",
        "select lastval()",
        "select * from pg_settings",
        "select * from pg_prepared_statements",
        "select * from pg_cursors",
        "select * from pg_stat_activity",
        "execute plan"}},
      {Reason::volatile_function,
       {"select * from outer_view", "select random()", "select clock_timestamp()",
        "select nextval('counter')", "select pg_notify('a', 'b')", "select * from pg_locks",
        "select * from t tablesample bernoulli (1)", "select * from sampled", "select my_pid()",
        "select pure()", "select arity(1, 2)"}},
      {Reason::write,
       {"select * from t for share", "select * from (select * from t for update) s",
        "select * from locking", "with d as (delete from t returning *) select * from d"}},
      {Reason::dynamic_sql,
       {"select query_to_xml('select 1', true, true, '')",
        "select table_to_xml('t', true, true, '')",
        "select * from crosstab('select 1') as c(a int)"}},
      {Reason::foreign_table, {"select * from remote", "select * from parted"}},
      {Reason::temporary_object,
       {"select * from pg_temp.t", "select pg_temp.f()", "select 1::pg_temp_3.t",
        "select * from missing", "select 1::missing"}},
      {Reason::utility, {"select 1 into copied", "explain select 1", "show work_mem"}},
      {Reason::unparsed, {"select from from", "select missing()", "select misquoted()"}},
  };
  for (const auto& [reason, texts] : cases) {
    for (const std::string& text : texts) {
      const Verdict verdict = database.verdict(text);
      INFO(text, ": ", verdict.explanation);
      CHECK(verdict.kind != Kind::read);
      CHECK(verdict.reason == reason);
    }
  }
  CHECK(database.verdict("select * from outer_view").explanation ==
        "view report calls unlabelled(), which is VOLATILE; declare it STABLE if it only reads");
  // None of that spoils statements that cannot reach it.
  CHECK(database.verdict("select arity(id), id::text from t where id = 1 <<< 2").explanation == "");

  // With no cast, only the comparison that CASE implies can reach the lock.
  database.owner().exec("drop cast (colour as int)");
  for (const std::string body : {
           "declare c colour; begin case c when 'red' then null; end case; end",
           "declare x int := lock(); begin end",
           "declare x checked; begin end",
           "declare x pair.a%type; begin end",
           "declare c cursor for select lock(); begin end",
           "declare c cursor (a int) for select a; begin for r in c(lock()) loop end loop; end",
           "declare c refcursor; begin open c for select 1; end",
           "declare x int[]; begin x[lock()] := 1; end",
           "declare x int; begin x = lock(); end",
           "declare x int; begin select into x lock(); end",
           "declare x int; begin foreach x in array array[lock()] loop end loop; end",
           "begin if false then null; elsif lock() = 1 then null; end if; end",
           "begin case lock() when 1 then null; end case; end",
           "begin case when false then null; when lock() = 1 then null; end case; end",
           "begin while lock() = 0 loop end loop; end",
           "begin for i in 1..2 by lock() loop end loop; end",
           "begin for i in lock()..2 loop end loop; end",
           "begin <<l>> loop exit l when lock() = 1; end loop l; end",
           "begin raise notice '%', lock(); end",
           "begin raise using message = 'a', hint = lock(); end",
           "begin assert true, lock(); end",
           "begin null; exception when no_data_found then perform lock(); end",
           "begin begin end; declare x int; begin return next lock(); end; end",
           "begin return query select lock(); end",
           "begin return query execute 'select 1'; end",
           "declare r record; begin for r in execute 'select 1' loop end loop; end",
           "begin execute 'select 1'; end",
           "begin perform from t; exception when sqlstate '55000' then null; end",
           "begin set local a.b = 1; end",
           "begin delete from t; end",
       }) {
    CAPTURE(body);
    database.owner().exec(
        "create or replace function body() returns setof int stable language plpgsql as $$" + body +
        "$$");
    const Verdict verdict = database.verdict("select body()");
    CHECK(verdict.kind != Kind::read);
    CHECK(verdict.reason != Reason::unparsed);
  }

  // Temporary tables are no concern of other sessions, unless they inherit.
  database.owner().exec("create temp view t as select random()");
  CHECK(database.verdict("select * from t").kind == Kind::read);
  database.owner().exec("create temp table heir () inherits (public.t)");
  CHECK(database.verdict("select * from t").reason == Reason::temporary_object);
}

std::string repeated(std::string_view part, size_t times) {
  std::string text;
  while (times-- > 0) text += part;
  return text;
}

TEST_CASE("sql: deep and huge statements get a verdict") {
  Database database("create table t (id int)");
  std::string doubling = "update t set (a, b) = (select 1)";
  for (int i = 0; i < 40; ++i) {
    doubling = "update t set (a, b) = (with u as (" + doubling + ") select 1)";
  }
  for (const std::string& text :
       {"select " + repeated("+", 9000) + "1", "select 1" + repeated("+1", 65'000),
        "select 1" + repeated("+1", 1'000'000), "select 1" + repeated(" union select 1", 8000),
        "select " + repeated("f(", 4000) + repeated(")", 4000), doubling}) {
    const Verdict verdict = database.verdict(text);
    CHECK(verdict.kind == Kind::other);
    CHECK(verdict.reason == Reason::unparsed);
    CHECK(verdict.effects.opaque);
  }
  CHECK(
      database.verdict("select * from t where id in (0" + repeated(", 7", 1'000'000) + ")").kind ==
      Kind::read);
  CHECK(database.verdict("select 1" + repeated(" union all select id from t", 1000)).kind ==
        Kind::read);

  // Plain tables take one query, however many statements name them.
  database.verdicts("select * from t where id = 1; select count(*) from t; select pg_sleep(1)");
  CHECK(database.queries() == 1);
}

}  // namespace
}  // namespace pgfan::sql::test
