"""Statements that run until the test lets them end: a proof of overlap without a stopwatch."""

from .postgres import Database
from .system import wait_until

KEYS = range(32)

# It polls because a helper gives up on a real lock. Leaving the block by an exception releases
# the lock that shows its arrival, even though the transaction goes on.
_FUNCTION = """
create function public.gate(key int default 0) returns boolean language plpgsql as $$
begin
  perform pg_advisory_xact_lock_shared(7002, key);
  while not pg_try_advisory_xact_lock_shared(7001, key) loop
    perform pg_sleep(0.01);
  end loop;
  raise sqlstate 'GATE0';
exception when sqlstate 'GATE0' then
  return true;
end $$
"""


class Gate:
    """`gate(key)` returns true once that key is open. All start closed.

    It counts as a read only if pgfan has "gate" in fanout.safe_functions.
    """

    def __init__(self, database: Database) -> None:
        database.setup(_FUNCTION)
        self._keeper = database.superuser.connect(application_name="test gate")
        self._closed: set[int] = set()
        self.close()

    def close(self, *keys: int) -> None:
        """All of them, if none is named."""
        self._each("pg_advisory_lock", set(keys or KEYS) - self._closed)
        self._closed |= set(keys or KEYS)

    def open(self, *keys: int) -> None:
        """All of them, if none is named."""
        self._each("pg_advisory_unlock", set(keys or KEYS) & self._closed)
        self._closed -= set(keys or KEYS)

    def _each(self, function: str, keys: set[int]) -> None:
        self._keeper.run(f"select {function}(7001, k) from unnest(array{list(keys)}::int[]) k")

    def waiting(self) -> list[tuple[int, int]]:
        """The key and backend pid of each statement that is at the gate, by key."""
        rows = self._keeper.rows(
            "select objid, pid from pg_locks where locktype = 'advisory' and classid = 7002 and "
            "database = (select oid from pg_database where datname = current_database())")
        return sorted((int(key or 0), int(pid or 0)) for key, pid in rows)

    def keys(self) -> list[int]:
        return [key for key, _ in self.waiting()]

    def pid(self, key: int) -> int:
        return wait_until(lambda: dict(self.waiting()).get(key), f"a statement at gate {key}")

    def await_keys(self, *keys: int) -> None:
        """Returns once exactly these statements are at the gate, at the same moment."""
        try:
            wait_until(lambda: self.keys() == sorted(keys))
        except AssertionError:
            raise AssertionError(f"at the gate are {self.keys()}, not {sorted(keys)}") from None

    def await_count(self, count: int) -> None:
        try:
            wait_until(lambda: len(self.waiting()) == count)
        except AssertionError:
            raise AssertionError(f"at the gate are {self.keys()}, not {count} of them") from None

    def remove(self) -> None:
        self._keeper.close()


def gated(count: int, first: int = 0) -> list[str]:
    """Reads that each wait at their own key, and then return it."""
    return [f"select {key} where gate({key})" for key in range(first, first + count)]
