"""A client that sends exactly the bytes it is given and hides none of the replies."""

import base64
import functools
import hashlib
import hmac
import os
import random
import select
import socket
import ssl
import struct
import time
from dataclasses import dataclass, replace
from typing import Any, Mapping, Optional, Sequence

from . import wire
from .system import PATIENCE
from .wire import Message, Reply, Row, ServerError


class Closed(ConnectionError):
    """The peer closed the connection. `reply` is what it sent before that."""

    def __init__(self, reply: Sequence[Message] = ()) -> None:
        super().__init__(f"connection closed after {list(reply)[-5:]}")
        self.reply = Reply(reply)


@dataclass(frozen=True)
class Address:
    """Where to log in, and as whom. A host that starts with a slash is a socket directory."""

    host: str
    port: int
    user: str
    password: str
    database: str

    def but(self, **changes: Any) -> "Address":
        return replace(self, **changes)

    @property
    def url(self) -> str:
        return f"postgres://{self.user}:{self.password}@{self.host}:{self.port}/{self.database}"

    @property
    def dsn(self) -> str:
        return (f"host={self.host} port={self.port} user={self.user} "
                f"password='{self.password}' dbname={self.database}")

    @property
    def env(self) -> dict[str, str]:
        return {"PGHOST": self.host, "PGPORT": str(self.port), "PGUSER": self.user,
                "PGPASSWORD": self.password, "PGDATABASE": self.database}

    def open_socket(self) -> socket.socket:
        if self.host.startswith("/"):
            sock = socket.socket(socket.AF_UNIX)
            sock.settimeout(PATIENCE)
            sock.connect(f"{self.host}/.s.PGSQL.{self.port}")
            return sock
        sock = socket.create_connection((self.host, self.port), PATIENCE)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return sock

    def connect(self, parameters: Optional[Mapping[str, str]] = None, **more: str) -> "Client":
        """Logs in with these start-up parameters, or raises ServerError."""
        client = Client(self)
        try:
            client.login({**(parameters or {}), **more})
        except BaseException:
            client.drop()
            raise
        return client


@functools.lru_cache(maxsize=64)
def _salted(password: str, salt: bytes, iterations: int) -> bytes:
    return hashlib.pbkdf2_hmac("sha256", password.encode(), salt, iterations)


