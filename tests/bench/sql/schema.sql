-- The tables of the benchmark, besides those that it shares with the driver tests.
create table balances (id int primary key, balance int not null);
insert into balances select n, n % 977 from generate_series(1, 100000) n;

-- Times lie half a day from any whole number of days ago, so that queries which call now() give the
-- same answers throughout a run.
create table readings as
select n as id, n % 100 as sensor, (n::bigint * 7919 % 1000)::int as level,
  now() - make_interval(days => n % 365, hours => 12) as taken_at
from generate_series(1, 300000) n;

create table journal (id bigint generated always as identity, account int, note text);
create table sink (id int, body text);
create table jobs_a as select 1 as id;
create table jobs_b as select 1 as id;
create table jobs_c as select 1 as id;

vacuum (freeze, analyze) balances, readings;
