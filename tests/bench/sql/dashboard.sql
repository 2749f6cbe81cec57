select count(*), sum(cents) from orders where placed_at > now() - interval '30 days';

select status, count(*) from orders group by status order by status;

select date_trunc('month', placed_at) as month, sum(cents) from orders
where placed_at > now() - interval '180 days' group by month order by month;

select c.name, sum(o.cents) as spent from orders o join customers c on c.id = o.customer_id
where o.placed_at > now() - interval '60 days' group by c.id order by spent desc, c.id limit 10;

select p.category, sum(o.cents) from orders o join products p on p.id = o.product_id
where o.placed_at > now() - interval '90 days' group by p.category order by p.category;

select c.country, count(*) from orders o join customers c on c.id = o.customer_id
where o.status = 'refunded' group by c.country order by c.country;

select count(distinct customer_id) from orders where placed_at > now() - interval '30 days';

select percentile_disc(array[0.5, 0.95]) within group (order by cents) from orders
where placed_at > now() - interval '60 days';

with days as (
  select placed_at::date as day, sum(cents) as cents from orders
  where placed_at > now() - interval '45 days' group by day)
select day, sum(cents) over (order by day rows 6 preceding) from days order by day;

select count(*) from customers c where c.joined_at > now() - interval '30 days'
and not exists (select from orders o where o.customer_id = c.id and o.status = 'refunded');

select id, cents, status from orders where customer_id = 4711 order by id desc limit 20;

select country, count(*) from customers group by country order by country;
