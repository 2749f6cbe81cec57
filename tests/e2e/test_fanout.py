"""Waves in each form of batch, and the limits on them."""

import json

import pytest

from harness import wire
from harness.gate import gated
from harness.system import stays, wait_until
from harness.waves import SLOW, one_at_a_time, overlapping


def numbers(count):
    return [str(n) for n in range(count)]


def assert_width(client, gate, width):
    gate.close()
    client.start("one_sync", gated(10))
    gate.await_keys(*range(width))
    stays(lambda: len(gate.keys()) == width, f"{width} statements run")
    gate.open()
    assert client.until_ready().column == numbers(10)


@pytest.mark.threads
def test_the_first_batch_runs_side_by_side(pgfan, direct, gate, form):
    reply = overlapping(pgfan.connect(), gate, form, gated(3), [0, 1, 2])
    assert reply == direct.batch(form, gated(3))
    pgfan.await_metric("pgfan_helper_statements_total", 2)
    pgfan.await_metric("pgfan_waves_total", 1)


def test_default_settings_fan_out_slow_reads(start_pgfan, db, direct, form):
    tables = ["users", "apps", "invoices"]
    db.setup("".join(f"create table {name} as select '{name}' as name;" for name in tables))
    pgfan = start_pgfan(fanout=None)

    def reads(seconds):
        return [f"select * from {name} where (select true from pg_sleep({seconds}))"
                for name in tables]

    client = pgfan.connect()
    client.start(form, reads(60))
    wait_until(lambda: len(db.backends("wait_event = 'PgSleep'")) == 3, "three sleepers")
    assert len(db.backends("application_name = 'pgfan helper'")) >= 2
    client.drop()
    assert pgfan.connect().batch(form, reads(0.1)) == direct.batch(form, reads(0))


def test_replies_keep_their_order_and_stream_when_they_are_next(start_pgfan, gate, form):
    client = start_pgfan().connect()
    large = "select repeat('x', 20000) from generate_series(1, 9) g where g < 9 or gate(0)"
    readies = client.start(form, [large, *gated(3, first=1)])
    gate.await_keys(0, 1, 2, 3)
    gate.open(3, 1)
    gate.await_keys(0, 2)
    assert client.until("D", 7).column == ["x" * 20000] * 7
    gate.open(0)
    early = client.until("C", 2)
    assert early.column[-1] == "1"
    gate.open(2)
    assert client.until_ready(readies - len(early.statuses)).column == ["2", "3"]


@pytest.mark.parametrize("cap", [1, 2, 8])
def test_the_cap_bounds_a_wave(start_pgfan, gate, cap):
    assert_width(start_pgfan(fanout={"max_per_client": cap}).connect(), gate, cap)


def test_a_batch_longer_than_the_cap_keeps_its_connections_busy(pgfan, gate, form):
    client = pgfan.connect()
    readies = client.start(form, gated(7))
    gate.await_keys(0, 1, 2, 3)
    gate.open(0, 1, 2, 3)
    gate.await_keys(4, 5, 6)
    gate.open()
    assert client.until_ready(readies).column == numbers(7)


def test_the_first_matching_rule_sets_the_cap(start_pgfan, db, gate):
    pgfan = start_pgfan(fanout={"rules": [
        {"user": "someone", "max_per_client": 7},
        {"database": "another", "max_per_client": 7},
        {"application_name": "reports", "user": "app", "max_per_client": 6},
        {"application_name": "reports", "max_per_client": 7},
        {"database": db.name, "max_per_client": 2}]})
    assert_width(pgfan.connect(application_name="reports"), gate, 6)
    assert_width(pgfan.connect(application_name="web"), gate, 2)


def test_a_client_can_lower_its_cap_but_not_raise_it(pgfan, gate):
    client = pgfan.connect()
    for setting, width in [("set pgfan.max_fanout = 1", 1), ("set pgfan.max_fanout = 2", 2),
                           ("set pgfan.max_fanout = 9", 4), ("set pgfan.max_fanout = 1", 1),
                           ("reset pgfan.max_fanout", 4),
                           ("begin; set pgfan.max_fanout = 1; rollback", 4)]:
        client.run(setting)
        assert_width(client, gate, width)
    assert_width(pgfan.connect(options="-c pgfan.max_fanout=3"), gate, 3)


def test_a_reload_changes_the_cap_of_a_connected_client(pgfan, gate):
    client = pgfan.connect()
    assert_width(client, gate, 4)
    pgfan.reload({"fanout": {"max_per_client": 2}})
    assert_width(client, gate, 2)


