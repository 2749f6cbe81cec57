"""What the generated sessions say, by family.

In a template, {n} is a small number, {k} a key that may be new, {t} a tenant, and each @ a small
number that is sent as a parameter where the form allows. Every result is ordered. A row that
starts with "now:" or "pid:" is compared by which other such rows it equals.
"""

TENANT = "nullif(current_setting('app.tenant', true), '')"

READS = {
    "plain": [
        "select {n}",
        "select * from items where id = @",
        "select id, price from items where owner = @ order by id",
        "select * from owners order by id",
        "select * from items where false",
        "select from owners where id < @",
        "select o.name, sum(i.price) from owners o join items i on i.owner = o.id "
        "group by 1 order by 1",
        "with dear as (select * from items where price > @) select count(*) from dear",
        "with recursive r(n) as (values (1) union all select n + 1 from r where n < @) table r",
        "select id, rank() over (partition by owner order by price, id) from items order by id",
        "select data -> 'n', tags, '{{\"n\": {n}}}' = data from public.items order by id limit @",
        "select kind, count(*) from events where day >= '2024-01-01' group by 1 order by 1",
        "select count(*) from events_2023",
        "select count(*) from events_2024",
        "select * from journal order by n",
        "values (@::int, 'a;b'), (@, $x$;'$x$) -- ; select 1\n",
        "/* é; /* nested */ */ SELECT 'ü' AS \"Na;me\", null::text, @::positive",
        "select * from totals order by owner",
        "select doubled(@), price_of({n}), owner_name({n})",
    ],
    "slow": ["select {n} from pg_sleep(0.001)"],
    "large": ["select g, repeat('x', 900) from generate_series(1, {n}0) g",
              "select repeat('ab', {n}0000)"],
    "styled": [
        "select seen, seen - '2024-01-01 00:00Z', weight, '\\x00ff'::bytea from public.items "
        "order by id limit 2",
        "select born, born::text from owners where id = @",
        "select current_setting('timezone'), current_setting('search_path'), current_user",
        "select current_schema, session_user, 'items'::regclass::text",
        "select 'a\\tb'",
    ],
    "tenant": ["select * from documents order by id", f"select {TENANT}", "select tenant()"],
    "clock": [
        "select 'now:' || extract(epoch from now()), now(), current_timestamp(3), localtime",
        "select 'now:' || extract(epoch from transaction_timestamp()), current_date, @::int",
        "select now() = current_timestamp, localtimestamp = now()::timestamp, "
        "current_date = now()::date, count(*) from public.items where seen < now()",
    ],
    "hidden_clock": ["select * from clock", "select clock_mark()"],
    "notice": ["select noisy(id) from owners where id <= @ order by id"],
    "changing": ["select * from scratch order by 1", "select shifty()"],
}

# Keeps home busy, so that the reads behind it go to helpers.
NAP = "select nap({n})"

# Their meaning is fixed when they are planned, and when a named statement is planned again is the
# server's choice. So they are never given a name.
UNNAMED_READS = {
    "date_literal": ["select '01/02/2024'::date - date '2024-01-01', '2024-06-01'::timestamptz"],
    "null_equality": ["select null = null"],
    "now_literal": ["select 'now:' || extract(epoch from 'now'::timestamptz)"],
}

ERRORS = {
    "read_error": [
        "select nothing from items",
        "select 'é', * from nowhere",
        "select now(), nothing",
        "select 1 / 0",
        "select 'x{n}'::int",
        "select 10 / (g - @) from generate_series(1, 9) g",
        "select picky(g) from generate_series(@::int, 9) g",
        "select repeat('x', 999), 1 / (g - 90) from generate_series(1, 99) g",
        "select (g - 5)::positive from generate_series(9, 1, -1) g",
        "select (select id from owners)",
    ],
    "syntax_error": ["selec 1", "select 1 +", "select from from"],
    "unbound": ["select $1::int + $2::int"],
}

WRITES = {
    "write": [
        "insert into journal (note) values ('n' || @::int)",
        "insert into journal (note) values ('r') returning n",
        "insert into items (id, owner, price) values ({k}, 1, @) "
        "on conflict (id) do update set price = excluded.price",
        "update items set price = price + 1 where id = @ returning price",
        "update owners set name = name || '+' where id = @",
        "delete from items where id = {k}",
        "insert into documents values ({k} + 20, '{t}', 'new')",
        "insert into events values ('2024-05-05', @)",
    ],
    "write_error": [
        "insert into items (id, owner) values ({k} + 50, 99)",
        "insert into items (id, price) values (@, 1)",
        "update items set price = -1 where id = @",
    ],
}

