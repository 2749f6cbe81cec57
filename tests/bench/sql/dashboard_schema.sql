-- The psql variable `orders` is the size of the largest table. It holds two years, in time order.
create unlogged table customers as
select n as id, 'customer ' || n as name, (array['BR', 'DE', 'FR', 'IN', 'JP', 'US'])[n % 6 + 1] as country,
  now() - make_interval(days => n % 730, hours => 12) as joined_at
from generate_series(1, 50000) n;

create unlogged table products as
select n as id, 'product ' || n as name, 'category ' || n % 20 as category
from generate_series(1, 2000) n;

create unlogged table orders as
select n as id, abs(hashint4(n) % 50000) + 1 as customer_id,
  abs(hashint4(-n) % 2000) + 1 as product_id, abs(hashint4(n) % 19997) + 100 as cents,
  case when n % 41 = 0 then 'refunded' when n % 7 = 0 then 'open' else 'paid' end as status,
  now() - make_interval(days => ((:orders - n) * 730::bigint / :orders)::int, hours => 12) as placed_at
from generate_series(1, :orders) n;

alter table customers add primary key (id);
alter table products add primary key (id);
create index on orders (placed_at);
create index on orders (customer_id);
vacuum (freeze, analyze) customers, products, orders;
