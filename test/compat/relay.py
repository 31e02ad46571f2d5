"""An address on loopback that can be moved, closed or muted."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlparse

HOST = "127.0.0.1"
# Field 1 of a command, which is its type.
LOOKUP_RESPONSE = bytes([0x08, 24])


def in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def shut(end, how=socket.SHUT_RDWR):
    """Unlike a close, this wakes the thread that is reading it."""
    with suppress(OSError):
        end.shutdown(how)


def bound_to(port):
    end = socket.socket()
    end.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    end.bind((HOST, port))
    return end


class Relay:
    """It refuses connections until it leads somewhere."""

    def __init__(self):
        # It never listens, and keeps the port from others while the address is closed.
        self._holder = bound_to(0)
        self.port = self._holder.getsockname()[1]
        self._lock = threading.Lock()
        self._listener = None
        self._ends = set()

    def lead_to(self, port):
        """Ends its connections. New ones go to the port, or with None are refused."""
        with self._lock:
            for end in self._ends:
                shut(end)
            self._ends.clear()
            if self._listener:
                shut(self._listener)
            self._listener = port and bound_to(self.port)
            if self._listener:
                self._listener.listen(128)
                in_background(self._accept, self._listener, port)

    def close(self):
        self.lead_to(None)
        self._holder.close()

    def _accept(self, listener, port):
        with listener, suppress(OSError):
            while True:
                in_background(self._serve, listener, listener.accept()[0], port)

    def _serve(self, listener, near, port):
        with near, suppress(OSError), socket.create_connection((HOST, port)) as far:
            with self._lock:
                if listener is not self._listener:
                    return
                self._ends |= {near, far}
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = in_background(self._pump, self._answers(far, port), near)
            self._pump(self._chunks(near), far)
            answers.join()
            with self._lock:
                self._ends -= {near, far}

    def _pump(self, chunks, sink, how=socket.SHUT_RDWR):
        with suppress(OSError):
            for chunk in chunks:
                sink.sendall(chunk)
        shut(sink, how)

    def _chunks(self, source):
        return iter(lambda: source.recv(1 << 16), b"")

    def _answers(self, far, _port):
        return self._chunks(far)


class ServiceAddress(Relay):
    """Stands for a region of one broker. Lookups name this address instead, so that no client goes round it."""

    def __init__(self):
        super().__init__()
        self.url = f"pulsar://{HOST}:{self.port}"
        self._muted = set()

    def move_to(self, service_url):
        self.lead_to(service_url and urlparse(service_url).port)

    def mute(self):
        """What the broker says on the present connections is lost from now on."""
        with self._lock:
            self._muted = set(self._ends)

    def _answers(self, far, port):
        broker_url, own_url = f"pulsar://{HOST}:{port}".encode(), self.url.encode()
        assert len(broker_url) == len(own_url), "a frame's size would change"
        with far.makefile("rb") as stream:
            while size := stream.read(4):
                frame = size + stream.read(int.from_bytes(size, "big"))
                if far not in self._muted:
                    yield frame.replace(broker_url, own_url) if frame[8:10] == LOOKUP_RESPONSE else frame
