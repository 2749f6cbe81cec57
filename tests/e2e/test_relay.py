"""The rest of the protocol passes through unchanged."""

import hashlib
import random

import pytest

from harness import wire
from harness.gate import gated
from harness.system import wait_until
from harness.waves import SLOW


def test_the_greeting_reports_the_servers_parameters(pgfan, db):
    startup = {"application_name": "greeter", "client_encoding": "'utf-8'", "DateStyle": "German"}
    assert pgfan.connect(startup).parameters == db.connect(startup).parameters


def test_copy_in_both_directions(judge):
    judge.setup("create table t (n int, text text)")
    data = "".join(f"{n}\t{'x' * (n % 300)}\n" for n in range(5000)).encode()

    def play(client):
        client.send(wire.query("copy t from stdin"))
        client.until("G")
        client.exchange(*(wire.copy_data(data[at:at + 70001]) for at in range(0, len(data), 70001)),
                        wire.COPY_DONE)
        copy_out = "copy (table t order by n) to stdout"
        client.batch("one_query", [SLOW, "select 1", copy_out, "select 2"])

    assert b"".join(message.body for message in judge(play).of("d")) == data


def test_notices_come_in_their_place(judge, form):
    judge.setup("create function noisy(n int) returns int stable language plpgsql as "
                "$$ begin raise notice 'saw %', n; return n; end $$")
    reads = [SLOW] + [f"select noisy(g) from generate_series({n}, 3) g" for n in (1, 2, 3)]
    assert judge(lambda client: client.batch(form, reads)).kinds.count("N") == 6


def test_a_notification_reaches_an_idle_listener(pgfan, direct):
    listener = pgfan.connect()
    listener.run("listen news")
    pgfan.connect().run("select 1")
    direct.run("notify news, 'hello'")
    assert listener.read() == ("A", direct.cancel_key[:4] + b"news\0hello\0")


def test_a_notification_is_not_lost_during_a_wave(pgfan, direct, gate, form):
    listener = pgfan.connect()
    listener.run("listen news")
    readies = listener.start(form, gated(3))
    gate.await_keys(0, 1, 2)
    direct.run("notify news")
    gate.open()
    reply = listener.until_ready(readies) + listener.query("select 1")
    assert [message.kind for message in reply].count("A") == 1


@pytest.mark.threads
def test_a_cancel_finds_its_client_on_any_thread(start_pgfan, mode, gate):
    pgfan = start_pgfan(threads=2)
    clients = [pgfan.connect() for _ in range(5)]
    for client, sql in zip(clients, gated(5)):
        client.send(wire.query(sql))
    for key, client in enumerate(clients):
        gate.await_keys(*range(key, 5))
        client.cancel()
        assert client.until_ready().sqlstates == ["57014"]
        assert client.value("select 1") == "1"


def test_a_cancel_with_a_wrong_key_does_nothing(pgfan, gate):
    client = pgfan.connect()
    client.send(wire.query("select gate()"))
    gate.await_keys(0)
    client.cancel_key = client.cancel_key[:-1] + bytes([client.cancel_key[-1] ^ 1])
    client.cancel()
    gate.open()
    assert client.until_ready().column == ["t"]


def test_huge_messages_pass_in_both_directions(pgfan):
    text = random.Random(1).randbytes(10 << 20).hex()
    digest = hashlib.md5(text.encode()).hexdigest()
    client = pgfan.connect()
    assert client.value(f"select md5('{text}')") == digest
    reply = client.exchange(wire.statement(SLOW), wire.statement(f"select md5('{text}')"),
                            wire.statement("select $1::text", [text]), wire.SYNC)
    assert (reply.column[1], reply.column[2] == text) == (digest, True)
    client.exchange(wire.parse(f"select md5('{text}')", "big"), wire.SYNC).checked()
    assert client.exchange(wire.prepared("big"), wire.SYNC).column == [digest]


def test_a_client_that_does_not_read_pauses_the_server(start_pgfan, mode, db, gate, form):
    client = start_pgfan(fanout={"buffer_per_client": "1MiB"}).connect()
    readies = client.start(form, [
        f"select {n}, repeat('x', 500000) from generate_series(1, 60) where (select gate({n}))"
        for n in range(3)])
    gate.await_keys(0, 1, 2)
    gate.open()
    wait_until(lambda: len(db.backends("wait_event = 'ClientWrite'")) == 3, "three paused servers")
    assert client.until_ready(readies).column == [str(n) for n in range(3) for _ in range(60)]


DEEP_SQL = {
    "operators": "select " + "+" * 5000 + "1",
    "sum": "select 1" + "+1" * 30000,
    "parentheses": "select " + "(" * 30000 + "1" + ")" * 30000,
    "subqueries": "select " + "(select " * 1500 + "1" + ")" * 1500,
    "list": "select 1 in (" + ",".join(map(str, range(100_000))) + ")",
    "comments": "select 1 " + "/* " * 5000 + "*/ " * 5000,
}


@pytest.mark.parametrize("name", DEEP_SQL)
def test_deep_or_huge_sql_gets_the_servers_answer(start_pgfan, direct, name):
    pgfan = start_pgfan(threads=1)
    client, other = pgfan.connect(), pgfan.connect()
    for form in ("one_query", "one_sync"):
        statements = ["select 1", DEEP_SQL[name], "select 2"]
        client.start(form, statements)
        assert other.value("select 3") == "3"
        assert client.until_ready() == direct.batch(form, statements)
