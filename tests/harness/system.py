"""Ports and polling."""

import collections
import os
import random
import socket
import time
from typing import Callable, Optional, TypeVar

T = TypeVar("T")

# How long anything that must happen may take, on a loaded machine and under a sanitizer.
PATIENCE = float(os.environ.get("PGFAN_TEST_PATIENCE", "20"))

# Abstract sockets named after the ports given out last, so that no process picks one of those in
# the time before its server listens.
_RESERVATIONS: collections.deque[socket.socket] = collections.deque()
_MOST_RESERVATIONS = 64


def free_port() -> int:
    """A loopback port below the ephemeral range, so no outgoing connection can take it."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000)
        _RESERVATIONS.append(socket.socket(socket.AF_UNIX))
        if len(_RESERVATIONS) > _MOST_RESERVATIONS:
            _RESERVATIONS.popleft().close()
        with socket.socket() as probe:
            try:
                _RESERVATIONS[-1].bind(f"\0pgfan test port {port}")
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
