"""Plays scripts on two equal databases, one of them behind pgfan."""

import contextlib
import random
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterator, Optional

from harness import wire
from harness.client import Client, Closed
from harness.pgfan import Pgfan
from harness.postgres import Postgres
from harness.system import PATIENCE
from harness.wire import Message

from .generator import NAMES, Generator, Profile
from .replies import Replies, is_excused
from .rival import Rival
from .script import Batch, Item, Script, Step
from .statements import FINAL_STATE

SESSION_LENGTH = 40

# Only the direct connection gets this. Its replies show where a step's replies end.
_END_LENGTH = 8
_END = wire.close_portal("end") * _END_LENGTH + wire.FLUSH

# In transaction mode, until its transaction ends, a RESET of application_name gives the name with
# which the backend was opened. So all clients have the same.
_NAME = {"application_name": "differential"}

_RESET = "call reset_everything()"

_FINAL = (
    Batch((Item("synced", "", (wire.describe_statement(),)),)),
    Batch(tuple(Item("query", sql) for sql in FINAL_STATE)),
    Batch(tuple(Item("synced", "", (wire.describe_statement(name),)) for name in NAMES)),
)


@dataclass(frozen=True)
class Difference:
    script: Script
    agreed: list[Message]
    direct: Message
    proxied: object

    def __str__(self) -> str:
        before = " ".join(message.kind for message in self.agreed[-40:])
        return (f"{self.script}\nin the last batch, after: {before}\n"
                f"  direct: {self.direct!r}\n  pgfan:  {self.proxied!r}")


class Runner(contextlib.ExitStack):
    def __init__(self, server: Postgres, profile: Profile) -> None:
        super().__init__()
        self.profile = profile
        # Sessions that were served by more than one backend.
        self.moved_sessions = 0
        self._patience = PATIENCE
        self._version = server.version
        server.sql("do $$ begin create role reader role app; "
                   "exception when duplicate_object then end $$")
        template = server.create_database()
        self.callback(template.drop)
        template.setup(Path(__file__).with_name("schema.sql").read_text())
        self._last_oid = template.admin.number("select max(oid) from pg_class")
        template.admin.close()
        self._databases = [server.create_database(template.name) for _ in range(2)]
        for database in self._databases:
            self.callback(database.drop)
        self._databases[1].setup(
            "create or replace function nap(milliseconds int) returns boolean language sql "
            "return pg_sleep(milliseconds / 1000.0) is not null")
        self.pgfan = self.enter_context(Pgfan(self._databases[1].address, {
            "pool": {"mode": profile.mode},
            "fanout": {"min_gain": "0ms", "safe_functions": ["nap"],
                       "read_ahead": profile.read_ahead, "read_ahead_gap": "1s",
                       "group_commit": profile.group_commit}}))
        self._janitors = [self._databases[0].connect(), self.pgfan.connect(_NAME)]

    def run(self, first_seed: int, batches: int) -> Iterator[tuple[int, Difference]]:
        """Plays a session for each seed from the first on, and gives those that differ."""
        for done in range(0, batches, SESSION_LENGTH):
            seed = first_seed + done // SESSION_LENGTH
            if seed % 50 == 0:
                for database in self._databases:
                    database.admin.run("vacuum pg_class, pg_attribute, pg_depend, pg_type, pg_proc")
            script = Generator(seed, self.profile, self._version).script(SESSION_LENGTH)
            if difference := self.play(replace(script, batches=script.batches + _FINAL)):
                yield seed, difference

    def play(self, script: Script) -> Optional[Difference]:
        for janitor in self._janitors:
            janitor.send(wire.query(_RESET))
        for janitor in self._janitors:
            reply = janitor.until_ready()
            # The last session may still have been at work when it left.
            while reply.sqlstates == ["40P01"]:
                reply = janitor.query(_RESET)
            reply.checked()
        pooled = self.profile.mode == "transaction"
        with contextlib.ExitStack() as stack:
            direct, proxied = (stack.enter_context(address.connect(script.startup, **_NAME))
                               for address in (self._databases[0].address, self.pgfan.address))
            proxied.socket.settimeout(self._patience)
            # Backends are shared only among clients with the same start-up parameters.
            rivals = [Rival(stack.enter_context(self.pgfan.connect(script.startup, **_NAME)),
                            tenant) for tenant in ("t0", "rival") if pooled]
            expected, actual = (Replies(c, self._last_oid, pooled) for c in (direct, proxied))
            for index, batch in enumerate(script.batches):
                rng = random.Random(str(batch))
                agreed: list[Message] = []
                for rival in rivals:
                    rival.move(rng)
                for step in batch.steps():
                    try:
                        wanted = _ask(direct, expected, step)
                    except Closed:
                        raise AssertionError(f"PostgreSQL hung up on {batch}") from None
                    data = b"".join(step.messages)
                    proxied.send_split(data, [int(cut * len(data)) for cut in batch.cuts])
                    for message in wanted:
                        found = _next(actual)
                        if found != message and not (pooled and is_excused(message, found)):
                            self._end_transactions()
                            played = replace(script, batches=script.batches[:index + 1])
                            return Difference(played, agreed, message, found)
                        agreed.append(message)
            self.moved_sessions += len(actual.pids) > 1
        return None

    def _end_transactions(self) -> None:
        """A session that hangs must not keep its locks from the next."""
        self._databases[1].terminate(*self._databases[1].backends("xact_start is not null"))

    def minimise(self, difference: Difference, seconds: float = 15) -> Difference:
        """Drops whatever a difference of the same kind does not need."""
        deadline = time.monotonic() + seconds
        self._patience = 1
        shrunk = True
        while shrunk:
            shrunk = False
            for size in (16, 4, 1, 0):
                skip = 0
                while time.monotonic() < deadline:
                    candidates = list(_smaller(difference.script, size))
                    if skip >= len(candidates):
                        break
                    found = self.play(candidates[skip])
                    if found and found.direct.kind == difference.direct.kind:
                        difference, shrunk = found, True
                    else:
                        skip += 1
        self._patience = PATIENCE
        return difference


def _ask(client: Client, replies: Replies, step: Step) -> list[Message]:
    client.send(*step.messages, _END)
    found: list[Message] = []
    if step.ends_with == "ready":
        while "".join(each.kind for each in found[-_END_LENGTH - 1:]) != "Z" + "3" * _END_LENGTH:
            found.append(replies.next())
        return found[:-_END_LENGTH]
    # There is no Sync, so either every Close is answered or an error ends the replies.
    closes = _END_LENGTH + sum(message[:1] == b"C" for message in step.messages)
    while closes:
        found.append(replies.next())
        closes -= found[-1].kind == "3"
        if found[-1].kind == "E":
            return found
    return found[:-_END_LENGTH]


def _next(replies: Replies) -> object:
    try:
        return replies.next()
    except (Closed, TimeoutError) as failure:
        return failure


def _smaller(script: Script, size: int) -> Iterator[Script]:
    """Without a run of `size` batches; or, for size 0, with one detail less."""
    batches = script.batches

    def changed(at: int, count: int, *others: Batch) -> Script:
        return replace(script, batches=batches[:at] + others + batches[at + count:])

    if size:
        yield from (changed(at, size) for at in range(0, len(batches) - size, size))
        return
    if script.startup:
        yield replace(script, startup={})
    for at, batch in enumerate(batches):
        if batch.cuts:
            yield changed(at, 1, replace(batch, cuts=()))
        for drop in range(len(batch.items) if len(batch.items) > 1 else 0):
            yield changed(at, 1, replace(batch, items=batch.items[:drop] + batch.items[drop + 1:]))
