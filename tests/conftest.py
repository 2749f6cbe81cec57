"""Fixtures for every test that runs pgfan."""

import contextlib

import pytest

from harness import wire
from harness.gate import Gate
from harness.judge import Judge
from harness.pgfan import Pgfan, merged
from harness.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    """Shared by many tests. One that stops or reconfigures a server takes `start_postgres`."""
    with Postgres() as server:
        yield server


@pytest.fixture
def start_postgres():
    """Starts a server for this test alone, with the arguments of Postgres."""
    with contextlib.ExitStack() as servers:
        yield lambda *args, **kwargs: servers.enter_context(Postgres(*args, **kwargs))


@pytest.fixture
def db(postgres):
    """An empty database for this test."""
    database = postgres.create_database()
    yield database
    database.drop()


@pytest.fixture
def direct(db):
    """The judge: a client connected straight to PostgreSQL."""
    return db.connect()


@pytest.fixture
def gate(db):
    closed = Gate(db)
    yield closed
    closed.remove()


@pytest.fixture(params=["session", "transaction"])
def mode(request):
    """Repeats the test in each pool mode. `start_pgfan` and `pgfan` follow it."""
    return request.param


@pytest.fixture(params=wire.FORMS)
def form(request):
    """Repeats the test in each form of batch."""
    return request.param


@pytest.fixture
def start_pgfan(request, db):
    """Starts a pgfan in front of `db`, or of `upstream` if that is an Address.

    Other keywords are config keys: start_pgfan(threads=2, pool={"max_helpers": 1}).
    It fans out whatever may be, and trusts gate().
    """
    base = {"fanout": {"min_gain": "0ms", "safe_functions": ["gate"]}}
    if "mode" in request.fixturenames:
        base["pool"] = {"mode": request.getfixturevalue("mode")}

    with contextlib.ExitStack() as running:
        def start(upstream=db.address, *, env=None, wrapper=(), **config):
            if isinstance(upstream, str):
                upstream, config = db.address, {**config, "upstream": upstream}
            proxy = Pgfan(upstream, merged(base, config), env, wrapper)
            running.callback(lambda: print(proxy.log()[-4000:]))
            return running.enter_context(proxy)

        yield start


@pytest.fixture
def pgfan(mode, start_pgfan):
    """A pgfan in each pool mode."""
    return start_pgfan()


@pytest.fixture
def judge(db, pgfan):
    """judge(play) calls play(client) directly and through `pgfan`, and compares every message."""
    comparer = Judge(db, pgfan)
    yield comparer
    comparer.twin.drop()
