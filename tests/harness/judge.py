"""Compares what a client gets through pgfan with what it gets directly."""

import re
from typing import Callable, Mapping, Optional

from .client import Address, Client
from .pgfan import Pgfan
from .postgres import Database
from .wire import Message, Reply

_TEMP_SCHEMA = re.compile(rb"pg_temp_\d+")


def comparable(message: Message, last_oid: int = 0) -> Message:
    """Without the notifier's pid, the temporary schema's number and table OIDs above `last_oid`."""
    kind, body = message
    if kind == "A":
        return Message(kind, body[4:])
    if kind == "E" and b"\0RRevalidateCachedQuery\0" in body:
        # In transaction mode pgfan raises this one itself, and cannot know its source line.
        return Message(kind, re.sub(rb"\0L\d+", b"", body))
    if kind in "EN":
        return Message(kind, _TEMP_SCHEMA.sub(b"pg_temp", body))
    if kind != "T":
        return message
    plain = bytearray(body)
    at = 2
    while at < len(body):
        at = body.index(0, at) + 1
        if int.from_bytes(body[at:at + 4], "big") > last_oid:
            plain[at:at + 4] = b"oid!"
        at += 18
    return Message(kind, bytes(plain))


class _Recorder(Client):
    def __init__(self, address: Address) -> None:
        super().__init__(address)
        self.transcript = Reply()

    def read(self) -> Message:
        message = super().read()
        self.transcript.append(comparable(message))
        return message


class Judge:
    """Has a twin of the database behind pgfan, which only direct connections use."""

    def __init__(self, database: Database, pgfan: Pgfan) -> None:
        self._database = database
        self._pgfan = pgfan
        self.twin = database.server.create_database()

    def setup(self, sql: str) -> None:
        self._database.setup(sql)
        self.twin.setup(sql)

    def __call__(self, play: Callable[[Client], object],
                 startup: Optional[Mapping[str, str]] = None) -> Reply:
        """Plays on a new connection to each. Every message must be equal; they are returned."""
        transcripts = []
        for address in (self.twin.address, self._pgfan.address):
            with (client := _Recorder(address)):
                client.login(startup)
                client.transcript.clear()
                play(client)
                count = len(client.transcript)
                # Whatever was sent in excess comes before this reply.
                client.query(";")
                transcripts.append(client.transcript)
        direct, proxied = transcripts
        for at, (expected, found) in enumerate(zip(direct, proxied)):
            assert found == expected, (
                f"after {direct.kinds[:at][-60:]}\ndirect: {expected!r}\npgfan:  {found!r}")
        assert proxied.kinds == direct.kinds
        return Reply(proxied[:count])

    def database_of(self, client: Client) -> Database:
        return self.twin if client.address.database == self.twin.name else self._database
