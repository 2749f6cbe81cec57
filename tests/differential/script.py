"""A session as data: what is sent, and where the client waits."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from harness import wire

# How an item is sent: as a Query, or as its extended messages followed by a Sync, by nothing, by
# a Flush, or by a Flush and a wait for the replies.
Sending = Literal["query", "synced", "open", "flushed", "awaited"]


@dataclass(frozen=True)
class Item:
    sending: Sending
    sql: str
    extended: tuple[bytes, ...] = ()
    copy_in: tuple[bytes, ...] = ()


class Step(NamedTuple):
    messages: list[bytes]
    ends_with: Literal["ready", "flush"]


@dataclass(frozen=True)
class Batch:
    items: tuple[Item, ...]
    one_query: bool = False
    # Where the bytes are split, as fractions of their length.
    cuts: tuple[float, ...] = ()
    sync_before_query: bool = False

    def steps(self) -> list[Step]:
        if self.one_query:
            text = "; ".join(item.sql for item in self.items)
            data = [message for item in self.items for message in item.copy_in]
            return [Step([wire.query(text), *data], "ready")]
        steps: list[Step] = []
        messages: list[bytes] = []
        owes_sync = False
        for item in self.items:
            if item.sending == "query":
                if owes_sync and self.sync_before_query:
                    messages.append(wire.SYNC)
                    owes_sync = False
                messages += [wire.query(item.sql), *item.copy_in]
                continue
            messages += item.extended
            if item.copy_in:
                # libpq sends a Sync before it knows of the COPY, and another after.
                messages += [wire.SYNC] * (item.sending == "synced") + list(item.copy_in)
            owes_sync = item.sending != "synced"
            if item.sending != "open":
                messages.append(wire.FLUSH if owes_sync else wire.SYNC)
            if item.sending == "awaited":
                steps.append(Step(messages, "flush"))
                messages = []
        return [*steps, Step(messages + [wire.SYNC] * owes_sync, "ready")]

    def __str__(self) -> str:
        text = " | ".join(" ".join(map(_show, step.messages)) for step in self.steps())
        return text + (f"  split at {self.cuts}" if self.cuts else "")


def _show(message: bytes) -> str:
    kind, body = chr(message[0]), message[5:]
    if not body.strip(b"\0") or (kind, body) == ("D", b"P\0"):
        return kind
    if kind in "QP":
        words = body.decode(errors="replace").split("\0")[:1 if kind == "Q" else 2]
        return f"{kind}({', '.join(repr(word) for word in words if word)})"
    return f"{kind}({repr(body)[2:-1]})".replace("\\x0", "\\")


@dataclass(frozen=True)
class Script:
    startup: dict[str, str]
    batches: tuple[Batch, ...]

    def __str__(self) -> str:
        return "\n".join([f"start-up {self.startup}", *map(str, self.batches)])
