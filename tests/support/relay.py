"""A relay in front of one of the test's own servers, which can be made to misbehave."""

import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, target, listener=None):
        """`target` is a port on loopback, or the path of a Unix socket."""
        self._target = target
        self._listener = listener or socket.create_server(("127.0.0.1", 0))
        self._links = set()
        self._cut = False
        self._trap = None
        self.replies_lost = 0
        self.bytes_per_second = None  # of each connection, each way
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.heal()

    def in_place_of(self, url):
        return url.replace(f":{urlsplit(url).port}/", f":{self._listener.getsockname()[1]}/")

    def silence(self):
        """Open connections carry nothing any more, and say nothing of it. New ones work."""
        for link in list(self._links):
            link.silent = True

    def cut(self):
        self._cut = True
        self.silence()

    def heal(self):
        self._cut = False
        for link in [link for link in list(self._links) if link.silent]:
            link.close()

    def lose_the_reply_to(self, *fragments):
        """Once: when one connection has sent these in turn, it dies just as the answer comes."""
        self._trap = fragments

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                try:
                    _Link(self, client, self._connect())
                except OSError:
                    client.close()

    def _connect(self):
        if isinstance(self._target, int):
            return socket.create_connection(("127.0.0.1", self._target))
        server = socket.socket(socket.AF_UNIX)
        server.connect(self._target)
        return server


class _Link:
    def __init__(self, relay, client, server):
        self._relay, self._client, self._server = relay, client, server
        self.silent = relay._cut
        self._matched = 0
        self._doomed = False
        relay._links.add(self)
        for end in (client, server):  # before either thread, which may close both at once
            if end.family == socket.AF_INET:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for source, sink in ((client, server), (server, client)):
            threading.Thread(target=self._carry, args=(source, sink), daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if source is self._client:
                    self._watch(data)
                elif self._doomed:
                    self._relay.replies_lost += 1
                    break
                if not self.silent:
                    sink.sendall(data)
                if rate := self._relay.bytes_per_second:
                    time.sleep(len(data) / rate)
        if not self.silent or source is self._client:
            self.close()

    def _watch(self, data):
        trap = self._relay._trap
        while trap and self._matched < len(trap) and trap[self._matched] in data:
            self._matched += 1
        if trap and self._matched >= len(trap):
            self._relay._trap, self._doomed = None, True

    def close(self):
        self._relay._links.discard(self)
        for end in (self._client, self._server):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()
