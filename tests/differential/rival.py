"""Another client of the same pool, which takes the backend that the session has just let go."""

import random

from harness import wire
from harness.client import Client

_SHOW = ("select current_setting('app.tenant'), current_setting('timezone'), "
         "current_setting('search_path'), current_user, to_regclass('pg_temp.items')")


class Rival:
    """It has settings and statement names of its own, and checks that they stay its own."""

    def __init__(self, client: Client, tenant: str) -> None:
        self._client = client
        self._client.run(f"set app.tenant = '{tenant}'; set search_path = other; "
                         "set timezone = 'Africa/Accra'; set role reader")
        self._client.exchange(wire.parse(_SHOW, "s1"), wire.SYNC).checked()
        self._expected = [(tenant, "Africa/Accra", "other", "reader", None)]
        self._holding = False

    def move(self, rng: random.Random) -> None:
        if rng.random() < 0.5:
            return
        self._holding = not self._holding
        reply = self._client.exchange(
            wire.statement("begin" if self._holding else "commit"), wire.prepared("s1"), wire.SYNC)
        if reply.rows != self._expected or reply.errors:
            raise AssertionError(f"another client got {reply}, not {self._expected}")
