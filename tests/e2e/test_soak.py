"""Transfers and reads while everything around them fails. SOAK_SECONDS sets the length."""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wire
from harness.system import wait_until
from harness.wire import ServerError

SECONDS = float(os.environ.get("SOAK_SECONDS", "6"))
ACCOUNTS = 500
# Classes of errors that come from a lost connection, a restart or a full pool.
EXCUSES = ("08", "53", "57")

SCHEMA = f"""
create table accounts (id int primary key, balance int);
insert into accounts select generate_series(1, {ACCOUNTS}), 0;
create table transfers (id text primary key, source int, target int);
"""
UNBALANCED = """
select count(*) from accounts left join (
  select moves.id, sum(amount) from transfers,
    lateral (values (source, -1), (target, 1)) as moves(id, amount) group by 1
) as moved using (id) where balance <> coalesce(sum, 0)
"""


class Customer:
    def __init__(self, address, name, mode, rest=1):
        self.rest = rest
        self.holds_backend = mode == "session"
        self.address = address
        self.name = name
        self.rng = random.Random(name)
        self.acknowledged = []
        self.serial = 0

    def work_until(self, done):
        while not done.wait(self.rest * self.rng.random() * (6 if self.holds_backend else 1)):
            try:
                # With start-up options of its own, a client can use nobody else's backend.
                alone = self.rng.random() < 0.1
                startup = {"options": f"-c app.name={self.name}"} if alone else {}
                with self.address.connect(startup) as client:
                    client.socket.settimeout(90)
                    if not alone:
                        client.run(f"set app.name = {self.name}")
                    while not done.is_set() and self.rng.random() < 0.9:
                        self.serial += 1
                        self.rng.choice([self.transfer, self.read, self.read])(client)
                        done.wait(0 if self.holds_backend else self.rest * self.rng.random() * 1.5)
                    client.start("one_sync", ["select pg_sleep(0.01)"] * 3)
                    client.drop()
            except ServerError as error:
                assert error.sqlstate.startswith(EXCUSES), error
            except ConnectionError:
                pass

    def transfer(self, client):
        token = f"{self.name}-{self.serial}"
        source, target = sorted(self.rng.sample(range(1, ACCOUNTS + 1), 2))
        reply = client.batch(self.rng.choice(wire.FORMS), [
            "begin", f"select '{token}'", f"select '{token}' from accounts where id = {source}",
            f"update accounts set balance = balance - 1 where id = {source}",
            f"update accounts set balance = balance + 1 where id = {target}",
            f"insert into transfers values ('{token}', {source}, {target})", "commit"])
        if reply.tags[-2:] == ["INSERT 0 1", "COMMIT"]:
            self.acknowledged.append(token)
        assert reply.checked().column == [token] * 2

    def read(self, client):
        reads = [f"select current_setting('app.name'), {self.serial + n}, sum(balance) "
                 f"from accounts, pg_sleep(0.0{self.rng.randrange(3)})"
                 for n in range(self.rng.randint(1, 5))]
        reply = client.batch(self.rng.choice(wire.FORMS), reads).checked()
        assert reply.rows == [(self.name, str(self.serial + n), "0") for n in range(len(reads))]


def make_trouble(pgfan, database, seconds):
    rng = random.Random(1)
    deadline = time.monotonic() + seconds
    next_restart = time.monotonic() + min(seconds / 2, 30)
    while time.monotonic() < deadline:
        time.sleep(0.25)
        if time.monotonic() > next_restart:
            rng.choice([database.server.stop, database.server.crash])()
            database.server.start()
            next_restart = time.monotonic() + 30
        elif rng.random() < 0.3:
            pgfan.reload({"fanout": {"max_per_client": rng.randint(1, 6)},
                          "pool": {"max_helpers": rng.randint(2, 16)}})
        elif pids := database.backends():
            database.admin.run(f"select pg_terminate_backend({rng.choice(pids)})")


def soak(pgfan, database, customers, seconds):
    done = threading.Event()
    with ThreadPoolExecutor(len(customers)) as threads:
        results = [threads.submit(customer.work_until, done) for customer in customers]
        try:
            make_trouble(pgfan, database, seconds)
        finally:
            done.set()
    for result in results:
        result.result()
    pgfan.await_metric("pgfan_clients", 0)
    pgfan.await_metric("pgfan_backends", 0)


@pytest.mark.timeout(SECONDS * 2 + 180)
@pytest.mark.parametrize("watch", [pytest.param("answers", marks=pytest.mark.threads),
                                   pytest.param("memory", marks=pytest.mark.memory)])
def test_soak(start_postgres, start_pgfan, mode, watch):
    database = start_postgres({"autovacuum": "on", "autovacuum_naptime": 2}).create_database()
    database.setup(SCHEMA)
    pgfan = start_pgfan(database.address, threads=2,
                        pool={"max_connections": 40, "idle_timeout": "1s", "wait_timeout": "60s"})
    customers = [Customer(pgfan.address, f"c{n}", mode) for n in range(200)]
    # The start is taken after a first round, which fills the caches and the allocator's pools.
    soak(pgfan, database, customers, min(SECONDS / 3, 20))
    descriptors, memory = pgfan.descriptors(), pgfan.memory()
    soak(pgfan, database, customers, SECONDS)
    # While so many wait for a home, hardly any helper is lent. These few leave room for them.
    few = [Customer(pgfan.address, f"f{n}", mode, rest=0.01) for n in range(5)]
    soak(pgfan, database, few, max(SECONDS / 6, 4))

    acknowledged = {token for customer in customers + few for token in customer.acknowledged}
    print(f"{len(acknowledged)} transfers, {pgfan.helper_statements()} helper statements, "
          f"memory from {memory} to {pgfan.memory()}")
    assert len(acknowledged) > 20 and pgfan.metric("pgfan_backend_failures_total") > 0
    assert pgfan.helper_statements() > 0
    assert acknowledged - set(database.admin.run("select id from transfers").column) == set()
    assert database.admin.value(UNBALANCED) == "0"
    wait_until(lambda: pgfan.descriptors() <= descriptors, "descriptors to be closed")
    if watch == "memory":
        assert pgfan.memory() < memory + (8 << 20)
