-- Three slow relations and a quick one. The psql variable `delay` is the seconds that a read takes.
create table accounts (id int primary key, name text not null);
insert into accounts select n, 'account ' || n from generate_series(1, 1000) n;

create table items (
  id serial primary key,
  account_id int not null references accounts,
  kind text not null,
  name text not null,
  amount numeric(8, 2) not null
);
insert into items (account_id, kind, name, amount)
select account, kind, format('%s %s of %s, größer', kind, n, account), account * 1.25 + n
from generate_series(1, 1000) account, unnest('{user,app,invoice}'::text[]) kind,
  generate_series(1, 3) n;
create index on items (account_id);

create view users as select id, account_id, name, amount from items
  where kind = 'user' and (select true from pg_sleep(:delay));
create view apps as select id, account_id, name, amount from items
  where kind = 'app' and (select true from pg_sleep(:delay));
create view invoices as select id, account_id, name, amount from items
  where kind = 'invoice' and (select true from pg_sleep(:delay));

analyze accounts, items;
