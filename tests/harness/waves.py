"""Shows where a statement runs, by putting it between reads that wait at the gate."""

from typing import Sequence

from . import wire
from .client import Client
from .gate import Gate, gated
from .pgfan import Pgfan
from .system import stays, wait_until
from .wire import Reply

# Keeps home busy for long enough that the reads behind it reach their helpers.
SLOW = "select pg_sleep(0.1)"


def overlapping(client: Client, gate: Gate, form: str, statements: Sequence[str],
                keys: Sequence[int]) -> Reply:
    """Runs a batch in which these keys must be at the gate together."""
    gate.close()
    readies = client.start(form, statements)
    gate.await_keys(*keys)
    gate.open()
    return client.until_ready(readies)


def _between(client: Client, gate: Gate, before: int, messages: bytes) -> None:
    gate.close()
    *first, last = map(wire.statement, gated(before + 1))
    client.send(*first, messages, last, wire.SYNC)


def _inner(reply: Reply, before: int) -> Reply:
    reply.checked()
    length = len("12TDC")
    return Reply(reply[before * length:-length - 1])


def on_helper(pgfan: Pgfan, client: Client, gate: Gate, messages: bytes) -> Reply:
    """Fails unless a helper answers these extended messages. Returns their replies."""
    before = pgfan.helper_statements()
    _between(client, gate, 1, messages)
    gate.await_keys(0, 1)
    gate.open()
    reply = _inner(client.until_ready(), 1)
    pgfan.await_metric("pgfan_helper_statements_total", before + 2)
    return reply


def as_barrier(pgfan: Pgfan, client: Client, gate: Gate, messages: bytes) -> Reply:
    """Fails unless these extended messages end a wave and run on home. Returns their replies."""
    before = pgfan.helper_statements()
    _between(client, gate, 2, messages)
    gate.await_keys(0, 1)
    stays(lambda: gate.keys() == [0, 1], "nothing behind the barrier has started", 0.04)
    gate.open()
    reply = _inner(client.until_ready(), 2)
    assert pgfan.helper_statements() <= before + 1
    return reply


def one_at_a_time(client: Client, gate: Gate, form: str, statements: Sequence[str]) -> Reply:
    """Runs a batch that waits at keys 0 and 1, which must not be at the gate together."""
    gate.close()
    readies = client.start(form, statements)
    gate.await_keys(0)
    stays(lambda: gate.keys() == [0], "only the first statement runs")
    gate.open()
    return client.until_ready(readies)


def occupy_idle_backends(pgfan: Pgfan, client: Client) -> list[Client]:
    """So that in transaction mode the next transaction of `client` has to move to a new backend."""
    # pgfan may still be asking the backend what the last transaction left. This waits for that.
    client.exchange(wire.SYNC)
    wait_until(lambda: not pgfan.metric("pgfan_backends", state="resetting"), "resets to end")
    holders = [pgfan.connect() for _ in range(int(pgfan.metric("pgfan_backends", state="idle")))]
    for holder in holders:
        holder.run("begin; select pg_backend_pid()")
    return holders
