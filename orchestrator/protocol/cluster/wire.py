"""The gateway's format: how a batch of requests, its answers and its errors travel over HTTP.

A batch is one POST of a JSON list. Its answer is a list as long, or a `Failure`. A slow one begins
with spaces, and then has the status 200 whichever it is.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, Union, get_args

import msgspec
from msgspec import Struct

from orchestrator.core import errors, limits
from orchestrator.protocol import questions
from orchestrator.protocol.cluster import (
    attempts,
    background_jobs,
    bundles,
    heartbeats,
    previews,
    remote_logs,
    task_data,
    triggers,
)
from orchestrator.protocol.cluster.interface import Request

PATH = "/gateway"
# It goes up with any change here or in a request that the other side would misread.
PROTOCOL = 3
PROTOCOL_HEADER = "orchestrator-protocol"
WORKER_HEADER = "orchestrator-worker"  # the worker's id, percent-encoded
FIRST_TIMEOUT_SECONDS = 10.0  # after which a worker sends a batch again, and waits longer


class TokenRefused(errors.Forbidden):
    """The token is not, or is no longer, that of a worker."""


class OtherProtocol(errors.BadInput):
    """The worker and the server are of versions that cannot work together."""


# The REST API and the pages answer with these too.
COMMON_STATUSES: dict[type[errors.OrchestratorError], int] = {
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.BadInput: 400,
    errors.Forbidden: 403,
    errors.Unreachable: 503,
}
STATUS_OF: dict[type[errors.OrchestratorError], int] = {
    TokenRefused: 401,
    OtherProtocol: 400,
    task_data.UnstorableValue: 400,
    **COMMON_STATUSES,
    errors.OrchestratorError: 500,
}
_BY_NAME = {kind.__name__: kind for kind in STATUS_OF}


class Failure(Struct, frozen=True):
    """Why a batch was not answered."""

    error: str  # the name of one of the classes above
    detail: str

    @classmethod
    def of(cls, error: errors.OrchestratorError) -> "Failure":
        return cls(next(k for k in type(error).__mro__ if k in STATUS_OF).__name__, str(error))

    @property
    def kind(self) -> type[errors.OrchestratorError]:
        return _BY_NAME.get(self.error, errors.OrchestratorError)


def _requests() -> Iterator[Any]:
    for subject in (
        attempts,
        background_jobs,
        bundles,
        heartbeats,
        previews,
        remote_logs,
        task_data,
        triggers,
    ):
        for kind in vars(subject).values():
            is_request = isinstance(kind, type) and issubclass(kind, Request)
            if is_request and not kind.__parameters__:
                yield kind


ANSWER_TO: dict[Any, Any] = {kind: get_args(kind.__orig_bases__[0])[0] for kind in _requests()}
_decode_batch = msgspec.json.Decoder(list[Union[*ANSWER_TO]]).decode  # type: ignore[valid-type]


def read_requests(body: bytes | bytearray) -> list[Request[Any]]:
    """Decode a batch, or raise BadInput."""
    try:
        requests: list[Request[Any]] = _decode_batch(body)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise errors.BadInput(f"That is no batch of a worker's requests: {error}") from None
    if not 1 <= len(requests) <= limits.BATCH_REQUESTS:
        raise errors.BadInput(f"A batch has 1 to {limits.BATCH_REQUESTS} requests.")
    return requests


def read_answers(requests: Sequence[Request[Any]], body: bytearray) -> list[Any]:
    """Decode the answers to these requests. Raises their failure, or else DecodeError."""
    answers = _answer_decoder(tuple(map(_answer_type, requests)))(body)
    if isinstance(answers, Failure):
        raise answers.kind(answers.detail)
    return list(answers)


class _Pulled(task_data.ReadAnswer, frozen=True):
    """XComs, which a worker only passes on, and so neither decodes nor copies."""

    value: msgspec.Raw


def _answer_type(request: Request[Any]) -> Any:
    is_pull = isinstance(request, task_data.Read) and type(request.question) is questions.PullXComs
    return _Pulled if is_pull else ANSWER_TO[type(request)]


@cache
def _answer_decoder(answers: tuple[Any, ...]) -> Callable[[bytearray], tuple[Any, ...] | Failure]:
    return msgspec.json.Decoder(tuple[*answers] | Failure).decode  # type: ignore[valid-type]
