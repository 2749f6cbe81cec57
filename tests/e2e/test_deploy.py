"""What deploy/ holds, as far as it can be tried without root, systemd or a container engine."""

import os
import pty
import re
import subprocess
import tempfile

import pytest
import yaml

from harness.client import Address
from harness.pgfan import PGFAN_BIN, ROOT

DEPLOY = ROOT / "deploy"


@pytest.fixture
def demo_env():
    """Afterwards checks that the demo left no file, and so no server, behind."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield {**os.environ, "PGFAN_BIN": str(PGFAN_BIN), "TMPDIR": folder, "PGPORT": "1"}
        assert os.listdir(folder) == []


def test_the_demo_prints_both_times_and_exits(demo_env):
    demo = subprocess.run([DEPLOY / "demo"], env=demo_env, cwd="/", stdin=subprocess.DEVNULL,
                          capture_output=True, text=True)
    assert (demo.returncode, demo.stderr) == (0, "")
    assert re.search(r"direct: +\d+\.\d\d s\nthrough pgfan: +\d+\.\d\d s\n", demo.stdout)
    assert "second user" in demo.stdout


def test_on_a_terminal_the_demo_stays_up_until_enter(demo_env):
    ours, theirs = pty.openpty()
    with subprocess.Popen([DEPLOY / "demo"], env=demo_env, stdin=theirs, stdout=theirs) as demo:
        os.close(theirs)
        try:
            said = ""
            while "Press Enter" not in said:
                said += os.read(ours, 4096).decode()
            user, password, host, port, name = re.search(
                r"postgres://(\w+):(\w+)@([\d.]+):(\d+)/(\w+)", said).groups()
            with Address(host, int(port), user, password, name).connect() as client:
                assert client.value("select count(*) from invoices") == "2"
        finally:
            os.write(ours, b"\n")
    os.close(ours)
    assert demo.returncode == 0


def check(tmp_path, arguments, env):
    """Runs --check as a container would start, with its secret in a real file."""
    (tmp_path / "password").write_text("secret\n")
    env = {**os.environ, **env, "PGFAN_PASSWORD_FILE": str(tmp_path / "password")}
    return subprocess.run([PGFAN_BIN, "--check", *arguments], env=env, capture_output=True,
                          text=True, check=True).stdout


def test_the_compose_file_starts_pgfan_with_a_valid_config(tmp_path):
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    command = yaml.safe_load(re.search("^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.M)[1])
    assert "app@postgres:5432/app" in check(tmp_path, command, services["pgfan"]["environment"])
    for service in services.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
        assert all((DEPLOY / volume.partition(":")[0]).is_file()
                   for volume in service.get("volumes", []) if volume.startswith("."))


def test_the_sidecar_has_a_valid_config(tmp_path):
    config_map, _ = yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
    (tmp_path / "pgfan.toml").write_text(config_map["data"]["pgfan.toml"])
    assert "config is valid" in check(tmp_path, ["--config", tmp_path / "pgfan.toml"], {})