@pytest.mark.threads
def test_max_helpers_holds_over_all_clients_and_threads(start_pgfan, mode, gate):
    pgfan = start_pgfan(threads=2, pool={"max_helpers": 2})
    clients = [pgfan.connect() for _ in range(4)]
    for index, client in enumerate(clients):
        client.start("one_sync", gated(4, first=4 * index))
    gate.await_count(4 + 2)
    stays(lambda: len(gate.keys()) == 4 + 2, "only two helpers are lent")
    gate.open()
    assert [n for client in clients for n in client.until_ready().column] == numbers(16)


@pytest.mark.parametrize("pool", [{"max_helpers": 0}, {"max_connections": 1}], ids=str)
def test_with_no_helper_to_spare_a_batch_runs_on_home(start_pgfan, mode, gate, pool):
    client = start_pgfan(pool=pool).connect()
    for form in wire.FORMS:
        assert one_at_a_time(client, gate, form, gated(3)).checked().column == numbers(3)


def test_a_batch_known_to_gain_little_stays_on_home(start_pgfan):
    pgfan = start_pgfan(fanout={"min_gain": "10s"})
    client = pgfan.connect()
    reads = ["select pg_sleep(0.02)", "select 1 from pg_sleep(0.02)"]
    for _ in range(3):
        client.batch("one_sync", reads).checked()
    before = pgfan.helper_statements()
    for _ in range(3):
        client.batch("one_sync", reads).checked()
    assert pgfan.helper_statements() == before
    assert pgfan.metric("pgfan_home_statements_total", reason="small_gain") > 0


def test_a_slow_batch_that_stays_on_home_is_shown_with_its_reason(pgfan, db):
    db.setup("create table t (note text)")
    write = "insert into t select 'private' from pg_sleep(0.03)"
    pgfan.connect().batch("one_sync", [write, write]).checked()
    [batch] = wait_until(lambda: json.loads(pgfan.get("/batches.json")[1])["batches"])
    [bar] = batch["statements"]
    assert bar["shape"].startswith("2 statements: insert into t") and "private" not in bar["shape"]
    assert (bar["lane"], bar["reason"]) == (0, "write")


def test_the_last_read_under_a_sync_does_not_wait_for_company(start_pgfan):
    pgfan = start_pgfan(fanout={"min_gain": None})
    pgfan.connect().batch("one_sync", ["set work_mem = '5MB'", SLOW]).checked()
    assert pgfan.metric("pgfan_home_statements_total", reason="small_gain") == 1


def test_statements_written_one_at_a_time_join_the_wave(pgfan, gate):
    client = pgfan.connect()
    overlapping(client, gate, "many_syncs", gated(2), [0, 1])
    gate.close()
    for key, sql in enumerate(gated(3)):
        client.send(wire.statement(sql), wire.SYNC)
        gate.await_keys(*range(key + 1))
    gate.open()
    assert client.until_ready(3).column == numbers(3)


def test_a_long_batch(pgfan, form):
    reply = pgfan.connect().batch(form, [SLOW] + [f"select {n}" for n in range(1000)])
    assert reply.checked().column[1:] == numbers(1000)


@pytest.mark.threads
def test_a_killed_helper_goes_unnoticed(pgfan, db, direct, gate, form):
    client = pgfan.connect()
    readies = client.start(form, gated(4))
    gate.await_keys(0, 1, 2, 3)
    db.terminate(gate.pid(2))
    gate.open()
    assert client.until_ready(readies) == direct.batch(form, gated(4))


def test_a_helper_killed_while_it_is_the_head_goes_unnoticed(pgfan, db, direct, gate, form):
    client = pgfan.connect()
    readies = client.start(form, gated(3))
    gate.await_keys(0, 1, 2)
    gate.open(0)
    gate.await_keys(1, 2)
    db.terminate(gate.pid(1))
    gate.open()
    assert client.until_ready(readies) == direct.batch(form, gated(3))


@pytest.mark.threads
def test_a_departing_client_stops_its_helpers(pgfan, gate):
    client = pgfan.connect()
    client.start("one_sync", gated(4))
    gate.await_keys(0, 1, 2, 3)
    client.drop()
    wait_until(lambda: gate.keys() in ([], [0]), "the helpers to stop")
    pgfan.await_metric("pgfan_backends", 0, state="helper")


def test_an_error_stops_the_helpers_behind_it(pgfan, gate):
    client = pgfan.connect()
    client.start("one_sync", ["select 1 / (g - 1) from generate_series(1, 1) g where gate(g - 1)",
                              *gated(2, first=1)])
    gate.await_keys(0, 1, 2)
    gate.open(0)
    assert client.until_ready().sqlstates == ["22012"]
    gate.await_keys()
