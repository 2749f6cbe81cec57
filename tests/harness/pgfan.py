"""The pgfan under test, as a process."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from .client import Address, Client
from .system import PATIENCE, free_port, wait_until

ROOT = Path(__file__).resolve().parents[2]
PGFAN_BIN = Path(os.environ.get("PGFAN_BIN", ROOT / "build" / "pgfan")).resolve()

Config = Mapping[str, Any]

_SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|runtime error:")


def merged(base: Config, changes: Config) -> dict[str, Any]:
    """Tables are merged key by key. None removes a key."""
    result = dict(base)
    for key, value in changes.items():
        is_table = isinstance(value, Mapping)
        result[key] = merged(result.get(key, {}), value) if is_table else value
    return {key: value for key, value in result.items() if value is not None}


def to_toml(table: Config, path: str = "") -> str:
    keys, tables = "", ""
    for key, value in table.items():
        if isinstance(value, Mapping):
            tables += f"\n[{path}{key}]\n" + to_toml(value, f"{path}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            tables += "".join(f"\n[[{path}{key}]]\n" + to_toml(item) for item in value)
        else:
            keys += f"{key} = {json.dumps(value, default=str, ensure_ascii=False)}\n"
    return keys + tables


class Pgfan:
    """A running pgfan in front of `upstream`, on free ports, with `config` laid over that.

    `stop` fails if it crashed, a sanitizer spoke, or SIGTERM did not end it with status 0.
    `wrapper` is a command that executes its arguments, such as prlimit.
    """

    def __init__(self, upstream: Address, config: Optional[Config] = None,
                 env: Optional[Mapping[str, str]] = None, wrapper: Sequence[str] = ()) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="pgfan-proxy-"))
        self.config_file = self.directory / "pgfan.toml"
        self.port = free_port()
        self.metrics_port = free_port()
        self.address = upstream.but(host="127.0.0.1", port=self.port)
        self.config: Config = {
            "listen": f"127.0.0.1:{self.port}",
            "upstream": upstream.dsn,
            "metrics": {"listen": f"127.0.0.1:{self.metrics_port}"},
        }
        if threads := os.environ.get("PGFAN_TEST_THREADS"):
            self.config = merged(self.config, {"threads": int(threads)})
        self.write_config(config or {})
        self._clients: list[Client] = []
        self._final_log: Optional[str] = None
        inherited = {name: value for name, value in os.environ.items() if name[:2] != "PG"}
        with open(self.directory / "log", "wb") as log:
            self.process = subprocess.Popen(
                [*wrapper, str(PGFAN_BIN), "--config", str(self.config_file)], stdout=log,
                stderr=log, cwd=self.directory, env={**inherited, **(env or {})})
        try:
            wait_until(self._is_listening, "pgfan to listen")
        except BaseException:
            self.process.kill()
            self.process.wait()
            shutil.rmtree(self.directory)
            raise

    def __enter__(self) -> "Pgfan":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _is_listening(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"pgfan exited with {self.process.returncode}:\n{self.log()}")
        # Looking, not connecting, leaves its counters and its log untouched.
        sockets = Path("/proc/net/tcp").read_text()
        ports = [port for port in (self.port, self.metrics_port) if f":{port}" in str(self.config)]
        return all(f":{port:04X} 00000000:0000 0A" in sockets for port in ports)

    def write_config(self, changes: Config) -> None:
        self.config = merged(self.config, changes)
        draft = self.config_file.with_suffix(".new")
        draft.write_text(to_toml(self.config))
        draft.replace(self.config_file)

    def reload(self, changes: Optional[Config] = None) -> None:
        """Returns once pgfan has counted the reload."""
        before = self.metric("pgfan_reloads_total")
        self.write_config(changes or {})
        self.process.send_signal(signal.SIGHUP)
        wait_until(lambda: self.metric("pgfan_reloads_total") > before, "the reload")

    def connect(self, parameters: Optional[Mapping[str, str]] = None, **more: str) -> Client:
        """A client that `stop` will close."""
        client = self.address.connect(parameters, **more)
        self._clients.append(client)
        return client

    def get(self, path: str) -> tuple[int, str]:
        """The status and body of a page on the metrics port."""
        connection = http.client.HTTPConnection("127.0.0.1", self.metrics_port, timeout=PATIENCE)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def metrics(self) -> dict[str, float]:
        """By series, as written on the page: `name` or `name{label="value"}`."""
        lines = (line for line in self.get("/metrics")[1].splitlines() if line and line[0] != "#")
        return {series: float(value) for series, value in (line.rsplit(" ", 1) for line in lines)}

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the series that have these labels."""
        found = {series: value for series, value in self.metrics().items()
                 if series.partition("{")[0] == name}
        if not found:
            raise KeyError(f"there is no metric {name}")
        return sum(value for series, value in found.items()
                   if all(f'{label}="{text}"' in series for label, text in labels.items()))

    def await_metric(self, name: str, expected: float, **labels: str) -> None:
        try:
            wait_until(lambda: self.metric(name, **labels) == expected)
        except AssertionError:
            found = self.metric(name, **labels)
            raise AssertionError(f"{name}{labels or ''} is {found}, not {expected}") from None

    def helper_statements(self) -> int:
        return int(self.metric("pgfan_helper_statements_total"))

    def log(self) -> str:
        if self._final_log is not None:
            return self._final_log
        return (self.directory / "log").read_text(errors="replace")

    def memory(self, field: str = "VmRSS") -> int:
        """In bytes. VmHWM is the peak."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition(field + ":")[2].split()[0])

    def descriptors(self) -> int:
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def stop(self) -> None:
        if self._final_log is not None:
            return
        for client in self._clients:
            client.close()
        self.process.terminate()
        try:
            problem = f"exited with {code}" if (code := self.process.wait(2 * PATIENCE)) else ""
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            problem = "did not exit at SIGTERM"
        self._final_log = log = self.log()
        shutil.rmtree(self.directory)
        if report := _SANITIZER_REPORT.search(log):
            raise AssertionError(f"sanitizer report:\n{log[max(report.start() - 200, 0):][:9000]}")
        if problem:
            raise AssertionError(f"pgfan {problem}:\n{log[-4000:]}")