BARRIERS = {
    "hidden_write": [
        "select log_note('f')",
        "select * from logging",
        "with gone as (delete from items where id = {k} returning id) select * from gone",
        "select id from items where id = @ for update",
        "select nextval('tickets'), currval('tickets')",
        "select last_value from tickets",
    ],
    "set": [
        "set timezone = 'Asia/Tokyo'", "set time zone 'America/Lima'", "reset timezone",
        "set datestyle = 'German, DMY'", "set datestyle = 'SQL, MDY'",
        "set intervalstyle = iso_8601", "set extra_float_digits = -{n}",
        "set bytea_output = escape", "set transform_null_equals = on",
        "set search_path = other, public", "reset search_path", "set application_name = 'a{n}'",
        "set client_min_messages = warning", "set statement_timeout = '{n}min'", "reset all",
        "set app.tenant = '{t}'", "set app.tenant = '{t}'", "reset app.tenant",
        "set work_mem = '{n}MB'", "set timezone = 'Nowhere'",
    ],
    "lexing": ["set standard_conforming_strings = off", "reset standard_conforming_strings",
               "set client_encoding = latin1", "reset client_encoding"],
    "set_local": ["set local app.tenant = '{t}'", "set local timezone = 'Europe/Oslo'",
                  "set local search_path = other, public", "set local role reader"],
    "hidden_set": [
        "select set_config('app.tenant', '{t}', false)",
        "select set_config('app.tenant', 't' || @::int % 3, true)",
        "select set_config('timezone', 'Asia/Kabul', false)",
        "select become('{t}', false)", "select become('{t}', true)", "select '{t}' ### false",
        "select '{t}'::tenant_name",
        "select dynamic('select set_config(''app.tenant'', ''{t}'', false)')",
        "do $$ begin set app.tenant = '{t}'; end $$",
    ],
    "role": ["set role reader", "reset role", "reset role", "set role none"],
    "defaults": ["set default_transaction_isolation = 'repeatable read'",
                 "set session characteristics as transaction isolation level serializable",
                 "set default_transaction_read_only = on", "reset default_transaction_read_only",
                 "set synchronous_commit = local"],
    "show": ["show timezone", "show work_mem", "show synchronous_commit",
             "show transaction_isolation", "select current_setting('transaction_read_only')",
             "select current_setting('work_mem'), current_setting('application_name')",
             "select current_setting('lock_timeout'), current_setting('statement_timeout')"],
    "pid": ["select 'pid:' || pg_backend_pid()"],
    "locks": ["select distinct relation::regclass::text, mode from pg_locks where pid = "
              "pg_backend_pid() and mode <> 'SIReadLock' and relation in "
              "('public.items'::regclass, 'public.documents'::regclass) order by 1, 2"],
    "savepoint": ["savepoint a", "savepoint a", "rollback to a", "release a"],
    "set_transaction": ["set transaction isolation level repeatable read",
                        "set transaction read only", "set constraints all immediate"],
    "ddl": [
        "alter table scratch add column c{n} int default {n}",
        "alter table scratch alter column value type float8",
        "drop table if exists scratch",
        "create table if not exists scratch as select 'again' as id",
        "create or replace function public.shifty() returns text language sql stable "
        "as 'select set_config(''app.tenant'', ''{t}'', false)'",
        "create policy everyone on documents using (id > 7)",
        "truncate journal",
    ],
    "shadow": [
        "create table other.owners as select 1 as id, 'shadow' as name",
        "create function other.doubled(int) returns int language sql "
        "as 'select public.log_note(''overload'')'",
    ],
    "utility": ["lock table items in share mode", "vacuum journal", "discard plans",
                "do $$ begin perform log_note('do'); commit; end $$",
                "explain (costs off) select {n}"],
    "discard": ["discard all"],
    "temp": ["create temp table items as select {n} as id, 0.5 as price, 1 as owner",
             "create temp table scratch on commit drop as select {n} as id",
             "discard temp"],
    "sql_prepare": ["prepare p as select count(*) + {n} from items", "execute p", "execute p",
                    "deallocate p"],
    "deallocate": ["deallocate s1", "deallocate s2", "deallocate all"],
    "cursor": ["declare c cursor for select id from items order by id",
               "declare c cursor with hold for select id from items order by id",
               "fetch 2 from c", "fetch 2 from c", "close all"],
    "advisory": ["select pg_advisory_lock({n})", "select pg_advisory_unlock({n})",
                 "select pg_advisory_xact_lock({n})", "select pg_advisory_unlock_all()"],
    "listen": ["listen news", "notify news, '{t}'", "select pg_notify('news', 'f')", "unlisten *"],
    "copy_out": ["copy (select id, name from owners order by id) to stdout"],
    "empty": ["", " -- nothing\n"],
}

# A pool in transaction mode cannot keep these as one connection would.
SESSION_MODE_BARRIERS = {
    "sequence_state": ["select currval('tickets')", "select lastval()"],
    "statement_list": ["select name, statement from pg_prepared_statements order by 1"],
}

BEGINS = ["begin", "begin", "begin", "start transaction read only",
          "begin isolation level repeatable read", "begin isolation level repeatable read",
          "begin isolation level serializable"]
ENDS = ["commit", "commit", "commit", "rollback", "rollback", "end", "commit and chain"]

# What an ORM sends for one page, a statement at a time.
PAGE = [
    "select * from owners where id = @ and (select nap(12))",
    "select id, price from items where owner = @ and (select nap(3)) order by 1",
    "select (select count(*) from journal), (select count(*) from documents), @::int, nap(3)",
]

FINAL_STATE = [
    *BARRIERS["locks"],
    "rollback",
    *BARRIERS["pid"],
    "select name, setting from pg_settings where context = 'user' and name !~ '[.]' order by 1",
    f"select current_user, {TENANT}",
    "select objid from pg_locks where locktype = 'advisory' and pid = pg_backend_pid() order by 1",
    "select name from pg_cursors where is_holdable order by 1",
    "select pg_listening_channels()",
    "select relname from pg_class where relnamespace = pg_my_temp_schema() order by 1",
    "reset role",
    *(f"select t::text from public.{table} t order by 1"
      for table in ("owners", "items", "journal", "events", "documents", "scratch")),
    "select t::text from other.items t order by 1",
    "select last_value, is_called from public.tickets",
]
