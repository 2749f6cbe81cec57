"""Takes out of the replies what two correct connections may differ in, and nothing more."""

import struct
from typing import Iterator

from harness.client import Client
from harness.judge import comparable
from harness.wire import Message


def is_excused(direct: Message, proxied: object) -> bool:
    """In transaction mode, describing a statement in a failed transaction may have to prepare it.

    The error is then the same but for its place in the server's source.
    """
    return (isinstance(proxied, Message) and proxied.kind == "E"
            and b"\0C25P02\0" in direct.body and b"\0Rexec_describe_statement" in direct.body
            and proxied.body.partition(b"\0F")[0] == direct.body.partition(b"\0F")[0])


class Replies:
    """One session's messages. Objects with an OID above `last_oid` were made during the run."""

    def __init__(self, client: Client, last_oid: int, pid_may_change: bool) -> None:
        self._client = client
        self._last_oid = last_oid
        self._pid_may_change = pid_may_change
        self._clocks: dict[bytes, int] = {}
        self.pids: dict[bytes, int] = {}
        self._messages = self._read()

    def next(self) -> Message:
        return next(self._messages)

    def _read(self) -> Iterator[Message]:
        notifications: list[Message] = []
        while True:
            statuses: list[Message] = []
            while (message := self._client.read()).kind in "SA":
                (statuses if message.kind == "S" else notifications).append(message)
            # The server's order among these follows from its history.
            yield from sorted(statuses)
            # These come earlier if the server has to wait for input between two transactions.
            while message.kind == "Z" and notifications:
                yield comparable(notifications.pop(0))
            if message.kind == "D" and message.body[6:10] in (b"now:", b"pid:"):
                yield Message("D", self._mark(message.values()[0] or b""))
            else:
                yield comparable(message, self._last_oid)

    def _mark(self, value: bytes) -> bytes:
        seen = self._clocks if value.startswith(b"now:") else self.pids
        number = seen.setdefault(value, len(seen))
        text = value[:4] + b"%d" % (0 if seen is self.pids and self._pid_may_change else number)
        return struct.pack("!hi", 1, len(text)) + text
