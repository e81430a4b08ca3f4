"""The bodies of answers and of errors, as each version writes them."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.responses import Response

from orchestrator.core.errors import BadInput, Conflict, OrchestratorError
from orchestrator.protocol.cluster.wire import COMMON_STATUSES
from orchestrator.web.airflow_api.versions import V1, Version

Json = dict[str, Any]

_MOST_PROBLEMS = 20


class Problem(NamedTuple):
    """What is wrong with one parameter or field. It never holds the value, which may be secret."""

    place: Sequence[str | int]  # such as ("query", "limit")
    message: str
    kind: str = "value_error"


class Invalid(BadInput):
    """A request of the wrong shape: 400 in version 1, and 422 in version 2."""

    def __init__(self, *problems: Problem) -> None:
        self.problems = problems[:_MOST_PROBLEMS]
        sentences = (f"{'.'.join(map(str, p.place[1:] or p.place))}: {p.message}" for p in problems)
        super().__init__("; ".join(list(sentences)[:_MOST_PROBLEMS]))


class Duplicate(Conflict):
    """Something with the same key exists. Version 2 describes that with an object."""


class NotInBulk(BadInput):
    """A bulk form has no such action for its resource."""


class Unsupported(OrchestratorError):
    """What is asked for has no meaning here. The message says why, and what to use."""


def spell_time(version: Version, moment: datetime) -> str:
    text = moment.astimezone(UTC).isoformat()
    return text if version is V1 else text.replace("+00:00", "Z")


def encode(version: Version, content: Any) -> bytes:
    """Write JSON, which may hold times. It is ASCII, so even a lone surrogate gets through."""
    return json.dumps(content, allow_nan=False, default=lambda at: spell_time(version, at)).encode()


def answer(version: Version, content: Any, status: int = 200) -> Response:
    if status == HTTPStatus.NO_CONTENT:
        return Response(status_code=status)
    return Response(encode(version, content), status, media_type="application/json")


def status_of(error: OrchestratorError) -> int:
    if isinstance(error, Unsupported):
        return 501
    if isinstance(error, NotInBulk):
        return 405
    return next((code for kind, code in COMMON_STATUSES.items() if isinstance(error, kind)), 500)


def refusal(version: Version, error: OrchestratorError | HTTPException) -> Response:
    if isinstance(error, HTTPException):
        return _error(version, error.status_code, error.detail, error.headers)
    if version is not V1 and isinstance(error, Invalid):
        problems = [{"type": p.kind, "loc": p.place, "msg": p.message} for p in error.problems]
        return _error(version, 422, problems)
    if version is not V1 and isinstance(error, Duplicate):
        hidden = dict.fromkeys(("statement", "orig_error"), "hidden")
        detail = {"reason": "Unique constraint violation", **hidden, "message": str(error)}
        return _error(version, 409, detail)
    return _error(version, status_of(error), str(error))


def _error(
    version: Version, status: int, detail: Any, headers: Mapping[str, str] | None = None
) -> Response:
    body, media_type = {"detail": detail}, "application/json"
    if version is V1:
        body |= {"status": status, "title": HTTPStatus(status).phrase, "type": "about:blank"}
        media_type = "application/problem+json"
    return Response(encode(version, body), status, headers, media_type)