class Client:
    """Connected but not yet logged in; Address.connect does both."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.socket = address.open_socket()
        self.greeting = Reply()
        self.parameters: dict[str, str] = {}
        self.cancel_key = b""
        self._input = bytearray()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start_tls(self, context: ssl.SSLContext, server_name: str = "localhost") -> None:
        self.send(wire.SSL_REQUEST)
        if (answer := self.socket.recv(1)) != b"S":
            raise ConnectionError(f"TLS was refused with {answer!r}")
        self.socket = context.wrap_socket(self.socket, server_hostname=server_name)

    def login(self, parameters: Optional[Mapping[str, str]] = None,
              version: int = wire.PROTOCOL_3_0) -> Reply:
        names = {"user": self.address.user, "database": self.address.database}
        self.send(wire.startup({**names, **(parameters or {})}, version))
        while (reply := self._read_greeting()).kind != "Z":
            if reply.kind == "K":
                self.cancel_key = reply.body
            elif reply.kind == "R" and reply.body[:4] == struct.pack("!i", 10):
                self._scram()
            elif reply.kind == "R" and reply.body != bytes(4):
                raise ConnectionError(f"unexpected authentication request {reply}")
        return self.greeting

    def _read_greeting(self) -> Message:
        self.greeting.append(reply := self.read())
        if reply.kind == "E":
            raise ServerError(reply.fields())
        return reply

    def _scram(self) -> None:
        first = b"n=,r=" + base64.b64encode(os.urandom(18))
        self.send(wire.message(
            "p", b"SCRAM-SHA-256\0" + struct.pack("!i", len(first) + 3) + b"n,," + first))
        challenge = self._read_greeting().body[4:]
        given = {part[:1]: part[2:] for part in challenge.split(b",")}
        salted = _salted(self.address.password, base64.b64decode(given[b"s"]), int(given[b"i"]))
        final = b"c=biws,r=" + given[b"r"]
        transcript = b",".join([first, challenge, final])
        key = hmac.digest(salted, b"Client Key", "sha256")
        signature = hmac.digest(hashlib.sha256(key).digest(), transcript, "sha256")
        proof = bytes(a ^ b for a, b in zip(key, signature))
        self.send(wire.message("p", final + b",p=" + base64.b64encode(proof)))
        expected = hmac.digest(hmac.digest(salted, b"Server Key", "sha256"), transcript, "sha256")
        if self._read_greeting().body[4:] != b"v=" + base64.b64encode(expected):
            raise ConnectionError("the server's SCRAM signature is wrong")

    def send(self, *messages: bytes) -> None:
        """In one write."""
        self.socket.sendall(b"".join(messages))

    def send_split(self, data: bytes, cuts: Sequence[int], pause: float = 0.0002) -> None:
        """Cut at these offsets. The pause makes it likely that the pieces are read one by one."""
        start = 0
        for cut in sorted(cuts):
            self.send(data[start:cut])
            time.sleep(pause)
            start = cut
        self.send(data[start:])

    def send_in_pieces(self, data: bytes, rng: random.Random, pieces: int = 4) -> None:
        self.send_split(data, [rng.randrange(len(data)) for _ in range(pieces - 1)])

    def _fill(self, size: int) -> None:
        while len(self._input) < size:
            try:
                data = self.socket.recv(1 << 16)
            except ConnectionResetError:
                data = b""
            if not data:
                raise Closed()
            self._input += data

    def read(self) -> Message:
        self._fill(5)
        end = 1 + int.from_bytes(self._input[1:5], "big")
        self._fill(end)
        reply = Message(chr(self._input[0]), bytes(self._input[5:end]))
        del self._input[:end]
        if reply.kind == "S":
            name, value, _ = reply.body.decode(errors="replace").split("\0")
            self.parameters[name] = value
        return reply

    def until(self, kinds: str, count: int = 1) -> Reply:
        """Reads up to and including the `count`th message of one of these kinds."""
        reply = Reply()
        try:
            while count:
                reply.append(self.read())
                count -= reply[-1].kind in kinds
        except Closed:
            raise Closed(reply) from None
        except TimeoutError:
            raise TimeoutError(f"{count} more of {kinds!r} never came after {reply[-9:]}") from None
        return reply

    def until_ready(self, count: int = 1) -> Reply:
        return self.until("Z", count)

    def until_closed(self) -> Reply:
        try:
            return self.until("")
        except Closed as closed:
            return closed.reply

    def has_input(self, wait: float = 0) -> bool:
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        return bool(self._input or poll.poll(wait * 1000))

    def exchange(self, *messages: bytes, readies: int = 1) -> Reply:
        self.send(*messages)
        return self.until_ready(readies)

    def query(self, sql: wire.Text) -> Reply:
        """Errors are part of the reply."""
        return self.exchange(wire.query(sql))

    def run(self, sql: wire.Text) -> Reply:
        """Errors are raised."""
        return self.query(sql).checked()

    def rows(self, sql: wire.Text) -> list[Row]:
        return self.run(sql).rows

    def value(self, sql: wire.Text) -> Optional[str]:
        [(value,)] = self.rows(sql)
        return value

    def number(self, sql: wire.Text) -> int:
        return int(self.value(sql) or 0)

    def start(self, form: str, statements: Sequence[str]) -> int:
        """Sends a batch in one of wire.FORMS. Returns how many ReadyForQuery will answer it."""
        data, readies = wire.batch(form, statements)
        self.send(data)
        return readies

    def batch(self, form: str, statements: Sequence[str]) -> Reply:
        return self.until_ready(self.start(form, statements))

    def cancel(self) -> None:
        """Returns when the server has closed the cancel connection."""
        with self.address.open_socket() as sock:
            sock.sendall(wire.cancel_request(self.cancel_key))
            sock.recv(1)

    def drop(self) -> None:
        """Leaves without a word."""
        self.socket.close()

    def close(self) -> None:
        try:
            self.socket.setblocking(False)
            self.send(wire.TERMINATE)
        except OSError:
            pass
        self.drop()
