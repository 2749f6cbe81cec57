import json
import sys

import psycopg

QUERIES = [
    f"select id, name, amount from {table} where account_id = %s order by id"
    for table in ("users", "apps", "invoices")
]


def pipeline(conn, account):
    with conn.pipeline():
        cursors = [conn.execute(query, [account]) for query in QUERIES]
    return [cursor.fetchall() for cursor in cursors]


def fetch_inside(conn, account):
    with conn.pipeline():
        cursors = [conn.execute(query, [account], binary=True) for query in QUERIES]
        return [cursor.fetchall() for cursor in cursors]


def transaction(conn, account):
    with conn.transaction():
        return pipeline(conn, account)


def sequential(conn, account):
    return [conn.execute(query, [account]).fetchall() for query in QUERIES]


def after_write(conn, account):
    with conn.transaction(force_rollback=True):
        conn.execute("update items set name = 'changed' where account_id = %s", [account])
        rows = pipeline(conn, account)
    return rows


def prepared(conn, _account):
    return conn.execute("select count(*) from pg_prepared_statements").fetchone()[0]


with psycopg.connect(sys.argv[1], autocommit=True) as connection:
    for line in sys.stdin:
        action, argument = line.split()
        print(json.dumps(globals()[action](connection, int(argument)), default=str), flush=True)
