"""From an XCom as Airflow's API gives it to our encoding of it.

Airflow 3 gives what it has stored. Airflow 2 gives JSON's types as they are, and any other as text.
"""

import json
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import pendulum

from orchestrator.core import limits
from orchestrator.core.errors import BadInput
from orchestrator.protocol import xcom_codec

LARGEST = 6 * limits.MB  # so that one fits in a request, however many quotes it holds

_AS_TEXT = re.compile(r"([\w.]+)@version=\d+\((.*)\)", re.DOTALL)
_MOMENT_AS_TEXT = re.compile(r"timestamp=([-\d.e+]+),tz=\(?([^,)]*).*")
# Airflow 2 writes the tuple (1, 2) as "(1,2)", and a text that looks so just the same.
_MAY_BE_TUPLE = re.compile(r"\(.*\)", re.DOTALL)


class Converted(NamedTuple):
    """An encoded value, and what is wrong with it if it is not surely what the task pushed."""

    text: str
    flaw: str | None = None


class _Unknown(Exception):
    """The value is of a class that cannot be made from what the API gives."""


def lost(why: str) -> Converted:
    return Converted(xcom_codec.encode_lost(why), f"{why}, so a task that reads it fails")


def convert(value: Any, major: int, *, has_backend: bool) -> Converted:
    doubtful: list[str] = []
    try:
        if has_backend:  # which has stored this in the value's place, and will be handed it again
            text = xcom_codec.encode_stored(json.dumps(value).encode() if major == 2 else value)
        else:
            text = xcom_codec.encode(_of_3(value) if major == 3 else _of_2(value, doubtful))
    except _Unknown as error:
        return lost(f"Airflow's API does not give a {error} whole")
    except (BadInput, ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
        return lost("its value could not be read")
    if len(text) > LARGEST:
        return lost(f"it is larger than {LARGEST // limits.MB} MB")
    flaw = "it is text here, and Airflow 2's API would give a tuple or a set as the same text"
    return Converted(text, flaw if doubtful else None)


def _moment(kind: str, timestamp: float, zone: object) -> datetime:
    if zone is None:
        moment = datetime.fromtimestamp(timestamp, UTC).replace(tzinfo=None)
    else:
        named: Any = zone[0] if isinstance(zone, tuple | list) else zone
        moment = datetime.fromtimestamp(timestamp, pendulum.timezone(named))
    return pendulum.instance(moment, tz=None) if kind.startswith("pendulum") else moment


_MOMENTS = ("datetime.datetime", "pendulum.datetime.DateTime")
_SIMPLE: dict[str, Callable[[Any], object]] = {
    "datetime.date": date.fromisoformat,
    "datetime.timedelta": lambda seconds: timedelta(seconds=float(seconds)),
    "decimal.Decimal": lambda number: Decimal(str(number)),
    "uuid.UUID": UUID,
}
_COLLECTIONS = {"builtins.tuple": tuple, "builtins.set": set, "builtins.frozenset": frozenset}


def _of_3(value: Any) -> object:
    match value:
        case {"__classname__": str(kind), "__data__": data}:
            if kind in _MOMENTS:
                return _moment(kind, data["timestamp"], _of_3(data["tz"]))
            if build := _SIMPLE.get(kind) or _COLLECTIONS.get(kind):
                return build(_of_3(data))
            raise _Unknown(kind.rpartition(".")[2])
        case dict():
            return {key: _of_3(item) for key, item in value.items()}
        case list():
            return [_of_3(item) for item in value]
    return value


def _of_2(value: Any, doubtful: list[str]) -> object:
    if isinstance(value, dict):
        return {key: _of_2(item, doubtful) for key, item in value.items()}
    if isinstance(value, list):
        return [_of_2(item, doubtful) for item in value]
    if not isinstance(value, str):
        return value
    if found := _AS_TEXT.fullmatch(value):
        kind, data = found.groups()
        if kind in _MOMENTS and (parts := _MOMENT_AS_TEXT.fullmatch(data)):
            zone = int(parts[2]) if parts[2].lstrip("-").isdigit() else parts[2]
            return _moment(kind, float(parts[1]), None if zone == "None" else zone)
        if kind in _SIMPLE:
            return _SIMPLE[kind](data)
        raise _Unknown(kind.rpartition(".")[2])
    if _MAY_BE_TUPLE.fullmatch(value):
        doubtful.append(value)
    return value
