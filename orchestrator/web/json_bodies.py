"""The JSON of requests and of responses."""

import json
import secrets
from collections.abc import Callable, Iterator
from typing import Any

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict

from orchestrator.process.large_messages import LARGE_BYTES


class Body(BaseModel):
    # The base of request bodies. A misspelled field is refused, and not ignored.
    model_config = ConfigDict(extra="forbid")


class AsciiJson(Response):
    """A response that escapes all but ASCII, so even a lone surrogate in an XCom gets through."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False).encode()


def streamed_json(content: Any) -> Response:
    """As `AsciiJson`. A function in the content gives a value's JSON, once it is due to be sent."""
    gap, readers = secrets.token_hex(16), list[Callable[[], str]]()

    def leave_gap(read: Callable[[], str]) -> str:
        readers.append(read)
        return gap

    def pieces() -> Iterator[str]:
        yield first
        for read, after in zip(readers, rest, strict=True):
            yield from _slices(read())
            yield after

    first, *rest = json.dumps(content, allow_nan=False, default=leave_gap).split(f'"{gap}"')
    if rest:
        return StreamingResponse(pieces(), media_type=AsciiJson.media_type)
    return Response(first, media_type=AsciiJson.media_type)


def _slices(text: str) -> Iterator[str]:
    for at in range(0, len(text), LARGE_BYTES):
        yield text[at : at + LARGE_BYTES]
