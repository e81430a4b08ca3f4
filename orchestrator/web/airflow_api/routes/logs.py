"""The logs of tries, which are sent as they are read."""

import codecs
import json
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated

from msgspec import Meta
from starlette.responses import Response, StreamingResponse

from orchestrator.core.errors import BadInput, NotFound
from orchestrator.services.tasks import task_logs
from orchestrator.web.airflow_api.answers import spell_time
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.listings import pack_token, unpack_token
from orchestrator.web.airflow_api.parameters import Parameters
from orchestrator.web.airflow_api.routes.instances import TASK, find, find_try
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V2
from orchestrator.web.airflow_api.views.logs import as_events, as_repr

routes = Routes()

_JSON, _NDJSON, _TEXT = "application/json", "application/x-ndjson", "text/plain"
_PIECE_BYTES = 256 * 1024
_BYTES_BEFORE_A_HEADER = 8 * 1024 * 1024
_Token = tuple[int, Annotated[int, Meta(ge=0, le=2**62)], bool]  # the try, its cursor, and `whole`


class _Reading:
    """Reads on in a log, and knows how far it has come."""

    def __init__(self, call: Call, log: task_logs.TaskLog, cursor: int, whole: bool) -> None:
        self._call, self._log, self._cursor, self._whole = call, log, cursor, whole

    def pages(self) -> Iterator[bytes]:
        has_more = True
        while has_more:
            data, self._cursor, has_more = task_logs.read_page(
                self._call.cluster, self._log, self._cursor
            )
            yield data

    @property
    def token(self) -> str:
        return pack_token(self._log.attempt, self._cursor, self._whole)


def _text(pages: Iterable[bytes]) -> Iterator[str]:
    starts = ((page, at) for page in pages for at in range(0, len(page), _PIECE_BYTES))
    return codecs.iterdecode((p[at : at + _PIECE_BYTES] for p, at in starts), "utf-8", "replace")


@routes.get(TASK + "/logs/{try_number:int}")
def get_log(call: Call, query: Parameters, try_number: int, **task: str) -> Response:
    token, whole, cursor = query.one("token", str), query.one("full_content", bool, False), 0
    entry = find(call, query, map_index=None, **task)
    media_type = call.media_type(*((_TEXT, _JSON) if call.v1 else (_JSON, _NDJSON)))
    if token:
        of_try, cursor, whole = unpack_token(token, _Token, "token")
        if of_try != try_number:
            raise BadInput(f"That `token` is for the log of try {of_try}.")
    if try_number < 0:
        raise NotFound(f"There is no try {try_number}.")
    record = entry.record
    log = task_logs.TaskLog(None, try_number)
    if not call.v1:
        record = find_try(call, entry, try_number).record
    if try_number > 0:
        name = record.dag_id, record.run_id, record.task_id, record.map_index, try_number
        log = task_logs.find(call.cluster, call.caller, *name, whole=whole, reads_on=cursor > 0)
    reading = _Reading(call, log, cursor, whole)
    if call.v1:
        pages = reading.pages()
        if not (log.has_begun or token):
            pages = iter([f"There is no log of try {try_number}, which has not begun.\n".encode()])
        body = _in_v1(reading, _text(pages), record.worker or "", media_type)
        return StreamingResponse(body, media_type=media_type)
    is_open = try_number > 0 and not log.has_ended
    start = spell_time(V2, at.replace(microsecond=0)) if (at := record.started_at) else None
    if media_type == _JSON:
        return StreamingResponse(_as_json(reading, start, is_open), media_type=media_type)
    # The token is in a header, so what it stands for must have been read before anything is sent.
    read = _first_pages(reading) if is_open else reading.pages()
    lines = ("".join(f"{json.dumps(e)}\n" for e in some) for some in as_events(_text(read), start))
    headers = {"Airflow-Continuation-Token": reading.token} if is_open else {}
    return StreamingResponse(lines, headers=headers, media_type=media_type)


def _first_pages(reading: _Reading) -> list[bytes]:
    pages, size = [], 0
    for page in reading.pages():
        pages.append(page)
        if (size := size + len(page)) > _BYTES_BEFORE_A_HEADER:
            break
    return pages


def _in_v1(reading: _Reading, text: Iterable[str], host: str, media_type: str) -> Iterator[str]:
    if media_type == _TEXT:
        yield from chain([f"{host}\n"], text)
        return
    yield '{"content": "'
    yield from (json.dumps(piece)[1:-1] for piece in as_repr(host, text))
    yield f'", "continuation_token": "{reading.token}"}}'


def _as_json(reading: _Reading, start: str | None, is_open: bool) -> Iterator[str]:
    yield '{"content": ['
    for number, events in enumerate(as_events(_text(reading.pages()), start)):
        yield ("," if number else "") + json.dumps(events)[1:-1]
    yield f'], "continuation_token": {json.dumps(reading.token if is_open else None)}}}'


routes.unsupported(
    "There is no outside viewer for logs here. Use …/logs/TRY, which also reads the remote store.",
    f"GET {TASK}/externalLogUrl/{{try_number}}",
    only=V2,
)
