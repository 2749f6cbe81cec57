"""Listening, signals, descriptors and the log."""

import contextlib
import json
import re
import signal
import subprocess
import time

import pytest

from harness import wire
from harness.gate import gated
from harness.pgfan import PGFAN_BIN
from harness.system import PATIENCE, free_port, wait_until
from harness.wire import ServerError


def start_again(proxy, *arguments):
    return subprocess.run([PGFAN_BIN, "--config", proxy.config_file, *arguments],
                          capture_output=True, text=True, timeout=PATIENCE)


def test_a_port_in_use_is_named(start_pgfan):
    proxy = start_pgfan()
    for port, arguments in [(proxy.port, ["--metrics-listen", ""]),
                            (proxy.metrics_port, ["--listen", "127.0.0.1:0"])]:
        second = start_again(proxy, *arguments)
        assert second.returncode == 1
        assert f"cannot listen on 127.0.0.1:{port}: Address already in use" in second.stderr


def test_a_unix_socket_is_taken_over_only_when_stale(start_pgfan, tmp_path):
    path = tmp_path / ".s.PGSQL.6432"
    port = free_port()
    first = start_pgfan(listen=[str(path), f"127.0.0.1:{port}"])
    local = first.address.but(host=str(tmp_path), port=6432)
    second = start_again(first, "--listen", str(path), "--metrics-listen", "")
    assert second.returncode == 1 and "in use" in second.stderr
    for address in (local, first.address.but(port=port)):
        with address.connect() as client:
            assert client.value("select 1") == "1"
    first.stop()
    assert not path.exists()

    with subprocess.Popen([PGFAN_BIN, "--upstream", local.dsn, "--listen", path,
                           "--metrics-listen", ""], stderr=subprocess.PIPE) as killed:
        killed.stderr.readline()
        killed.kill()
    assert path.is_socket()
    third = start_pgfan(listen=str(path))
    with local.connect() as client:
        assert client.value("select 2") == "2"

    path = tmp_path / "precious"
    path.write_text("data")
    assert start_again(third, "--listen", str(path), "--metrics-listen", "").returncode == 1
    assert path.read_text() == "data"


@pytest.mark.threads
def test_a_reload_reaches_connected_clients(start_pgfan, gate):
    proxy = start_pgfan(fanout={"max_per_client": 2})
    client = proxy.connect(application_name="reports")

    def await_width(width):
        gate.close()
        readies = client.start("one_sync", gated(4))
        gate.await_keys(*range(width))
        gate.open()
        assert client.until_ready(readies).column == ["0", "1", "2", "3"]

    await_width(2)
    proxy.reload({"fanout": {"rules": [{"application_name": "reports", "max_per_client": 4}]}})
    await_width(4)


def test_a_bad_reload_changes_nothing_and_says_why(start_pgfan):
    proxy = start_pgfan()
    client = proxy.connect()
    proxy.write_config({"log": {"level": "error", "format": "json"}, "pool": {"max_clients": "1"}})
    proxy.process.send_signal(signal.SIGHUP)
    proxy.await_metric("pgfan_reload_failures_total", 1)
    assert re.search(r"Z error reload failed.*pgfan.toml:\d+: pool.max_clients must be an integer",
                     proxy.log())
    assert proxy.metric("pgfan_reloads_total") == 0
    assert client.value("select 1") == proxy.connect().value("select 1") == "1"


def test_keys_that_need_a_restart_keep_their_value(start_pgfan):
    proxy = start_pgfan()
    proxy.reload({"listen": "127.0.0.1:0", "threads": 7, "pool": {"mode": "transaction"},
                  "metrics": {"listen": ""}})
    assert re.findall(r"warn (\S+) keeps its old value", proxy.log()) == [
        "listen", "threads", "pool.mode", "metrics.listen"]
    assert proxy.connect().value("select 1") == "1"
    assert json.loads(proxy.get("/batches.json")[1])["mode"] == "session"


@pytest.mark.threads
@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_lets_transactions_finish(pgfan, direct, stop):
    direct.run("create table t (n int)")
    idle, busy = pgfan.connect(), pgfan.connect()
    idle.run("select 1")
    busy.run("begin; insert into t values (1)")
    pgfan.process.send_signal(stop)

    assert idle.until_closed().sqlstates == ["57P01"]
    with pytest.raises(ConnectionRefusedError):
        pgfan.connect()
    assert pgfan.get("/readyz") == (503, "draining\n")
    assert pgfan.get("/healthz")[0] == 200
    busy.run("insert into t values (2)")
    assert busy.run("commit").tags == ["COMMIT"]
    assert pgfan.process.wait(PATIENCE) == 0
    assert direct.value("select count(*) from t") == "2"


