#include "tests/unit/sql_database.h"

namespace pgfan::sql::test {
namespace {

using Names = std::vector<std::string>;

std::string effects_of(const Verdict& verdict) {
  const Effects& effects = verdict.effects;
  std::string words;
  const auto add = [&](bool present, const std::string& word) {
    if (present) words += (words.empty() ? "" : " ") + word;
  };
  add(effects.sets_session, "session");
  add(effects.sets_local, "local");
  add(effects.sets_unknown_name, "unknown");
  add(effects.changes_session_objects, "objects");
  add(effects.reads_sequence_state, "sequence");
  add(effects.reads_session, "reads");
  add(effects.reads_statement, "statement");
  add(effects.ddl, "ddl");
  add(effects.opaque, "opaque");
  for (const std::string& name : verdict.settings_written) add(true, name);
  return words;
}

constexpr const char* kSchema = R"sql(
create extension "uuid-ossp"; create extension pg_trgm;
create table accounts (id serial primary key, token uuid default uuid_generate_v4(),
  n int generated always as identity, touched timestamptz, check (id > 0));
create table items (account int references accounts on delete cascade, id int unique);
create table labels (item int references items (id) on delete set null);
create table audit (what text);
create function touch() returns trigger language plpgsql as
  $$ begin new.touched := now(); return new; end $$;
create trigger touch before update on accounts for each row execute function touch();
create function record() returns trigger language plpgsql as
  $$ begin insert into audit select id from added; perform pg_notify('a', tg_op); return null; end $$;
create trigger record after insert on accounts referencing new table as added execute function record();
create view active as select * from accounts;
create table ruled (id int);
create rule also as on insert to ruled do also (delete from labels; notify ruled);
create table log (id int) partition by list (id);
create table log_1 partition of log for values in (1);
create table log_2 partition of log for values in (2);
create function leak() returns trigger language plpgsql as
  $$ begin perform set_config('app.last', 'x', false); return new; end $$;
create trigger leak before insert on log_2 for each row execute function leak();
create table by_default (a text default set_config('app.default', '', false));
create domain marked as text default set_config('app.domain', '', false);
create table by_domain (a marked);
create table by_check (a text check (set_config('app.check', a, true) = a));
create function sneaky(int) returns int immutable return length(set_config('app.stored', '', false));
create table by_generated (a int, b int generated always as (sneaky(a)) stored);
create materialized view summary as select count(*) from accounts;
create procedure login(who text) language plpgsql as
  $$ begin set role none; execute format('set app.user = %L', who); commit; end $$;
create table guarded (id int); create view over_guarded as select * from guarded;
create view locking as select * from guarded for share;
alter table guarded enable row level security;
create policy changes on guarded for update using (set_config('app.policy', '', false) = '');
create function logged() returns void language plpgsql as
  $$ begin execute 'insert into audit values (Current_Query())'; end $$;
create function own_cursor() returns void language plpgsql as $$ declare c refcursor; r record;
  begin open c for select 1; fetch next from c into r; close c; end $$;
create function borrowed(b refcursor) returns void language plpgsql as
  $$ declare c refcursor; begin open c for select 1; move b; end $$;
create procedure tidy() language sql as 'delete from audit';
create function scratch() returns void language plpgsql as $$ begin create temp table s (); end $$;
)sql";

TEST_CASE("sql: effects on the session are told apart") {
  Database database(kSchema);
  const std::vector<std::tuple<std::string, Kind, std::string>> cases = {
      {"insert into accounts default values returning id", Kind::write, ""},
      {"update active set id = 1", Kind::write, ""},
      {"insert into ruled values (1)", Kind::write, ""},
      {"insert into log_1 values (1)", Kind::write, ""},
      {"delete from log", Kind::write, ""},
      {"call tidy()", Kind::write, ""},
      {"select nextval('accounts_id_seq'), random()", Kind::write, ""},
      {"select pg_advisory_xact_lock(1)", Kind::write, "reads"},
      {"select * from accounts for update", Kind::write, ""},
      {"select * from accounts a for update of a skip locked", Kind::write, ""},
      {"select * from guarded", Kind::read, ""},
      {"select * from over_guarded for update", Kind::write, "session app.policy"},
      {"select * from locking", Kind::write, "session app.policy"},
      {"refresh materialized view summary", Kind::write, "opaque"},
      {"vacuum (analyze) accounts", Kind::write, ""},
      {"create index on accounts (abs(id))", Kind::write, "ddl opaque"},
      {"copy accounts from stdin (format csv)", Kind::other, ""},
      {"truncate audit", Kind::other, ""},
      {"do $$ begin delete from audit; end $$", Kind::other, ""},
      {"insert into log values (2)", Kind::write, "session app.last"},
      {"update log set id = 2", Kind::write, "session app.last"},
      {"insert into by_default default values", Kind::write, "session app.default"},
      {"insert into by_domain default values", Kind::write, "session app.domain"},
      {"update by_check set a = ''", Kind::write, "local app.check"},
      {"insert into by_generated values (1)", Kind::write, "session app.stored"},
      {"call login('a')", Kind::write, "session opaque app.user"},
      {"do $$ begin set app.x = 1; end $$", Kind::other, "session app.x"},
      {"do language plperl $$ spi_exec_query(q{SET app.y = 1}) $$", Kind::other, "opaque app.y"},
      {"do 'begin do $$ begin set app.z = 1; end $$; end'", Kind::other, "opaque app.z"},
      {"select query_to_xml('select set_config(''app.q'', '''', false)', true, true, '')",
       Kind::write, "opaque app.q"},
      {"select set_config('App.A', $1, true)", Kind::write, "local app.a"},
      {"select set_config($1, $2, true)", Kind::write, "local"},
      {"select set_config($1, $2, $3)", Kind::write, "session local unknown"},
      {"select pg_try_advisory_lock(1)", Kind::write, "objects"},
      {"select currval('accounts_id_seq')", Kind::write, "sequence"},
      {"insert into audit values (current_query())", Kind::write, "statement"},
      {"select logged()", Kind::write, "statement opaque"},
      {"insert into audit values (pg_backend_pid())", Kind::write, "reads"},
      {"select own_cursor()", Kind::write, ""},
      {"select borrowed('held')", Kind::write, "reads"},
      {"select scratch()", Kind::write, "objects ddl opaque"},
      {"prepare p (int) as insert into log values ($1)", Kind::other, "session objects app.last"},
      {"explain analyze insert into log values (2)", Kind::other, "session app.last"},
      {"insert into missing values (1)", Kind::other, "opaque"},
  };
  for (const auto& [text, kind, effects] : cases) {
    CAPTURE(text);
    const Verdict verdict = database.verdict(text);
    CHECK(verdict.kind == kind);
    CHECK(effects_of(verdict) == effects);
    CHECK(database.holds(verdict.stamp));
  }
  CHECK(database.verdict("select set_limit(0.5)").settings_written.size() == 3);

  const std::vector<std::pair<std::string, std::string>> without_catalog = {
      {"begin isolation level serializable", ""},
      {"commit", ""},
      {"rollback to savepoint a", ""},
      {"show all", ""},
      {"notify a, 'b'", ""},
      {"lock accounts", ""},
      {"set app.a to b", "session app.a"},
      {"set role r", "session"},
      {"set time zone 'UTC'", "session"},
      {"reset all", "session"},
      {"set local work_mem = 1", "local"},
      {"set transaction read only", "local"},
      {"set session characteristics as transaction read only", "session"},
      {"discard all", "session objects"},
      {"listen a", "objects"},
      {"declare c cursor for select 1", ""},
      {"declare c cursor with hold for select 1", "objects"},
      {"deallocate a", "objects"},
      {"create temp table a (b int)", "objects ddl opaque"},
      {"load 'a'", "objects ddl opaque"},
  };
  for (auto [text, effects] : without_catalog) {
    CAPTURE(text);
    const Verdict verdict = database.verdict(text);
    CHECK(verdict.kind == Kind::other);
    CHECK(effects_of(verdict) == effects);
    CHECK(database.queries() == 0);
    CHECK(verdict.stamp.empty());
  }

  const std::vector<std::pair<std::string, Names>> written = {
      {"insert into accounts select from labels", {"accounts", "audit"}},
      {"update active set id = 1", {"accounts", "active"}},
      {"delete from accounts", {"accounts", "items", "labels"}},
      {"truncate accounts cascade", {"accounts", "items", "labels"}},
      {"insert into ruled values (1)", {"labels", "ruled"}},
      {"delete from log", {"log", "log_1", "log_2"}},
      {"delete from log_1", {"log", "log_1"}},
      {"refresh materialized view summary", {"summary"}},
      {"call tidy()", {"audit"}},
      {"copy accounts to stdout", {}},
      {"select * from active for update", {}},
  };
  for (const auto& [text, tables] : written) {
    CAPTURE(text);
    CHECK(database.verdict(text).tables_written == tables);
  }
}

TEST_CASE("sql: a stamp fails exactly when the verdict may have changed") {
  Database database(R"sql(
    create schema other;
    create table t (id int); create table plain (note text);
    create table parted (id int, note text) partition by list (id);
    create table base (id int); create table heir () inherits (base);
    create table "é" (id int);
    create view v as select * from t;
    create function f(int) returns int stable return 1;
    create function g() returns int stable language sql as 'select f(1)';
    create function tg() returns trigger language plpgsql as 'begin return new; end';
    create function to_int(point) returns int stable return 1;
    create domain d as int;
    create foreign data wrapper nothing; create server nowhere foreign data wrapper nothing;
  )sql");
  const std::vector<std::pair<std::string, std::string>> changes = {
      {"select * from later", "create table later ()"},
      {"select * from later", "alter table later rename to gone"},
      {"select * from t", "create view other.t as select 1"},
      {"select * from \"é\"", "create view other.\"é\" as select 1"},
      {"select * from v", "create or replace view v as select * from t where id > 0"},
      {"select * from v", "alter table t enable row level security"},
      {"select * from v", "create policy p on t using (true)"},
      {"select * from v", "alter policy p on t using (false)"},
      {"select g()", "alter function f volatile"},
      {"select g()", "create or replace function f(int) returns int stable return 2"},
      {"select f(1)", "create function other.f(text) returns int return 1"},
      {"select lower('a')", "create function lower(int) returns int return 1"},
      {"select t.extra from t", "create function extra(t) returns int return 1"},
      {"select * from parted", "alter table parted alter note type d using 1"},
      {"select - 'a'", "create operator - (rightarg = point, function = to_int)"},
      {"select * from t", "create cast (point as int) with function to_int as implicit"},
      {"select * from plain", "alter table plain alter note type varchar"},
      {"select 1::d", "alter domain d add check (value > 0)"},
      {"select 1::date", "create domain other.date as int"},
      {"select * from parted", "create table part partition of parted for values in (1)"},
      {"select * from parted",
       "create foreign table far partition of parted default server nowhere"},
      {"select * from base", "create table grandchild () inherits (heir)"},
      {"delete from t", "create trigger a before delete on t execute function tg()"},
      {"delete from t", "create trigger b before delete on t execute function tg()"},
      {"delete from parted", "create trigger a before delete on part execute function tg()"},
      {"delete from t", "create rule r as on delete to t do also notify a"},
      {"insert into t values (1)", "alter table t alter id set default 1"},
      {"insert into t values (1)", "alter table t alter id set default 2"},
      {"insert into t values (1)", "alter table t add check (id > 0)"},
  };
  for (const auto& [text, change] : changes) {
    INFO(text, " after ", change);
    const Stamp stamp = database.verdict(text).stamp;
    CHECK(database.holds(stamp));
    database.owner().exec(change);
    CHECK_FALSE(database.holds(stamp));
    CHECK_THROWS(database.analyst().query(stamp_guard(stamp)));
  }

  const Stamp stamp =
      database.verdict("with w as (insert into t values (f(1))) select 1::d from v, \"é\"").stamp;
  for (const std::string harmless :
       {"insert into t values (1)", "analyze t", "vacuum freeze", "create table unrelated ()",
        "create temp table t (); create temp table d ()",
        "create function pg_temp.f() returns int return 1"}) {
    CAPTURE(harmless);
    database.owner().exec(harmless);
    CHECK(database.holds(stamp));
  }
  CHECK(database.owner().value(stamp_query(stamp)) == "t");

  // Nothing on the client's path stands in for a name in the check.
  database.owner().exec(R"sql(
    create function never(name, name) returns bool return 1 / 0 = 1;
    create function never(oid, oid) returns bool return 1 / 0 = 1;
    create operator public.= (leftarg = name, rightarg = name, function = never);
    create operator public.= (leftarg = oid, rightarg = oid, function = never);
    create table public.pg_class (); create domain public.text as int; create domain public.oid as int;
  )sql");
  database.analyst().exec(
      "set client_encoding = latin2; set standard_conforming_strings = off; set array_nulls = off");
  CHECK(database.analyst().value(stamp_guard(stamp)) == "t");
  CHECK(database.verdict("select * from \"é\"").kind == Kind::read);

  // Planning it costs many times what running it does.
  const protocol::Command check = stamp_query(stamp);
  std::string execute = "execute stamp(";
  for (const std::string& parameter : check.parameters) execute += "$$" + parameter + "$$,";
  execute.back() = ')';
  database.owner().exec("prepare stamp as " + check.sql);
  for (int i = 0; i < 20; ++i) database.owner().exec(execute);
  CHECK(database.owner().value({"select generic_plans from pg_prepared_statements"}) == "15");
}

std::string described(const Result& result) {
  std::string text;
  for (int column = 0; column < PQnfields(result.get()); ++column) {
    text += std::string(PQfname(result.get(), column)) + ' ' +
            std::to_string(PQftype(result.get(), column)) + ' ' +
            std::to_string(PQfmod(result.get(), column));
    for (int row = 0; row < PQntuples(result.get()); ++row) {
      text += std::string(" ") + PQgetvalue(result.get(), row, column);
    }
    text += '\n';
  }
  return text;
}

TEST_CASE("sql: with_clock gives another transaction the same answer") {
  Database database(R"sql(
    create table events (at timestamptz primary key, "current_date" int);
    insert into events select now() - g * interval '1 hour', g from generate_series(1, 2000) g;
    analyze events;
  )sql");
  const Connection& home = database.owner();
  const Connection helper(database.name());
  const std::string settings =
      "set timezone = 'Asia/Kathmandu'; set datestyle = 'SQL, DMY'; set search_path = '';";
  helper.exec(settings);
  home.exec(settings + "commit; begin");
  const std::string epoch = home.value({"select extract(epoch from now())"});
  for (
      const std::string text : {
          "select now(), transaction_timestamp(), pg_catalog . \"now\"( /* */ ), NOW()x",
          "select current_timestamp, current_date, current_time, localtime, localtimestamp",
          "select current_timestamp(0), current_time(1), localtime (2), localtimestamp(7)",
          "select now()::date, (now()), (select current_date), cast(localtime as text)",
          "select 1+current_date",
          "select case when false then null else now() end, array[now()], now() at time zone 'UTC'",
          "select * from now(), current_date, localtime(3) as t, rows from (now(), current_time) r",
          "select now from (select now()) s order by now",
          "select at > now(), count(*) from public.events group by at > now() order by at > now()",
          "select distinct on (current_date) current_date from public.events order by current_date",
          "select e.current_date, 'now()' as current_time, localtime from public.events e limit 1",
          "values (1, now()), (2, now())",
      }) {
    CAPTURE(text);
    CHECK(database.verdict(text).clock == ClockUse::in_text);
    CHECK(described(helper.exec(with_clock(text, {}, epoch))) == described(home.exec(text)));
  }
  for (const std::string since : {"now() - interval '1 day'", "current_date"}) {
    const std::string text = "explain select * from public.events where at > " + since;
    CHECK(described(helper.exec(with_clock(text, {}, epoch))).find("Index Cond") !=
          std::string::npos);
  }
}

}  // namespace
}  // namespace pgfan::sql::test
