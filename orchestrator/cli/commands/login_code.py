"""How the code of a login gets from the browser to `orchestrator login`."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from typing import Any, Self
from urllib.parse import parse_qs, urlsplit

_LAST_PAGE = b"You can close this page, and go back to the terminal.\n"


class CodeReceiver:
    """Takes codes that are pasted, and with `listen` those that a browser brings to loopback."""

    def __init__(self, *, listen: bool) -> None:
        self._codes: SimpleQueue[str | None] = SimpleQueue()  # None once no more can come
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler()) if listen else None
        self.port = self._server.server_port if self._server else None

    def __enter__(self) -> Self:
        threading.Thread(target=self._read_pasted, daemon=True).start()
        if self._server:
            threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._server:
            self._server.shutdown()
            self._server.server_close()

    def codes(self, seconds: float) -> Iterator[str]:
        """Yield each code that comes within this time."""
        deadline = time.monotonic() + seconds
        with suppress(Empty):
            while code := self._codes.get(timeout=max(0, deadline - time.monotonic())):
                yield code

    def _read_pasted(self) -> None:
        # Unbuffered, as Python aborts if it exits while a thread holds the lock of sys.stdin.
        with suppress(OSError), os.fdopen(0, "rb", buffering=0, closefd=False) as typed:
            for line in typed:
                if code := line.decode(errors="replace").strip():
                    self._codes.put(code)
        if not self._server:
            self._codes.put(None)

    def _handler(self) -> type[BaseHTTPRequestHandler]:
        codes = self._codes

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                found = parse_qs(urlsplit(self.path).query).get("code")
                if not found:
                    self.send_error(404)
                    return
                self.send_response(200)
                self.send_header("Content-Type", "text/plain")
                self.send_header("Content-Length", str(len(_LAST_PAGE)))
                self.end_headers()
                self.wfile.write(_LAST_PAGE)
                codes.put(found[0])

            def log_message(self, format: str, *args: Any) -> None:
                pass

        return Handler
