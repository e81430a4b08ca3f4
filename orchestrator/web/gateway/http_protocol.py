"""Reading workers' small requests straight from their connections, ahead of uvicorn.

What uvicorn does for each request costs twice as much as all the rest of a claim. At the first
request that is anything else, it gets the connection for good, with that request from its start.
"""

import asyncio
from http import HTTPStatus
from typing import Any

import httptools
from starlette.types import Message
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from orchestrator.web.gateway.endpoint import SMALL_BYTES, Gateway, Headers

_OK = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
_UNUSUAL = frozenset((b"expect", b"transfer-encoding", b"upgrade"))


class _Reading:
    """What httptools has read of a request. Most of its callbacks are built-ins, for speed."""

    def __init__(self) -> None:
        self.headers: Headers = {}
        self.body: list[bytes] = []
        self.on_header, self.on_body = self.headers.__setitem__, self.body.append
        self.begun, self.is_whole, self.keeps_alive = 0, False, False
        self.parser = httptools.HttpRequestParser(self)

    def on_message_begin(self) -> None:
        self.begun += 1
        self.headers.clear()
        self.body.clear()

    def on_message_complete(self) -> None:
        self.is_whole, self.keeps_alive = True, self.parser.should_keep_alive()


class GatewayProtocol(asyncio.Protocol):
    """One connection. Give uvicorn this as `http`, with the gateway filled in."""

    def __init__(self, gateway: Gateway, **for_uvicorn: Any) -> None:
        self._gateway, self._for_uvicorn = gateway, for_uvicorn
        self._connections = for_uvicorn["server_state"].connections
        self._idle_seconds = for_uvicorn["config"].timeout_keep_alive
        self._reading: _Reading | None = None
        self._received = b""  # of the request that is not yet being answered
        self._is_answering = self._is_chunked = self._is_last = False
        self._was_used = True
        self._may_write = asyncio.Event()

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._connections.add(self)
        self._may_write.set()
        self._close_if_idle()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.discard(self)
        self._idle_timer.cancel()
        self._may_write.set()

    def pause_writing(self) -> None:
        self._may_write.clear()

    def resume_writing(self) -> None:
        self._may_write.set()

    def shutdown(self) -> None:
        """Close, after any answer that is due. uvicorn calls it as it stops."""
        self._is_last = True
        if not self._is_answering:
            self._transport.close()

    def _close_if_idle(self) -> None:
        if not (self._was_used or self._is_answering):
            self._transport.close()
        self._was_used = False
        loop = asyncio.get_running_loop()
        self._idle_timer = loop.call_later(self._idle_seconds, self._close_if_idle)

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._was_used = True
        if self._is_answering:  # a client that does not wait for its answers
            self._transport.pause_reading()
            return None
        if len(self._received) > SMALL_BYTES or not self._received.startswith(self._gateway.starts):
            return self._hand_over()
        reading = self._reading = self._reading or _Reading()
        try:
            reading.parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            return self._hand_over()
        headers = reading.headers
        if not b"".join(headers).islower():
            headers = {name.lower(): value for name, value in headers.items()}
        if reading.begun > 1 or not _UNUSUAL.isdisjoint(headers):
            return self._hand_over()
        if not reading.is_whole:
            declared = headers.get(b"content-length", b"").strip().lstrip(b"0")
            return self._hand_over() if int(declared or 0) > SMALL_BYTES else None
        if not reading.keeps_alive:
            return self._hand_over()
        reading.begun, reading.is_whole = 0, False
        self._received, self._is_answering = b"", True
        return self._gateway.serve(headers, b"".join(reading.body), self._finish, self._send)

    def _hand_over(self) -> None:
        received, self._received = self._received, b""
        self.connection_lost(None)
        self._transport.set_protocol(protocol := HttpToolsProtocol(**self._for_uvicorn))
        protocol.connection_made(self._transport)
        protocol.data_received(received)

    def _finish(self, body: bytes) -> None:
        self._write(_OK % (len(body), body))
        self._end_answer()

    async def _send(self, message: Message) -> None:
        """As ASGI's `send`, for an answer that may be large, slow or a refusal."""
        if message["type"] == "http.response.start":
            status, headers = HTTPStatus(message["status"]), dict(message["headers"])
            self._is_chunked = b"content-length" not in headers
            if self._is_chunked:
                headers[b"transfer-encoding"] = b"chunked"
            lines = b"".join(b"%b: %b\r\n" % header for header in headers.items())
            return self._write(
                b"HTTP/1.1 %d %b\r\n%b\r\n" % (status, status.phrase.encode(), lines)
            )
        if body := message["body"]:
            self._write(b"%x\r\n%b\r\n" % (len(body), body) if self._is_chunked else body)
        await self._may_write.wait()
        if not message.get("more_body"):
            if self._is_chunked:
                self._write(b"0\r\n\r\n")
            self._end_answer()
        return None

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def _end_answer(self) -> None:
        self._is_answering, self._was_used = False, True
        if self._is_last:
            self._transport.close()
        elif self._received and not self._transport.is_closing():
            self._transport.resume_reading()
            self._hand_over()
