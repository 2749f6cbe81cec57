"""Makes a session from a seed. It never sees a reply, so a seed always gives the same bytes."""

import itertools
import random
import re
import struct
from dataclasses import dataclass, replace
from typing import Iterator, Mapping, Sequence

from harness import wire

from . import statements
from .script import Batch, Item, Script, Sending

INT4 = 23
INT4_PLUS = 177
NAMES = ("s1", "s2", "s3", "s4", "s5", "s6")
STARTUPS: list[dict[str, str]] = [
    {}, {}, {"TimeZone": "Pacific/Fiji"},
    {"options": "-c app.tenant=t1 --search_path=other,public"},
]
_SENDING: dict[str, Sequence[Sending]] = {
    "one_query": ["query"], "many_queries": ["query"], "one_sync": ["open"],
    "many_syncs": ["synced"], "mixed": ["query", "synced", "synced", "open", "open", "flushed"],
}


@dataclass(frozen=True)
class Profile:
    mode: str = "session"
    read_ahead: bool = False
    group_commit: bool = False
    # Families of statements or oddities to leave out.
    without: frozenset[str] = frozenset()


class Generator:
    def __init__(self, seed: int, profile: Profile, server_version: int) -> None:
        self.rng = rng = random.Random(seed)
        self.profile = profile
        # PostgreSQL 18 mistakes its transaction state after an Execute and then a Query with no
        # Sync between them, and soon raises XX000. There it is no judge.
        self.sync_before_query = server_version >= 18
        barriers = dict(statements.BARRIERS)
        if profile.mode == "session":
            barriers.update(statements.SESSION_MODE_BARRIERS)
        # A session keeps to a few families, so that their statements meet each other.
        self.barriers = {name: templates for name, templates in barriers.items()
                         if name == "set" or rng.random() < 0.25}
        # Whether a named statement notices that a name is now shadowed is the server's choice.
        self.gives_names = not self.barriers.keys() & {"shadow", "temp"}
        self.trouble = rng.choice([0, 0.02, 0.08])
        # With a short nap, home and the helpers race for the reads behind it.
        self.nap = rng.choice([2, 4, 9])
        # Guesses at the session's state. A wrong one only gives an error, which is compared too.
        self.in_transaction = False
        self.prepared: dict[str, int] = {}
        self.unnamed_may_copy = False

    def script(self, length: int) -> Script:
        startup = self.rng.choice(STARTUPS)
        batches: list[Batch] = []
        while len(batches) < length:
            batches += self._batches()
        return Script(startup, tuple(batches[:length]))

    def _chance(self, probability: float, family: str = "") -> bool:
        return self.rng.random() < probability and family not in self.profile.without

    def _pick(self, families: Mapping[str, Sequence[str]]) -> str:
        allowed = [name for name in families if name not in self.profile.without]
        if not allowed:
            return "select 0"
        [name] = self.rng.choices(allowed, [len(families[name]) ** 0.7 for name in allowed])
        return self.rng.choice(families[name]).format(
            n=self.rng.randint(1, 4), k=self.rng.randint(7, 20), t=f"t{self.rng.randrange(3)}")

    def _batches(self) -> Iterator[Batch]:
        rng = self.rng
        if self.profile.read_ahead and self._chance(0.4):
            yield from self._page()
        elif self._chance(0.02, "pid"):
            yield Batch((Item("query", statements.BARRIERS["pid"][0]),))
        elif self.profile.group_commit and self._chance(0.4):
            sending = _SENDING[rng.choice(["many_syncs", "many_queries"])][0]
            yield Batch(tuple(
                self._statement(self._pick(statements.WRITES), sending) if self._chance(0.9)
                else self._item(sending) for _ in range(rng.randint(2, 14))))
        else:
            yield self._batch()

    def _page(self) -> Iterator[Batch]:
        account = self.rng.randint(1, 6)
        sending: Sending = "synced" if self._chance(0.5) else "query"
        for template in statements.PAGE:
            if self._chance(0.1):
                yield Batch((self._item(sending),))
            account += self._chance(0.05)
            yield Batch((Item(sending, template.replace("@", str(account)),
                              (wire.parse(template.replace("@", "$1")), wire.bind([account]),
                               wire.describe_portal(), wire.execute())),))

    def _batch(self) -> Batch:
        rng = self.rng
        form = rng.choice(list(_SENDING))
        count = rng.choice([1, 2, 3, 3, 4, 4, 5, 6, 8, 12])
        items = [self._item(rng.choice(_SENDING[form])) for _ in range(count)]
        if count > 1 and self._chance(0.7):
            nap = statements.NAP.format(n=self.nap)
            items.insert(rng.choice([0, 0, 0, 1, count // 2]),
                         self._statement(nap, rng.choice(_SENDING[form])))
        if form == "one_sync" and self._chance(0.15, "await"):
            at = rng.randrange(count)
            if not any(wire.SYNC in item.extended for item in items[:at + 1]):
                items[at] = replace(items[at], sending="awaited")
        cuts = sorted(round(rng.random(), 3) for _ in range(rng.choice([0, 0, 0, 1, 2, 5])))
        return Batch(tuple(items), form == "one_query", tuple(cuts), self.sync_before_query)

    def _item(self, sending: Sending) -> Item:
        rng = self.rng
        if self._chance(0.13 if self.in_transaction else 0.05, "transaction"):
            ends = self.in_transaction != self._chance(0.05)
            sql = rng.choice(statements.ENDS if ends else statements.BEGINS)
            self.in_transaction = not ends or "chain" in sql
            return self._statement(sql, sending)
        if sending != "query" and self._chance(self.trouble, "oddity"):
            return Item(sending, "", self._oddity())
        if self._chance(self.trouble / 4, "copy_in"):
            return self._copy_in(sending)
        if self._chance(self.trouble):
            return self._statement(self._pick(statements.ERRORS), sending)
        if self._chance(0.13):
            sql = self._pick(self.barriers)
            # Prepared again on another backend, these describe what they would give now.
            steady = self.profile.mode == "session" or not sql.startswith(("execute", "fetch"))
            return self._statement(sql, sending, may_name=self._chance(0.3) and steady)
        if self._chance(0.05):
            return self._statement(self._pick(statements.WRITES), sending)
        if self._chance(0.02):
            return self._statement(self._pick(statements.UNNAMED_READS), sending, may_name=False)
        if sending != "query" and self.prepared and self._chance(0.25):
            name = rng.choice(sorted(self.prepared))
            return Item(sending, "", self._run(name, self.prepared[name]))
        return self._statement(self._pick(statements.READS), sending)

    def _statement(self, template: str, sending: Sending, may_name: bool = True) -> Item:
        inline = re.sub("@", lambda _: str(self.rng.randint(1, 8)), template)
        if sending == "query":
            return Item(sending, inline)
        sql, count = inline, 0
        if self._chance(0.7):
            numbers = itertools.count(1)
            sql, count = re.subn("@", lambda _: f"${next(numbers)}", template)
        name = ""
        messages = []
        if may_name and self.gives_names and self._chance(0.2, "named"):
            name = self.rng.choice(NAMES)
            if name in self.prepared and self._chance(0.95):
                messages.append(wire.close_statement(name))
            self.prepared[name] = count
        typed = self._chance(0.5)
        messages.append(wire.parse(sql, name, [INT4] * count * typed))
        if self._chance(0.1):
            messages.append(wire.describe_statement(name))
        return Item(sending, inline, (*messages, *self._run(name, count, binary=typed)))

    def _run(self, name: str, count: int, binary: bool = False) -> tuple[bytes, ...]:
        numbers = [self.rng.randint(1, 8) for _ in range(count)]
        binary = binary and self._chance(0.5)
        values: list[wire.Value] = [struct.pack("!i", n) if binary else n for n in numbers]
        if values and self._chance(0.03):
            values[0] = None
        portal = "q" if self._chance(0.03, "portal") else ""
        limit = self.rng.choice([1, 1, 3, 100]) if self._chance(0.08, "limit") else 0
        messages = [wire.bind(values, name, portal, [1] * binary, [1] * self._chance(0.25))]
        if self._chance(0.7):
            messages.append(wire.describe_portal(portal))
        messages.append(wire.execute(portal, limit))
        if limit and self._chance(0.4):
            messages.append(wire.execute(portal, self.rng.choice([0, 2])))
        if portal and self._chance(0.8):
            messages.append(wire.close_portal(portal))
        return tuple(messages)

    def _copy_in(self, sending: Sending) -> Item:
        sql = self.rng.choice(["copy events from stdin"] * 4 + ["copy nowhere from stdin"])
        row = self.rng.choice(["2024-02-02\t1\n"] * 3 + ["never\t1\n"])
        end = wire.copy_fail("changed my mind") if self._chance(0.2) else wire.COPY_DONE
        self.unnamed_may_copy |= sending != "query"
        return Item(sending, sql, (wire.parse(sql), wire.bind(), wire.execute()),
                    (wire.copy_data(row[:5]), wire.copy_data(row[5:]), end))

    def _oddity(self) -> tuple[bytes, ...]:
        name = self.rng.choice(NAMES)
        read = wire.parse("select id from items order by id")
        oddities: dict[str, tuple[bytes, ...]] = {
            "nothing": (),
            "rebind": (wire.bind(), wire.execute(), *[wire.COPY_DONE] * self.unnamed_may_copy),
            "bind_twice": (read, wire.bind(), wire.execute(), wire.bind(), wire.execute()),
            # Never on its own: executing the portal of a failed Query can crash PostgreSQL 15.
            "execute_again": (read, wire.bind(), wire.execute(), wire.execute()),
            "old_portal": (wire.execute("q", 1),),
            "describe_unnamed": (wire.describe_statement(),),
            "describe_portal": (wire.describe_portal(),),
            "describe_named": (wire.describe_statement(name),),
            "close_named": (wire.close_statement(name),),
            "close_unnamed": (wire.close_statement(), wire.describe_statement()),
            "parse_only": (read,),
            "bind_only": (read, wire.bind()),
            "two_commands": (wire.parse("select 1; select 2"), wire.bind(), wire.execute()),
            "wrong_count": (read, wire.bind([1, 2, 3]), wire.execute()),
            "wrong_count_named": (wire.bind([1] * 9, name), wire.execute()),
            "wrong_formats": (read, wire.bind(result_formats=[0, 1, 0]), wire.execute()),
            "bad_value": (wire.parse("select $1::int"), wire.bind(["x"]), wire.execute()),
            "bad_encoding": (wire.parse(b"select '\xff'"), wire.bind(), wire.execute()),
            "now_value": (wire.parse("select 'now:' || extract(epoch from $1::timestamptz)"),
                          wire.bind(["now"]), wire.execute()),
            "stray_copy": (wire.copy_data("x"), wire.COPY_DONE),
            "function_call": (wire.SYNC, wire.function_call(INT4_PLUS, [1, 2])),
        }
        kind = self.rng.choice(list(oddities))
        if kind == "close_named":
            self.prepared.pop(name, None)
        return () if kind in self.profile.without else oddities[kind]
