"""Builds and runs the programs in programs/, for the driver tests and the benchmark."""

import contextlib
import fcntl
import json
import os
import subprocess
from pathlib import Path
from typing import Any, Iterator, Sequence

from harness.client import Address
from harness.pgfan import ROOT
from harness.postgres import PG_BIN

PROGRAMS = Path(__file__).parent / "programs"
SCHEMA = Path(__file__).parent / "schema.sql"
BUILD = ROOT / "build-clients"


def output_of(*command: object, **options: Any) -> str:
    """Raises RuntimeError with what the command complained of, if it fails."""
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True,
                          **options)
    if done.returncode:
        raise RuntimeError(f"{Path(str(command[0])).name} failed: {done.stderr.strip()[-2000:]}")
    return str(done.stdout)


def psql(address: Address, *arguments: object, **options: Any) -> str:
    return output_of(PG_BIN / "psql", "-X", "-v", "ON_ERROR_STOP=1", *arguments, address.dsn,
                     **options)


@contextlib.contextmanager
def _sole_builder() -> Iterator[None]:
    BUILD.mkdir(exist_ok=True)
    with open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _is_stale(product: Path, source: Path) -> bool:
    return not product.exists() or product.stat().st_mtime < source.stat().st_mtime


def compiled(source: Path) -> Path:
    """The executable of a one-file C++ program. It never has the sanitizers of pgfan's build."""
    program = BUILD / source.stem
    with _sole_builder():
        if _is_stale(program, source):
            libraries = output_of("pkg-config", "--cflags", "--libs", "libpq", "fmt").split()
            output_of("g++", "-std=c++20", "-O2", "-Wall", "-Wextra", "-Werror", "-pthread",
                      source, "-o", program, *libraries)
    return program


def _node(script: str) -> list[object]:
    with _sole_builder():
        if _is_stale(PROGRAMS / "node_modules/.package-lock.json", PROGRAMS / "package-lock.json"):
            output_of("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=PROGRAMS)
    return ["node", PROGRAMS / script]


def _command(file: str) -> Sequence[object]:
    source = PROGRAMS / file
    match source.suffix:
        case ".cpp":
            return [compiled(source)]
        case ".mjs":
            return _node(file)
        case ".java":
            return ["java", "-XX:TieredStopAtLevel=1", "-cp", "/usr/share/java/postgresql.jar",
                    source]
        case ".rb":
            return ["/usr/bin/ruby", source]
        case _:
            return ["/usr/bin/python3", source]


class Program:
    """A running program. It answers each line `ACTION ACCOUNT` with one line of JSON."""

    def __init__(self, file: str, address: Address) -> None:
        self._file = file
        self._process = subprocess.Popen(
            [*map(str, _command(file)), address.url], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE, encoding="utf-8", env={**os.environ, "LC_ALL": "C.UTF-8"})

    def __enter__(self) -> "Program":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:
            self._process.kill()
        self._process.communicate()
        if self._process.returncode and not error:
            raise RuntimeError(f"{self._file} exited with {self._process.returncode}")

    def send(self, action: str, account: int) -> None:
        print(action, account, file=self._process.stdin, flush=True)

    def receive(self) -> Any:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"{self._file} exited with {self._process.wait()}")
        return json.loads(line)

    def ask(self, action: str, account: int) -> Any:
        self.send(action, account)
        return self.receive()
