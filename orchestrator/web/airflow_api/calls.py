"""One request, as an operation is handed it."""

import json
import math
from dataclasses import dataclass
from typing import Any, TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import Request

from orchestrator.core.permissions import Principal
from orchestrator.services.context import Cluster
from orchestrator.web.airflow_api.answers import Invalid, Problem
from orchestrator.web.airflow_api.parameters import Parameters, convert
from orchestrator.web.airflow_api.versions import V1, Version

T = TypeVar("T")


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError("a number is too large")
    return number


@dataclass(frozen=True)
class Call:
    """Who asks, in which version, and what they sent."""

    cluster: Cluster
    caller: Principal
    version: Version
    request: Request
    content: bytes

    @property
    def v1(self) -> bool:
        return self.version is V1

    @property
    def content_type(self) -> str:
        return self.request.headers.get("content-type", "").partition(";")[0].strip().lower()

    def json(self) -> Any:
        if not self.content:
            raise Invalid(Problem(("body",), "A JSON body is needed.", "missing"))
        if self.content_type and not self.content_type.endswith(("/json", "+json")):
            message = "Send JSON, with Content-Type: application/json."
            raise HTTPException(415, message) if self.v1 else Invalid(Problem(("body",), message))
        try:
            return json.loads(self.content, parse_constant=_no_constant, parse_float=_finite)
        except (ValueError, RecursionError) as error:
            cause = error if isinstance(error, ValueError) else "it is nested too deeply"
            raise Invalid(Problem(("body",), f"It is not JSON: {cause}.", "json_invalid")) from None

    def body(self, model: type[T]) -> T:
        """Read the body as a model. One that derives from `Body` refuses unknown fields."""
        body: T = convert(model, self.json(), "body")
        return body

    def batch_form(self) -> Parameters:
        """Read a body that holds the filters of a list."""
        return Parameters(self.version, self.body(dict[str, Any]).items(), "body")

    def media_type(self, *offered: str) -> str:
        """Choose by the header Accept, and else the first. Raises 406 if none is acceptable."""
        wanted = []
        for entry in (self.request.headers.get("accept") or "*/*").split(","):
            name, *options = (part.strip().lower() for part in entry.split(";"))
            quality = next((o[2:] for o in options if o.startswith("q=")), "1")
            wanted.append((quality.rstrip("0").rstrip("."), name))
        for quality, name in sorted(wanted, key=lambda each: each[0], reverse=True):
            for kind in offered:
                if quality and name in (kind, "*/*", f"{kind.partition('/')[0]}/*"):
                    return kind
        raise HTTPException(406, f"This can be had as {' or '.join(offered)}.")
