"""A throwaway PostgreSQL. `python3 -m harness.postgres COMMAND...` runs a command beside one."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Mapping, Optional

from .client import Address, Client
from .system import PATIENCE, free_port, wait_until
from .wire import ServerError

PG_BIN = Path(os.environ.get("PG_BIN", "/usr/lib/postgresql/15/bin"))

# PostgreSQL refuses to run as root.
_OWNER: dict[str, Any] = (
    {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {})

_SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "fsync": "off",
    "autovacuum": "off",
    "jit": "off",
    "shared_buffers": "64MB",
    "max_connections": 100,
    "timezone": "UTC",
    "log_line_prefix": "%m [%p] %a ",
}


class Postgres:
    """A running server with SCRAM logins, the superuser `postgres` and the plain role `app`.

    `files` are put in the data directory before the first start: pg_hba.conf, server.key...
    With `primary` it is a standby of that server.
    """

    def __init__(self, settings: Optional[Mapping[str, object]] = None,
                 files: Optional[Mapping[str, str]] = None,
                 primary: Optional["Postgres"] = None) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="pgfan-postgres-"))
        self.data = self.directory / "data"
        self.port = free_port()
        self.superuser = Address("127.0.0.1", self.port, "postgres", "root-secret", "postgres")
        self.app = self.superuser.but(user="app", password="app-secret")
        self._process: Optional[subprocess.Popen[bytes]] = None
        self._names = itertools.count(1)
        try:
            self._create(primary)
            for name, text in (files or {}).items():
                self.write(name, text)
            self.configure({**_SETTINGS, "port": self.port,
                            "unix_socket_directories": self.directory, **(settings or {})})
            self.start()
            if not primary:
                self.sql(f"create role app login password '{self.app.password}'")
        except BaseException:
            self.destroy()
            raise

    def __enter__(self) -> "Postgres":
        return self

    def __exit__(self, *_: object) -> None:
        self.destroy()

    def _create(self, primary: Optional["Postgres"]) -> None:
        self._give(self.directory)
        if primary:
            self._tool("pg_basebackup", "-D", self.data, "-d", primary.superuser.dsn, "-R", "-N",
                       "-c", "fast")
            return
        password = self.directory / "password"
        password.write_text(self.superuser.password)
        self._give(password)
        self._tool("initdb", "-D", self.data, "-U", "postgres", "--pwfile", password, "-N",
                   "-A", "scram-sha-256", "-E", "UTF8", "--locale=C")

    @staticmethod
    def _give(path: Path) -> None:
        if _OWNER:
            shutil.chown(path, _OWNER["user"], _OWNER["group"])

    def _tool(self, name: str, *arguments: object) -> None:
        done = subprocess.run([PG_BIN / name, *map(str, arguments)], cwd=self.directory,
                              capture_output=True, text=True, **_OWNER)
        if done.returncode:
            raise RuntimeError(f"{name} failed: {done.stderr}")

    def write(self, name: str, text: str) -> Path:
        path = self.data / name
        path.write_text(text)
        path.chmod(0o600)
        self._give(path)
        return path

    def configure(self, settings: Mapping[str, object]) -> None:
        """Takes effect at the next reload or start."""
        with open(self.data / "postgresql.conf", "a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def start(self) -> None:
        with open(self.directory / "log", "ab") as log:
            self._process = subprocess.Popen([PG_BIN / "postgres", "-D", self.data], stdout=log,
                                             stderr=log, cwd=self.directory, **_OWNER)
        wait_until(self._is_ready, "PostgreSQL to start", 3 * PATIENCE)

    def _is_ready(self) -> bool:
        if not self._process or self._process.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{self.log()[-2000:]}")
        try:
            status = (self.data / "postmaster.pid").read_text().split()
        except FileNotFoundError:
            return False
        return status[:1] == [str(self._process.pid)] and status[-1] in ("ready", "standby")

    def send_signal(self, number: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(number)

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        if self._process:
            self.send_signal(how)
            self._process.wait(3 * PATIENCE)
            self._process = None

    def crash(self) -> None:
        """Stops with no checkpoint. WAL that was still in memory is lost."""
        self.stop(signal.SIGQUIT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def reload(self) -> None:
        self.sql("select pg_reload_conf()")

    def destroy(self) -> None:
        self.crash()
        shutil.rmtree(self.directory, ignore_errors=True)

    def log(self) -> str:
        return (self.directory / "log").read_text(errors="replace")

    @property
    def version(self) -> int:
        return int((self.data / "PG_VERSION").read_text())

    def sql(self, *statements: str) -> None:
        """Runs each on its own, as the superuser."""
        with self.superuser.connect() as client:
            for statement in statements:
                client.run(statement)

    def create_database(self, template: str = "template1") -> "Database":
        name = f"test{next(self._names)}"
        self.sql(f"create database {name} owner app template {template} strategy file_copy")
        return Database(self, name)


class Database:
    """A database owned by `app`. It closes the direct connections that it gave out."""

    def __init__(self, server: Postgres, name: str) -> None:
        self.server = server
        self.name = name
        self.address = server.app.but(database=name)
        self.superuser = server.superuser.but(database=name)
        self._clients: list[Client] = []
        self._admin: Optional[Client] = None

    def connect(self, parameters: Optional[Mapping[str, str]] = None, **more: str) -> Client:
        """A direct connection as `app`."""
        self._clients.append(self.address.connect(parameters, **more))
        return self._clients[-1]

    @property
    def admin(self) -> Client:
        """A direct connection as the superuser. It is opened again if the server closed it."""
        if not self._admin or self._admin.has_input():
            self._admin = self.superuser.connect(application_name="test admin")
            self._clients.append(self._admin)
        return self._admin

    def setup(self, sql: str) -> None:
        """Runs a script as `app`."""
        self.admin.run(f"set local role app; {sql}")

    def backends(self, condition: str = "true") -> list[int]:
        """The pids in pg_stat_activity of this database's other plain sessions that match."""
        return [int(pid or 0) for pid in self.admin.run(
            "select pid from pg_stat_activity where datname = current_database() and usename <> "
            f"'postgres' and backend_type = 'client backend' and ({condition})").column]

    def terminate(self, *pids: int) -> None:
        """Returns when these backends are gone."""
        for pid in pids:
            self.admin.run(f"select pg_terminate_backend({pid})")
        wait_until(lambda: not set(pids) & set(self.backends()), "backends to exit")

    def drop(self) -> None:
        for client in self._clients:
            client.close()
        try:
            self.server.sql(f"drop database {self.name} with (force)")
        except (ConnectionError, ServerError):
            pass  # The test stopped the server, or left a prepared transaction.


def main() -> int:
    with Postgres() as server:
        return subprocess.call(sys.argv[1:],
                               env={**os.environ, "PGFAN_TEST_DSN": server.superuser.dsn})


if __name__ == "__main__":
    sys.exit(main())
