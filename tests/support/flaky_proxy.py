"""An HTTP proxy in front of the test's own server, which loses, delays and doubles requests."""

import json
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.servers import ServedInThread

PASS, LOSE_REQUEST, LOSE_ANSWER, COPY, TOO_LARGE = "pass", "request", "answer", "copy", "large"


class FlakyProxy(ServedInThread):
    """`fate` says from a request's body what becomes of it. Copies wait for `send_copies`."""

    def __init__(self, port, fate=lambda body: PASS):
        self.fate, self.kinds_seen = fate, set()
        self._target, self._copies = port, []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.proxy = self
        self._server.handle_error = lambda *_: None
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def send_copies(self):
        """The newest goes first, which is the worst order. Returns how many there were."""
        copies, self._copies = self._copies, []
        for request in reversed(copies):
            self._forward(*request)
        return len(copies)

    def carry(self, path, headers, body):
        self.kinds_seen.update(request["type"] for request in json.loads(body))
        fate = self.fate(body)
        if fate == COPY:
            self._copies.append((path, headers, body))
        if fate in (LOSE_REQUEST, TOO_LARGE):
            return 413 if fate == TOO_LARGE else 502, b"<html>"
        answer = self._forward(path, headers, body)
        return (504, b"<html>") if fate == LOSE_ANSWER else answer

    def _forward(self, path, headers, body):
        server = HTTPConnection("127.0.0.1", self._target, timeout=60)
        with suppress(OSError, HTTPException), closing(server):
            server.request("POST", path, body, headers)
            response = server.getresponse()
            return response.status, response.read()
        return 502, b"<html>"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, answer = self.server.proxy.carry(self.path, dict(self.headers), body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass
