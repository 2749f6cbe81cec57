import asyncio
import json
import sys

import asyncpg

QUERIES = [
    f"select id, name, amount from {table} where account_id = $1 order by id"
    for table in ("users", "apps", "invoices")
]


async def sequential(conn, account):
    # fetchrow sends a row limit of 1, which leaves a suspended portal behind.
    first = tuple(await conn.fetchrow(QUERIES[0], account))
    return [first, *[[tuple(row) for row in await conn.fetch(q, account)] for q in QUERIES]]


async def cursor(conn, account):
    async with conn.transaction():
        return [tuple(row) async for row in conn.cursor(QUERIES[0], account, prefetch=2)]


async def after_write(conn, account):
    transaction = conn.transaction()
    await transaction.start()
    await conn.executemany(
        "update items set name = 'changed' where account_id = $1 and kind = $2",
        [(account, kind) for kind in ("user", "app", "invoice")],
    )
    rows = await sequential(conn, account)
    await transaction.rollback()
    return rows


async def main():
    connection = await asyncpg.connect(sys.argv[1])
    for line in sys.stdin:
        action, argument = line.split()
        rows = await globals()[action](connection, int(argument))
        print(json.dumps(rows, default=str), flush=True)
    await connection.close()


asyncio.run(main())
