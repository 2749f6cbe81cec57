"""Ports and polling."""

import os
import random
import socket
import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")

# How long anything that must happen may take, on a loaded machine and under a sanitizer.
PATIENCE = float(os.environ.get("PGFAN_TEST_PATIENCE", "20"))


def free_port() -> int:
    """A loopback port below the ephemeral range, so no outgoing connection can take it."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def wait_until(check: Callable[[], Optional[T]], what: str = "", timeout: float = PATIENCE) -> T:
    """Polls until `check` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    pause = 0.002
    while not (found := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what or check}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return found


def stays(check: Callable[[], object], what: str = "", seconds: float = 0.15) -> None:
    """For what must not happen. A slow machine can make this miss a fault, never invent one."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check(), f"it did not stay true that {what or check}"
        time.sleep(0.01)
