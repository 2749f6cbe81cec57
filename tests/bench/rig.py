"""The servers of a run: one PostgreSQL, and the proxies that take turns in front of it."""

import base64
import contextlib
import hashlib
import hmac
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Optional

from drivers.launch import compiled, output_of, psql
from harness.client import Address
from harness.pgfan import Config, Pgfan, merged
from harness.postgres import Postgres
from harness.system import free_port, wait_until

from .results import DIRECT, HAPROXY, PGBOUNCER

HERE = Path(__file__).parent
HAPROXY_BIN = "/usr/sbin/haproxy"
PGBOUNCER_BIN = "/usr/sbin/pgbouncer"

_VISITOR = "visitor"


@dataclass(frozen=True)
class Setup:
    """How a proxy is started. What is not named here keeps its default."""

    mode: str = "session"
    backends: Optional[int] = None
    # Between the client and whatever it connects to. Proxies speak plain text to the server.
    tls: bool = False
    round_trip_us: int = 0
    # Clients use a role whose SCRAM verifier has one iteration, not 4,096. That spares the client
    # milliseconds of hashing at each login, and changes nothing for the side that checks it.
    cheap_login: bool = False
    pgfan: Config = field(default_factory=dict)


@dataclass(frozen=True)
class Endpoint:
    target: str
    address: Address
    tls: bool
    # Of the proxy. A direct connection has none.
    pid: Optional[int]

    @property
    def env(self) -> dict[str, str]:
        return {**os.environ, "PGSSLMODE": "require" if self.tls else "disable"}

    def cpu_seconds(self) -> float:
        """User and system time of all the proxy's threads. /proc counts only in steps of 10 ms."""
        # The clock that clock_getcpuclockid(3) gives, for which Python has no call.
        return time.clock_gettime(~self.pid << 3 | 2) if self.pid else 0


def _cheap_verifier(password: str) -> str:
    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, 1)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    parts = (salt, stored_key, hmac.digest(salted, b"Server Key", "sha256"))
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(part).decode() for part in parts))


def _certificate() -> dict[str, str]:
    with tempfile.TemporaryDirectory() as directory:
        output_of("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                  "-nodes", "-subj", "/CN=localhost", "-keyout", "server.key", "-out", "server.crt",
                  cwd=directory)
        return {file.name: file.read_text() for file in Path(directory).iterdir()}


def start_postgres() -> Postgres:
    return Postgres({"fsync": "on", "ssl": "on", "shared_buffers": "1GB", "max_connections": 200,
                     "work_mem": "32MB", "checkpoint_timeout": "1h", "max_wal_size": "4GB"},
                    _certificate())


class Rig:
    def __init__(self, server: Postgres) -> None:
        self._server = server
        self.db = server.create_database()
        self._loaded: set[Path] = set()
        server.sql(f"create role {_VISITOR} login in role app "
                   f"password '{_cheap_verifier(server.app.password)}'")
        roles = self.db.admin.rows("select usename, passwd from pg_shadow where not usesuper")
        self._users = server.write("userlist.txt",
                                   "".join(f'"{name}" "{secret}"\n' for name, secret in roles))

    def need(self, script: Path, **variables: object) -> None:
        """Runs a psql script, unless it has been run."""
        if script not in self._loaded:
            psql(self.db.address, *(f"-v{name}={value}" for name, value in variables.items()),
                 "-f", script)
            # Otherwise the new pages would be written out during a measurement.
            self.db.admin.run("checkpoint")
            self._loaded.add(script)

    @contextlib.contextmanager
    def start(self, target: str, setup: Setup) -> Iterator[Endpoint]:
        with contextlib.ExitStack() as running:
            upstream = self.db.address
            if setup.round_trip_us:
                port = free_port()
                running.enter_context(self._daemon(
                    port, compiled(HERE / "tools/delay.cpp"), port, upstream.port,
                    setup.round_trip_us))
                upstream = upstream.but(port=port)
            port, pid = free_port(), None
            if target == DIRECT:
                port = upstream.port
            elif target == HAPROXY:
                config = self._haproxy_config(port, upstream)
                pid = running.enter_context(self._daemon(port, HAPROXY_BIN, "-db", "-f", config))
            elif target == PGBOUNCER:
                config = self._pgbouncer_config(port, upstream, setup)
                pid = running.enter_context(self._daemon(port, PGBOUNCER_BIN, config))
            else:
                pgfan = running.enter_context(Pgfan(upstream, self._pgfan_config(upstream, setup)))
                port, pid = pgfan.port, pgfan.process.pid
            user = _VISITOR if setup.cheap_login else upstream.user
            yield Endpoint(target, upstream.but(port=port, user=user), setup.tls, pid)

    @contextlib.contextmanager
    def _daemon(self, port: int, *command: object) -> Iterator[int]:
        log_file = self._server.directory / f"{port}.log"
        with open(log_file, "wb") as log:
            process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)

        def is_listening() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{command[0]} exited: {log_file.read_text()}")
            return f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()

        try:
            wait_until(is_listening, f"{command[0]} to listen")
            yield process.pid
        finally:
            process.kill()
            process.wait()

    def _haproxy_config(self, port: int, upstream: Address) -> Path:
        return self._server.write(f"haproxy-{port}.cfg", f"""
global
  nbthread 1
  maxconn 200
listen postgres
  mode tcp
  timeout connect 10s
  timeout client 10m
  timeout server 10m
  bind 127.0.0.1:{port}
  server postgres {upstream.host}:{upstream.port}
""")

    def _pgbouncer_config(self, port: int, upstream: Address, setup: Setup) -> Path:
        settings = {
            "listen_addr": "127.0.0.1", "listen_port": port, "unix_socket_dir": "",
            "auth_type": "scram-sha-256", "auth_file": self._users,
            "pool_mode": setup.mode, "default_pool_size": setup.backends or 100,
            "max_client_conn": 10_000, "log_connections": 0, "log_disconnections": 0,
        }
        if os.geteuid() == 0:
            settings["user"] = "postgres"
        if setup.tls:
            settings.update(client_tls_sslmode="require",
                            client_tls_cert_file=self._server.data / "server.crt",
                            client_tls_key_file=self._server.data / "server.key")
        return self._server.write(f"pgbouncer-{port}.ini", (
            f"[databases]\n{upstream.database} = host={upstream.host} port={upstream.port}\n"
            "[pgbouncer]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())))

    def _pgfan_config(self, upstream: Address, setup: Setup) -> Config:
        tls = {"cert": self._server.data / "server.crt", "key": self._server.data / "server.key"}
        return merged({
            "upstream": f"{upstream.dsn} sslmode=disable",
            "pool": {"mode": setup.mode, "max_connections": setup.backends},
            "auth": {"file": self._users} if setup.cheap_login else None,
            "tls": tls if setup.tls else None,
        }, setup.pgfan)
