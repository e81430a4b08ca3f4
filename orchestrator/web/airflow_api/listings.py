"""What the lists of runs and of task instances share: cursors, `~`, and version 1's `fields`."""

import json
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from orchestrator.core.errors import BadInput, did_you_mean
from orchestrator.core.listing import Cursor, Page, Window
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import ALL, Parameters


def ids(given: str) -> tuple[str, ...]:
    """An id of a path as a filter."""
    return () if given == ALL else (given,)


def pack_token(*values: Any) -> str:
    return urlsafe_b64encode(msgspec.json.encode(values)).decode().rstrip("=")


def unpack_token(token: str, kind: Any, name: str) -> Any:
    """Read what `pack_token` has written. It needs no signature, as it gives no access."""
    try:
        return msgspec.convert(json.loads(urlsafe_b64decode(token + "==")), kind)
    except (ValueError, RecursionError):
        raise BadInput(f"`{name}` must be one that an earlier answer has given.") from None


def page_or_cursor(call: Call, query: Parameters) -> Page | Cursor:
    """In version 2 a `cursor`, which is empty for the first page, takes the place of `offset`."""
    page = query.page()
    if call.v1:
        return page
    has_cursor = "cursor" in call.request.query_params
    if has_cursor and page.offset:
        raise BadInput("Give `cursor` or `offset`, not both.")
    if token := query.one("cursor", str):
        return Cursor(page.limit or 0, *unpack_token(token, tuple[list[Any], bool], "cursor"))
    return Cursor(page.limit or 0) if has_cursor else page


def collection(call: Call, name: str, views: Iterable[Json], found: Window[Any]) -> Json:
    answer = {name: list(views), "total_entries": found.total}
    if call.v1:
        return answer
    cursors = {"next_cursor": found.following, "previous_cursor": found.preceding}
    tokens = {
        key: c and pack_token(list(c.position or ()), c.backward) for key, c in cursors.items()
    }
    return {**answer, **tokens, "total_entries_limit": None}


def read_fields(query: Parameters, call: Call) -> tuple[str, ...]:
    return query.many("fields", str) if call.v1 else ()


def only(fields: Collection[str], view: Json) -> Json:
    """Keep the fields that were asked for, or all if none was."""
    if unknown := [name for name in fields if name not in view]:
        raise BadInput(f"There is no field {unknown[0][:60]!r}.{did_you_mean(unknown[0], view)}")
    return {name: view[name] for name in fields} or view
