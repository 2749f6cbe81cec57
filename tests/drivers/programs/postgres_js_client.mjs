import { createInterface } from "node:readline";
import postgres from "postgres";

// With more connections the pool itself would spread the reads outside a transaction.
const sql = postgres(process.argv[2], { max: 1 });

const reads = (sql, account) => [
  sql`select id, name, amount from users where account_id = ${account} order by id`,
  sql`select id, name, amount from apps where account_id = ${account} order by id`,
  sql`select id, name, amount from invoices where account_id = ${account} order by id`,
];

function pipeline(account) {
  return Promise.all(reads(sql, account));
}

function transaction(account) {
  return sql.begin((sql) => Promise.all(reads(sql, account)));
}

async function sequential(account) {
  const results = [];
  for (const read of reads(sql, account)) results.push(await read);
  return results;
}

async function after_write(account) {
  await sql`begin`;
  await sql`update items set name = 'changed' where account_id = ${account}`;
  const results = await pipeline(account);
  await sql`rollback`;
  return results;
}

async function prepared() {
  const [{ count }] =
    await sql`select count(*)::int from pg_prepared_statements where statement like '%amount from%'`;
  return count;
}

const actions = { pipeline, transaction, sequential, after_write, prepared };
for await (const line of createInterface({ input: process.stdin })) {
  const [action, account] = line.split(" ");
  console.log(JSON.stringify(await actions[action](Number(account))));
}
await sql.end();
