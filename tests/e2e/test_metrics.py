"""The HTTP endpoint, and the dashboard and alerts that read it."""

import json
import re
import signal
import socket
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from harness import wire
from harness.gate import gated
from harness.pgfan import ROOT
from harness.system import PATIENCE, free_port, wait_until

MONITORING = ROOT / "deploy" / "monitoring"


@pytest.mark.threads
def test_metrics_follow_a_wave_and_pass_promtool(pgfan, gate, direct):
    direct.run("create table t (n int)")
    series = set(pgfan.metrics())
    client = pgfan.connect()
    readies = client.start("one_sync", gated(3) + ["insert into t values (1)"])
    gate.await_keys(0, 1, 2)
    pgfan.await_metric("pgfan_clients", 1)
    pgfan.await_metric("pgfan_backends", 1, state="home")
    pgfan.await_metric("pgfan_backends", 2, state="helper")
    gate.open()
    client.until_ready(readies)

    for name, value in {"statements_total": 4, "helper_statements_total": 2, "waves_total": 1,
                        "wave_width_sum": 3, "wave_duration_seconds_count": 1,
                        "batch_duration_seconds_count": 1, "logins_total": 1}.items():
        pgfan.await_metric(f"pgfan_{name}", value)
    pgfan.await_metric("pgfan_home_statements_total", 1, reason="write")
    wait_until(lambda: pgfan.metric("pgfan_time_saved_seconds_total") > 0, "time to be saved")
    client.close()
    pgfan.await_metric("pgfan_clients", 0)
    pgfan.await_metric("pgfan_backends", 0, state="helper")

    assert set(pgfan.metrics()) == series
    subprocess.run(["promtool", "check", "metrics"], input=pgfan.get("/metrics")[1], text=True,
                   check=True)


def exchange(proxy, request):
    with socket.create_connection(("127.0.0.1", proxy.metrics_port), PATIENCE) as sock:
        sock.sendall(request)
        return sock.makefile("rb").read()


def test_odd_requests_get_a_quick_answer(start_pgfan):
    proxy = start_pgfan()
    for request, status in [
        (b"GET /healthz?verbose HTTP/1.0\r\n\r\n", b"200"),
        (b"GET /absent HTTP/1.1\r\n\r\n", b"404"),
        (b"POST /metrics HTTP/1.1\r\nContent-Length: 999999999999\r\n\r\n", b"405"),
        (b"\x16\x03\x01 not http\r\n\r\n", b"400"),
        (b"GET /" + b"a" * 100_000, b"414"),
        (b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 100_000, b"400"),
        (b"GET /healthz HTTP/1.1\r\nRange: bytes=" + b"0-," * 2500 + b"0-\r\n\r\n", b"200"),
    ]:
        response = exchange(proxy, request)
        assert response.split()[1] == status and len(response) < 1000, request[:40]
    assert exchange(proxy, b"HEAD /metrics HTTP/1.1\r\n\r\n").endswith(b"\r\n\r\n")


def test_silent_connections_do_not_lock_out_a_health_check(start_pgfan):
    proxy = start_pgfan()
    before = proxy.descriptors()
    silent = [socket.create_connection(("127.0.0.1", proxy.metrics_port)) for _ in range(200)]
    assert proxy.get("/healthz") == (200, "ok\n")
    assert proxy.descriptors() < before + 80
    for sock in silent:
        sock.close()


@pytest.fixture
def prometheus(tmp_path):
    """Starts the shipped config against a pgfan, and gives a function that runs a query."""
    servers = []
    port = free_port()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(expression):
        url = f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(expression)}"
        with opener.open(url, timeout=PATIENCE) as response:
            return json.load(response)["data"]["result"]

    def start(proxy):
        config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "200ms", "evaluation_interval": "200ms"}
        config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
        [job] = config["scrape_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{proxy.metrics_port}"]}]
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        with open(tmp_path / "log", "w") as log:
            servers.append(subprocess.Popen(
                ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                 f"--web.listen-address=127.0.0.1:{port}"], cwd=tmp_path, stderr=log))
        wait_until(lambda: "Server is ready" in (tmp_path / "log").read_text())
        wait_until(lambda: query("up == 1"), "the first scrape", 2 * PATIENCE)
        return query

    yield start
    for server in servers:
        server.kill()
        server.wait()


def test_every_query_of_the_dashboard_and_the_alerts_works(start_pgfan, prometheus, gate):
    proxy = start_pgfan(pool={"mode": "transaction", "max_connections": 2})
    query = prometheus(proxy)
    rules = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]
    # A scrape that a slow machine lets time out raises PgfanDown for a moment.
    wait_until(lambda: not query("ALERTS"), "all to be well")

    first, second, third = proxy.connect(), proxy.connect(), proxy.connect()
    readies = first.start("one_sync", gated(2))
    gate.await_count(2)
    gate.open()
    first.until_ready(readies)

    # One trouble of each kind.
    pid = first.run("listen news; select pg_backend_pid()").column[0]
    second.run("listen news")
    proxy.reload({"pool": {"wait_timeout": "50ms"}})
    assert third.query("select 1").errors
    proxy.reload({"pool": {"wait_timeout": None}})
    second.run(f"select pg_terminate_backend({pid})")
    third.run("listen news")
    with pytest.raises(wire.ServerError):
        proxy.address.but(password="wrong").connect()
    proxy.write_config({"threads": 0})
    proxy.process.send_signal(signal.SIGHUP)

    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$instance", ".*")
            series = wait_until(lambda: query(expression.replace("$__rate_interval", "1m")),
                                expression)
            assert set(series[0]["metric"]) == set(re.findall("{{(.*)}}", target["legendFormat"]))

    for rule in rules:
        # Without its threshold, an expression has a value whether or not things are well.
        measure = re.sub(r" (>|==) [\d.]+$", "", rule["expr"])
        assert "instance" in wait_until(lambda: query(measure), measure)[0]["metric"]
    for name in ("PoolTimeouts", "BackendFailures", "PoolPinned", "ReloadFailed"):
        wait_until(lambda: query(f'ALERTS{{alertname="Pgfan{name}"}}'), name)
    proxy.stop()
    wait_until(lambda: query('ALERTS{alertname="PgfanDown"}'))
