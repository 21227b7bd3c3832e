"""A TCP relay on loopback that cuts, stalls and throttles the link between a device and its server."""

import socket
import struct
import sys
import time
from contextlib import suppress
from threading import Lock, Thread

CUTS = "reset", "black hole", "stall"
NO_LINGER = struct.pack("hh" if sys.platform == "win32" else "ii", 1, 0)  # closing then sends a reset


class Pipe:
    """One connection through the relay."""

    def __init__(self, device, server):
        self.device, self.server, self.silent, self.was_reset, self.last_request = device, server, False, False, None

    def reset(self):
        self.was_reset = True
        for end in (self.device, self.server):
            with suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, NO_LINGER)
            end.close()


class Relay:
    """Passes connections to its `address` on to a server on this machine, while in a `with` statement.

    `rates` limits the bytes a second that all connections together carry "up" to the server, or "down" from it.
    `watch(pipe, direction, data)` sees all data before they are passed on, and may cut the link.
    """

    def __init__(self, server_address, rates=None, watch=lambda pipe, direction, data: None):
        self.server, self.rates, self.watch = ("127.0.0.1", int(server_address.rpartition(":")[2])), rates or {}, watch
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.1)
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._pipes, self._cut, self._cut_until, self._lock = [], None, 0.0, Lock()
        self._busy_until = {"up": 0.0, "down": 0.0}

    def cut(self, how, seconds):
        """Break the open connections, and all that are made within `seconds`.

        A "reset" tells both ends. A "black hole" tells neither, and those connections never carry anything again.
        A "stall" only delays their data.
        """
        with self._lock:
            self._cut, self._cut_until = how, time.monotonic() + seconds
            for pipe in self._pipes:
                self._break(pipe)

    def __enter__(self):
        Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.close()
        self.cut("reset", 3600)

    def _break(self, pipe):
        if self._cut == "reset":
            pipe.reset()
        elif self._cut == "black hole":
            pipe.silent = True

    def _accept(self):
        while self._listener.fileno() != -1:
            with suppress(OSError):
                self._connect(self._listener.accept()[0])

    def _connect(self, device):
        try:
            pipe = Pipe(device, socket.create_connection(self.server))
        except OSError:
            return device.close()
        for end in (pipe.device, pipe.server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            end.settimeout(0.1)  # a socket is not closed while a read waits on it
        with self._lock:
            self._pipes = [other for other in self._pipes if not other.was_reset] + [pipe]
            if time.monotonic() < self._cut_until:
                self._break(pipe)
        Thread(target=self._carry, args=(pipe, "up", pipe.device, pipe.server), daemon=True).start()
        Thread(target=self._carry, args=(pipe, "down", pipe.server, pipe.device), daemon=True).start()

    def _carry(self, pipe, direction, source, sink):
        with suppress(OSError):
            while data := _patiently(source.recv, 1460 if direction in self.rates else 1 << 16):
                self.watch(pipe, direction, data)
                if not pipe.silent:
                    self._delay(direction, len(data))
                while data and not pipe.silent:
                    data = data[_patiently(sink.send, data) :]
        if not pipe.silent:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_WR)
            source.close()

    def _delay(self, direction, size):
        with self._lock:
            until = self._cut_until if self._cut == "stall" else 0
            if direction in self.rates:
                until = max(until, self._busy_until[direction], time.monotonic()) + size / self.rates[direction]
                self._busy_until[direction] = until
        time.sleep(max(0, until - time.monotonic()))


def _patiently(call, argument):
    while True:
        with suppress(TimeoutError):
            return call(argument)
