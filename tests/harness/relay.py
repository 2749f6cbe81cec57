"""A TCP relay to put between pgfan and PostgreSQL, for an upstream that misbehaves."""

import contextlib
import select
import socket
import threading

from .client import Address


class Relay:
    """Connections accepted while `hanging` is set are kept open and never answered."""

    def __init__(self, upstream: Address) -> None:
        self._upstream = upstream
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = upstream.but(port=self._listener.getsockname()[1])
        self.hanging = False
        self._accepted: list[socket.socket] = []
        self._by_server_port: dict[int, socket.socket] = {}
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *_: object) -> None:
        for sock in [self._listener, *self._accepted]:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)
            sock.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                self._accepted.append(near := self._listener.accept()[0])
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if not self.hanging:
                    threading.Thread(target=self._copy, args=[near], daemon=True).start()

    def _copy(self, near: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError), near, self._upstream.open_socket() as far:
            self._by_server_port[far.getsockname()[1]] = near
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)

    def inject(self, client_port: int, data: bytes, then_close: bool = False) -> None:
        """Speaks for the backend that has this client_port in pg_stat_activity."""
        near = self._by_server_port[client_port]
        near.sendall(data)
        if then_close:
            near.shutdown(socket.SHUT_RDWR)
