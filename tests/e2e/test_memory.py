"""Memory figures. They need a build without sanitizers."""

import resource

import pytest

from harness import wire
from harness.system import stays, wait_until

pytestmark = pytest.mark.memory

MB = 1 << 20


def test_four_huge_results_to_a_client_that_does_not_read(pgfan, db, gate):
    client = pgfan.connect()
    client.start("one_sync", [
        f"select {n}, repeat('x', 1000000) from generate_series(1, 500) where (select gate({n}))"
        for n in range(4)])
    gate.await_keys(0, 1, 2, 3)
    gate.open()
    wait_until(lambda: len(db.backends("wait_event = 'ClientWrite'")) == 4, "four paused servers")
    stays(lambda: pgfan.memory("VmHWM") < 128 * MB, "memory is bounded", 1)
    for n in range(4):
        client.until("T")
        assert all(client.read().body[6:7] == b"%d" % n for _ in range(500))
    assert client.until_ready().kinds == "CZ"
    assert pgfan.memory("VmHWM") < 128 * MB


def test_a_huge_message_is_never_held_whole(pgfan):
    client = pgfan.connect()
    client.run("select 1; select 2")
    before = pgfan.memory("VmHWM")
    size = 150 * MB
    reply = client.exchange(wire.statement("select length($1)", [b"x" * size]), wire.SYNC)
    assert reply.column == [str(size)]
    assert len(client.query(f"select repeat('x', {size})")[1].body) == size + 6
    client.send(wire.query(f"select repeat('x', {size})"))
    client.until("T")
    client.drop()
    pgfan.await_metric("pgfan_backends", 0, state="home")
    assert pgfan.memory("VmHWM") - before < 32 * MB


def test_a_client_that_only_writes_is_paused(pgfan, gate):
    client = pgfan.connect()
    client.send(wire.query("select gate()"))
    gate.await_keys(0)
    before = pgfan.memory("VmHWM")
    client.socket.settimeout(2)
    with pytest.raises(TimeoutError):
        client.send((wire.statement("select 1") + wire.SYNC) * 3_000_000)
    assert pgfan.memory("VmHWM") - before < 32 * MB
    client.drop()
    gate.open()


def test_five_thousand_clients_on_ten_backends(start_pgfan, db):
    count = 5000
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    pgfan = start_pgfan(pool={"mode": "transaction", "max_connections": 10})

    def burst(clients):
        for index, client in enumerate(clients):
            client.send(wire.statement("select $1::int, repeat('x', 2000)", [index]), wire.SYNC)
        for index, client in enumerate(clients):
            assert client.until_ready().column == [str(index)]

    burst([pgfan.connect() for _ in range(50)])
    before = pgfan.memory()
    burst([pgfan.connect() for _ in range(count)])
    assert len(db.backends()) <= 10
    each = (pgfan.memory() - before) / count
    print(f"{each:.0f} bytes a client")
    assert each < 3000