@pytest.mark.threads
@pytest.mark.parametrize("timeout, signals", [("50ms", 1), ("1h", 2)])
def test_a_stop_does_not_wait_for_ever(start_pgfan, gate, direct, timeout, signals):
    direct.run("create table t (n int)")
    proxy = start_pgfan(shutdown_timeout=timeout)
    proxy.connect().run("begin; insert into t values (1)")
    proxy.connect().start("one_sync", gated(3))
    gate.await_count(3)
    for _ in range(signals):
        proxy.process.terminate()
        wait_until(lambda: "stopping" in proxy.log())
    assert proxy.process.wait(PATIENCE) == 0
    assert "closing the clients that remain" in proxy.log()
    assert direct.value("select count(*) from t") == "0"


def test_running_out_of_descriptors_is_told_and_passes(start_pgfan):
    proxy = start_pgfan(pool={"mode": "transaction"}, wrapper=["prlimit", "--nofile=64:128"])
    began = time.monotonic()
    clients = []
    with pytest.raises(ServerError, match="53300: pgfan is out of file descriptors"):
        for _ in range(128):
            # One that is being turned away gets only two seconds to log in.
            with contextlib.suppress(ConnectionError):
                clients.append(proxy.connect())
    assert len(clients) > 32, "the soft limit was not raised"

    # libpq asks for TLS first, and hides an error that comes in place of the answer.
    def psql_says():
        return subprocess.run(["psql", "-X", proxy.address.url, "-c", ""], capture_output=True,
                              text=True, timeout=PATIENCE).stderr

    wait_until(lambda: re.search("(?s)out of file descriptors.*ulimit", psql_says()), "the error")
    warnings = proxy.log().count("out of file descriptors")
    assert 1 <= warnings <= 1 + (time.monotonic() - began) // 10
    assert clients[0].batch("one_sync", ["select 1", "select 2"]).column == ["1", "2"]

    # Silent connections take the very last descriptors, but only for those two seconds.
    silent = [proxy.address.open_socket() for _ in range(60)]
    wait_until(lambda: proxy.descriptors() == 128 or silent.append(proxy.address.open_socket()))
    for client in silent + clients:
        client.close()
    proxy.await_metric("pgfan_clients", 0)
    wait_until(lambda: proxy.descriptors() < 64)
    assert proxy.connect().value("select 3") == "3"


def test_the_log_is_quiet_when_all_is_well(pgfan):
    client = pgfan.connect()
    client.batch("one_sync", ["select 1", "select 2"])
    assert client.query("select 1 / 0").sqlstates == ["22012"]
    client.close()
    pgfan.address.open_socket().close()
    pgfan.await_metric("pgfan_clients", 0)
    wait_until(pgfan.log)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z info pgfan \S+ listening on .*\n",
                        pgfan.log())
    assert pgfan.address.password not in pgfan.log()


@pytest.mark.parametrize("format", ["text", "json"])
def test_an_event_is_one_line_whatever_a_client_calls_itself(start_pgfan, format):
    proxy = start_pgfan()
    proxy.reload({"log": {"format": format}})
    before = len(proxy.log())
    with pytest.raises(ServerError):
        proxy.address.but(user=b'odd\n\x1b[2J"\xc2\x9b\xff', password="guessed").connect()
    line = wait_until(lambda: proxy.log()[before:])
    assert line[:-1].isprintable() and "guessed" not in line
    if format == "json":
        event = json.loads(line)
        assert list(event) == ["time", "level", "message"] and "odd" in event["message"]
    else:
        assert "odd" in line


def test_a_closed_log_or_client_does_not_kill_it(db):
    port = free_port()
    with subprocess.Popen([PGFAN_BIN, "--upstream", db.address.dsn, "--listen", f"127.0.0.1:{port}",
                           "--metrics-listen", ""], stderr=subprocess.PIPE) as process:
        try:
            process.stderr.readline()
            process.stderr.close()
            with db.address.but(port=port).connect() as client:
                client.send(wire.query("select generate_series(1, 100000)"))
        finally:
            process.terminate()
    assert process.returncode == 0
