"""Validates what people type or send: ids, names, dates and a run's conf."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, TooLarge
from orchestrator.core.states import RunType

_NAME = re.compile(r"\w[\w.@+-]*")
_RUN_ID = re.compile(r"[\w.~:+-]+")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})(?!\d)")


def run_id_for(run_type: RunType, moment: datetime) -> str:
    """Return the id that a run gets if nobody names it, as Airflow forms it."""
    return f"{run_type}__{moment.astimezone(UTC).isoformat()}"


def undated_run_id(run_type: RunType, run_after: datetime, suffix: str) -> str:
    """Return the id that Airflow 3 makes up for a run with no date, from some random letters."""
    return f"{run_id_for(run_type, run_after)}_{suffix[:8]}"


def check_run_id(run_id: str, *, any_prefix: bool = False) -> str:
    """Return the id, or raise BadInput. Only `any_prefix` allows one like `scheduled__…`."""
    if not _RUN_ID.fullmatch(run_id) or not run_id.strip(".") or len(run_id) > limits.ID_LENGTH:
        raise BadInput(
            f"The run id {run_id[:60]!r} must be 1 to {limits.ID_LENGTH} letters, digits or _.~:+-"
        )
    for run_type in () if any_prefix else RunType:
        if run_type is not RunType.MANUAL and run_id.startswith(f"{run_type}__"):
            raise BadInput(f"Run ids that start with '{run_type}__' are kept for such runs.")
    return run_id


def check_name(what: str, name: str) -> str:
    """Return the name of a pool, queue or the like, or raise BadInput about that `what`."""
    if not _NAME.fullmatch(name) or len(name) > limits.ID_LENGTH:
        raise BadInput(
            f"The {what} {name[:60]!r} must be 1 to {limits.ID_LENGTH} letters, digits or _.@+-, "
            "starting with a letter or digit."
        )
    return name


def check_key(what: str, key: str) -> str:
    """Return the key of a Variable or the like, which is freer than a name, or raise BadInput."""
    if not key.strip() or not key.isprintable() or len(key) > limits.ID_LENGTH:
        raise BadInput(f"A {what} must be 1 to {limits.ID_LENGTH} printable characters.")
    if {".", ".."} & set(key.split("/")):  # an address that holds one would lose it
        raise BadInput(f"A {what} cannot be . or .., or have one between slashes.")
    return key


def check_note(note: str | None) -> str | None:
    """Return the note of a run or a task instance, None for an empty one, or raise BadInput."""
    if note and len(note) > limits.NOTE_CHARS:
        raise BadInput(f"A note may have {limits.NOTE_CHARS:,} characters, not {len(note):,}.")
    return note or None


def parse_moment(text: str) -> datetime:
    """Parse an ISO 8601 date or time, which is in UTC unless it has an offset.

    The year has to come first, so nothing is ambiguous.
    """
    spelled = text.strip().upper().removesuffix(" UTC")
    if day := _YEAR_FIRST.match(spelled):
        spelled = "{}-{:0>2}-{:0>2}".format(*day.groups()) + spelled[day.end() :]
    try:
        moment = datetime.fromisoformat(spelled)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadInput(
            f"{text[:60]!r} is not a date. Write it as 2024-03-05 or 2024-03-05T06:30:00+01:00."
        ) from None


def parse_conf(text: str, what: str = "conf") -> dict[str, Any]:
    try:
        conf = json.loads(text)
    except RecursionError:
        raise TooLarge(f"The {what} is nested more than {limits.JSON_DEPTH} deep.") from None
    except ValueError as error:
        raise BadInput(f"The {what} is not JSON: {error}.") from None
    if not isinstance(conf, dict):
        raise BadInput(f'The {what} must be a JSON object, such as {{"limit": 10}}.')
    return conf


def conf_text(conf: Mapping[str, Any], what: str = "conf") -> str:
    """Encode a run's conf as JSON, or raise if it is not JSON or is past the limits."""
    level: list[Any] = [conf]
    for _ in range(limits.JSON_DEPTH):
        inner = (v.values() if isinstance(v, Mapping) else v for v in level)
        level = [v for values in inner for v in values if isinstance(v, Mapping | list)]
    if level:
        raise TooLarge(f"The {what} is nested more than {limits.JSON_DEPTH} deep.")
    try:
        text = json.dumps(conf, allow_nan=False)
    except ValueError:
        raise BadInput(f"The {what} is not JSON: it holds NaN or an infinite number.") from None
    if len(text) > limits.CONF_BYTES:
        raise TooLarge(f"The {what} is larger than {limits.CONF_BYTES // limits.MB} MB.")
    return text
