import { createInterface } from "node:readline";
import pg from "pg";

const queries = ["users", "apps", "invoices"].map(
  (table) => `select id, name, amount from ${table} where account_id = $1 order by id`,
);

const client = new pg.Client({ connectionString: process.argv[2], pipeline: true });
await client.connect();

const rows = (results) => results.map((result) => result.rows);

async function pipeline(account) {
  const results = await Promise.all(queries.map((text) => client.query(text, [account])));
  return rows(results);
}

async function named(account) {
  const send = (text, index) => client.query({ name: `read${index}`, text, values: [account] });
  return rows(await Promise.all(queries.map(send)));
}

// Without parameters each statement is a Query message of its own.
async function simple(account) {
  return rows(await Promise.all(queries.map((text) => client.query(text.replace("$1", account)))));
}

async function transaction(account) {
  await client.query("begin");
  const result = await named(account);
  await client.query("commit");
  return result;
}

async function sequential(account) {
  const results = [];
  for (const text of queries) results.push(await client.query(text, [account]));
  return rows(results);
}

async function after_write(account) {
  const [, , result] = await Promise.all([
    client.query("begin"),
    client.query("update items set name = 'changed' where account_id = $1", [account]),
    pipeline(account),
    client.query("rollback"),
  ]);
  return result;
}

async function prepared() {
  return (await client.query("select count(*)::int from pg_prepared_statements")).rows[0].count;
}

const actions = { pipeline, named, simple, transaction, sequential, after_write, prepared };
for await (const line of createInterface({ input: process.stdin })) {
  const [action, account] = line.split(" ");
  console.log(JSON.stringify(await actions[action](Number(account))));
}
await client.end();
