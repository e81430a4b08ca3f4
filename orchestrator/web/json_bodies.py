"""The JSON of requests and of responses."""

import json
from typing import Any

from fastapi import Response
from pydantic import BaseModel, ConfigDict


class Body(BaseModel):
    # The base of request bodies. A misspelled field is refused, and not ignored.
    model_config = ConfigDict(extra="forbid")


class AsciiJson(Response):
    """A response that escapes all but ASCII, so even a lone surrogate in an XCom gets through."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False).encode()
