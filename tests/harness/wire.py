"""The messages of PostgreSQL's protocol: a builder for each that a client sends, and replies."""

import struct
from typing import Iterable, Mapping, NamedTuple, Optional, Sequence, Union

Text = Union[str, bytes]
Value = Union[str, bytes, int, None]
Row = tuple[Optional[str], ...]

PROTOCOL_3_0 = 3 << 16
PROTOCOL_3_2 = 3 << 16 | 2
SSL_REQUEST = struct.pack("!ii", 8, 80877103)
GSS_REQUEST = struct.pack("!ii", 8, 80877104)


def raw(value: Union[Text, int]) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode()


def cstring(text: Text) -> bytes:
    return raw(text) + b"\0"


def message(kind: str, body: bytes = b"") -> bytes:
    return kind.encode("latin-1") + struct.pack("!i", len(body) + 4) + body


def startup(parameters: Mapping[str, str], version: int = PROTOCOL_3_0) -> bytes:
    body = b"".join(cstring(name) + cstring(value) for name, value in parameters.items()) + b"\0"
    return struct.pack("!ii", len(body) + 8, version) + body


def cancel_request(key: bytes) -> bytes:
    return struct.pack("!ii", len(key) + 8, 80877102) + key


def _list(code: str, items: Sequence[int]) -> bytes:
    return struct.pack(f"!H{len(items)}{code}", len(items), *items)


def _values(values: Sequence[Value]) -> bytes:
    parts = [struct.pack("!H", len(values))]
    for value in values:
        data = b"" if value is None else raw(value)
        parts.append(struct.pack("!i", -1 if value is None else len(data)) + data)
    return b"".join(parts)


def query(sql: Text) -> bytes:
    return message("Q", cstring(sql))


def parse(sql: Text, name: Text = "", types: Sequence[int] = ()) -> bytes:
    return message("P", cstring(name) + cstring(sql) + _list("I", types))


def bind(values: Sequence[Value] = (), name: Text = "", portal: Text = "",
         formats: Sequence[int] = (), result_formats: Sequence[int] = ()) -> bytes:
    return message("B", cstring(portal) + cstring(name) + _list("h", formats) + _values(values)
                   + _list("h", result_formats))


def describe_statement(name: Text = "") -> bytes:
    return message("D", b"S" + cstring(name))


def describe_portal(portal: Text = "") -> bytes:
    return message("D", b"P" + cstring(portal))


def execute(portal: Text = "", limit: int = 0) -> bytes:
    return message("E", cstring(portal) + struct.pack("!i", limit))


def close_statement(name: Text = "") -> bytes:
    return message("C", b"S" + cstring(name))


def close_portal(portal: Text = "") -> bytes:
    return message("C", b"P" + cstring(portal))


def function_call(oid: int, values: Sequence[Value] = ()) -> bytes:
    return message("F", struct.pack("!Ih", oid, 0) + _values(values) + struct.pack("!h", 0))


def copy_data(data: Text) -> bytes:
    return message("d", raw(data))


def copy_fail(reason: Text) -> bytes:
    return message("f", cstring(reason))


COPY_DONE = message("c")
FLUSH = message("H")
SYNC = message("S")
TERMINATE = message("X")


def statement(sql: Text, values: Sequence[Value] = ()) -> bytes:
    """Parse, Bind, Describe and Execute, as libpq sends them."""
    return parse(sql) + bind(values) + describe_portal() + execute()


def prepared(name: Text, values: Sequence[Value] = ()) -> bytes:
    return bind(values, name) + execute()


# The four ways to have several statements in flight.
FORMS = ("one_query", "one_sync", "many_syncs", "many_queries")


class Batch(NamedTuple):
    data: bytes
    readies: int


def batch(form: str, statements: Sequence[str]) -> Batch:
    if form == "one_query":
        return Batch(query("; ".join(statements)), 1)
    if form == "one_sync":
        return Batch(b"".join(map(statement, statements)) + SYNC, 1)
    if form == "many_syncs":
        return Batch(b"".join(statement(sql) + SYNC for sql in statements), len(statements))
    if form == "many_queries":
        return Batch(b"".join(map(query, statements)), len(statements))
    raise ValueError(f"unknown form {form}")


class Message(NamedTuple):
    """One message from the server."""

    kind: str
    body: bytes

    def fields(self) -> dict[str, str]:
        """Of an ErrorResponse or a NoticeResponse."""
        parts = self.body.decode(errors="replace").split("\0")
        return {part[0]: part[1:] for part in parts if part}

    def values(self) -> list[Optional[bytes]]:
        """Of a DataRow."""
        values: list[Optional[bytes]] = []
        at = 2
        while at < len(self.body):
            size = int.from_bytes(self.body[at:at + 4], "big", signed=True)
            at += 4
            values.append(None if size < 0 else self.body[at:at + size])
            at += max(size, 0)
        return values

    def row(self) -> Row:
        return tuple(v if v is None else v.decode(errors="replace") for v in self.values())

    def __repr__(self) -> str:
        if self.kind in "EN":
            return f"{self.kind}{self.fields()}"
        if self.kind == "D":
            return f"D{self.values()}"[:300]
        return f"{self.kind}({self.body[:300]!r})" if self.body else self.kind


class Reply(list[Message]):
    """Messages in the order of their arrival."""

    def of(self, kind: str) -> Iterable[Message]:
        return (each for each in self if each.kind == kind)

    @property
    def kinds(self) -> str:
        return "".join(each.kind for each in self)

    @property
    def rows(self) -> list[Row]:
        return [each.row() for each in self.of("D")]

    @property
    def column(self) -> list[Optional[str]]:
        """The first value of every row."""
        return [row[0] for row in self.rows]

    @property
    def tags(self) -> list[str]:
        return [each.body[:-1].decode() for each in self.of("C")]

    @property
    def errors(self) -> list[dict[str, str]]:
        return [each.fields() for each in self.of("E")]

    @property
    def sqlstates(self) -> list[str]:
        return [error["C"] for error in self.errors]

    @property
    def statuses(self) -> str:
        """The transaction status of each ReadyForQuery."""
        return "".join(each.body.decode() for each in self.of("Z"))

    def checked(self) -> "Reply":
        if self.errors:
            raise ServerError(self.errors[0])
        return self


class ServerError(Exception):
    def __init__(self, fields: dict[str, str]) -> None:
        super().__init__(f"{fields.get('C')}: {fields.get('M')}")
        self.fields = fields
        self.sqlstate = fields.get("C")
