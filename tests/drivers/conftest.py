import contextlib
import json
import random

import pytest

from drivers.launch import SCHEMA, Program, psql


@pytest.fixture
def create_tables(db):
    """Takes the seconds that a read of a slow relation lasts."""
    return lambda delay: psql(db.address, "-v", f"delay={delay}", "-f", SCHEMA)


class Twins:
    """One program run twice: connected directly, and through pgfan."""

    def __init__(self, direct, proxied):
        self.direct = direct
        self._proxied = proxied
        self._accounts = iter(random.Random(1).sample(range(1, 1001), 1000))

    def compare(self, action):
        """Has both act on a new account, checks that they agree, and returns the answer as text."""
        account = next(self._accounts)
        self.direct.send(action, account)
        answer = self._proxied.ask(action, account)
        assert answer == self.direct.receive(), action
        text = json.dumps(answer)
        assert "changed" in text if action == "after_write" else f"user 1 of {account}," in text
        return text


@pytest.fixture
def start_twins(db):
    with contextlib.ExitStack() as running:
        def start(file, proxy):
            return Twins(*(running.enter_context(Program(file, address))
                           for address in (db.address, proxy.address)))

        yield start
