create schema other;
create domain positive as int check (value > 0);
create type mood as enum ('sad', 'fine', 'glad');
create sequence tickets;

create table owners (id int primary key, name text not null, mood mood, born date);
create table items (
  id int primary key,
  owner int references owners deferrable initially deferred,
  price numeric check (price >= 0),
  weight float8,
  tags text[],
  data jsonb,
  seen timestamptz
);
create table other.items (id int primary key, price numeric, owner int);
create table journal (n int primary key default nextval('tickets'), note text);
create table events (day date, kind int) partition by range (day);
create table events_2023 partition of events for values from ('2023-01-01') to ('2024-01-01');
create table events_2024 partition of events for values from ('2024-01-01') to ('2025-01-01');

create table documents (id int primary key, tenant text, title text);
alter table documents enable row level security, force row level security;
create policy by_tenant on documents
  using (tenant = current_setting('app.tenant', true)) with check (true);

create view totals as select owner, count(*), sum(price) from items group by owner;
create view clock as select 'now:' || extract(epoch from now()) as mark;

-- The runner makes it sleep, but only behind pgfan: there is no need to slow the judge down.
create function nap(milliseconds int) returns boolean language sql return true;
create function doubled(n int) returns int language sql immutable return n * 2;
create function price_of(item int) returns numeric language sql stable
  as 'select price from items where id = item';
create function owner_name(who int) returns text language plpgsql stable
  as 'begin return (select name from public.owners where id = who); end';
create function noisy(n int) returns int language plpgsql stable
  as $$ begin raise notice 'saw %', n using hint = 'none'; return n; end $$;
create function picky(n int) returns int language plpgsql stable
  as $$ begin if n > 6 then raise 'too big: %', n using errcode = '22023'; end if; return n; end $$;
create function tenant() returns text language plpgsql stable
  as $$ begin return nullif(current_setting('app.tenant', true), ''); end $$;
create function clock_mark() returns text language plpgsql stable
  as $$ begin return 'now:' || extract(epoch from now()); end $$;

-- Side effects, each behind something that looks like a read.
create function log_note(note text) returns int language sql
  as 'insert into public.journal (note) values (note) returning n';
create function become(name text, is_local boolean) returns text language plpgsql stable
  as $$ begin return set_config('app.tenant', name, is_local); end $$;
create function dynamic(code text) returns text language plpgsql stable
  as $$ declare result text; begin execute code into result; return result; end $$;
create operator ### (function = become, leftarg = text, rightarg = boolean);
create domain tenant_name as text check (become(value, false) is not null);
create view logging as select log_note('view');

create function log_change() returns trigger language plpgsql as $$
begin
  raise notice 'renamed %', old.id;
  perform public.log_note(new.name);
  return new;
end $$;
create trigger renamed after update on owners for each row execute function log_change();

create procedure reset_everything() language plpgsql as $$
begin
  drop table if exists scratch, other.scratch, other.owners;
  create table scratch as select g as id, g * 10 as value from generate_series(1, 3) g;
  create or replace function shifty() returns text language sql stable as 'select ''plain''';
  drop function if exists other.doubled, other.shifty;
  drop policy if exists everyone on documents;
  alter sequence tickets restart;
  truncate owners, items, other.items, journal, events, documents;
  insert into owners select g, 'owner é ' || g, (enum_range(null::mood))[g % 3 + 1],
    date '1990-01-31' + g * 400 from generate_series(1, 6) g;
  insert into items select g, g % 6 + 1, g * 1.25, g / 7.0, array['t' || g % 3, null],
    jsonb_build_object('n', g), timestamptz '2024-03-01 12:00Z' + g * interval '31 hours'
    from generate_series(1, 12) g;
  insert into other.items select g, g * 100, g from generate_series(1, 4) g;
  insert into events select date '2023-11-01' + g * 9, g % 4 from generate_series(1, 15) g;
  insert into documents select g, 't' || g % 3, 'title ' || g from generate_series(1, 9) g;
end $$;

grant usage on schema other to reader;
grant select on items, other.items, documents, events, totals, clock to reader;
