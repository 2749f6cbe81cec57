"""Broken input from either side ends quickly and harms no other client."""

import contextlib
import random
import struct

import pytest

from harness import wire
from harness.gate import gated
from harness.relay import Relay
from harness.system import wait_until
from harness.waves import SLOW

# PostgreSQL answers these with an error and goes on.
MALFORMED = [
    wire.message("Q", b"select 1"),
    wire.message("Q", b"select 1; select 2\0more"),
    wire.message("P", b"name"),
    wire.message("P", b"\0select 1\0\0\5"),
    wire.parse("select $1") + wire.message("B", b"\0\0\0\0\0\1\x7f\xff\xff\xff"),
    wire.parse("select $1") + wire.message("B", b"\0\0\0\0\0\1\xff\xff\xff\xfe\0\0"),
    wire.parse("select 1") + wire.bind(result_formats=[7]) + wire.execute(),
    wire.parse("select 1") + wire.bind() + wire.message("E", b"\0"),
    wire.message("D"), wire.message("D", b"X\0"), wire.message("C", b"X\0"), wire.message("B"),
]

# And these by closing the connection.
FATAL = [
    wire.message("?"), wire.message("\0"), wire.message("p", b"secret\0"),
    b"Q" + struct.pack("!i", 3), b"Q" + struct.pack("!i", -1), b"P\x7f\xff\xff\xff",
    b"S" + struct.pack("!i", 1 << 20), b"GET / HTTP/1.1\r\n\r\n",
]


def test_a_malformed_message_gets_the_servers_error(judge):
    for message in MALFORMED:
        print(message)
        data = wire.statement("select pg_sleep(0.01)") + message + wire.SYNC
        assert judge(lambda client: (client.send(data, wire.query("select 'end'")),
                                     client.until("E"), client.until("T"),
                                     client.until_ready())).errors


def test_broken_framing_closes_only_that_client(start_pgfan, mode):
    pgfan = start_pgfan(pool={"max_connections": 3})
    bystander = pgfan.connect()
    bystander.run("set work_mem = '77MB'")
    for garbage in FATAL:
        for before in (b"", wire.batch("many_syncs", ["select 1", "select 2"]).data):
            client = pgfan.connect()
            client.send(before, garbage)
            assert client.until_closed().sqlstates in ([], ["08P01"]), garbage
            assert bystander.value("show work_mem") == "77MB"


def test_half_a_message_is_never_completed_by_the_next_client(start_pgfan, mode, db):
    db.setup("create table t (text text)")
    pgfan = start_pgfan(pool={"max_connections": 1})
    for size in (10, 3_000_000):
        insert = f"insert into t values ('{'x' * size}')"
        for data in (wire.query(insert), wire.statement(insert) + wire.SYNC):
            for cut in (3, len(data) // 2, len(data) - 1):
                client = pgfan.connect()
                client.send(data[:cut])
                client.drop()
                with pgfan.connect() as other:
                    assert other.value("select count(*) from t") == "0"


@pytest.mark.threads
def test_mutated_batches_harm_no_one(pgfan):
    rng = random.Random(1)
    bystander = pgfan.connect()
    for _ in range(150):
        data = bytearray(wire.batch(rng.choice(wire.FORMS), ["select 1", "select 'é'"] * 2).data)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 0xff, rng.randrange(256)])
        with pgfan.address.connect() as client:
            client.send(data)
            client.has_input(0.01)
        assert bystander.batch("one_sync", ["select 3", "select 4"]).column == ["3", "4"]
    bystander.close()
    pgfan.await_metric("pgfan_clients", 0)


FROM_SERVER = {
    "unknown type": (wire.message("?", b"what"), False),
    "impossible length": (b"D" + struct.pack("!i", 2), False),
    "negative length": (b"D" + struct.pack("!i", -5), False),
    "empty ready": (wire.message("Z"), False),
    "half a row": (wire.message("D", b"\0\1\0\0\0\4rows")[:-2], True),
}


def client_port(db, pid):
    return db.admin.number(f"select client_port from pg_stat_activity where pid = {pid}")


@pytest.mark.parametrize("garbage", FROM_SERVER)
def test_garbage_from_the_server(start_pgfan, mode, db, gate, garbage):
    with Relay(db.address) as relay:
        pgfan = start_pgfan(relay.address)
        victim, fanner = pgfan.connect(), pgfan.connect()
        victim.send(wire.query("select gate(9)"))
        fanner.start("one_sync", gated(3))
        gate.await_keys(0, 1, 2, 9)
        for key in (9, 1):
            relay.inject(client_port(db, gate.pid(key)), *FROM_SERVER[garbage])
        assert victim.until_closed().rows == []
        gate.open()
        assert fanner.until_ready().checked().column == ["0", "1", "2"]
        pgfan.stop()


def test_an_idle_backend_that_speaks_is_not_lent_again(start_pgfan, mode, db):
    with Relay(db.address) as relay:
        pgfan = start_pgfan(relay.address)
        with pgfan.connect() as client:
            client.batch("one_sync", [SLOW] * 2).checked()

        def all_gone():
            """One that is still logging in or being reset gets its turn in a later call."""
            total = pgfan.metric("pgfan_backends")
            if total and pgfan.metric("pgfan_backends", state="idle") == total:
                for pid in db.backends():
                    with contextlib.suppress(KeyError, OSError, ValueError):
                        relay.inject(client_port(db, pid), wire.message("D", b"\0\1\0\0\0\4fake"))
            return total == 0 and not db.backends()

        wait_until(all_gone)
        assert pgfan.connect().rows("select 1") == [("1",)]
        pgfan.stop()
