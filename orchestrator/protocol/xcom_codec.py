"""Encodes the values that pass between tasks as ASCII-only JSON. Nothing is ever pickled.

A value that JSON lacks is written `{"$type": kind, "value": data}`. A user's dict that has the key
`$type` is itself written that way, as a list of pairs, so it cannot be taken for one.
"""

import base64
import io
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from importlib import import_module
from itertools import starmap
from typing import Any, NamedTuple, NoReturn
from uuid import UUID

import msgspec

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, TooLarge
from orchestrator.core.scheduling.time_zones import zone_name, zone_named
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol import xcom_classes

_KIND = "$type"
_DATA = "value"
STORED = '{"$type":"stored"'  # how a value begins that has gone through an XCom backend
# The key of a hidden XCom, which lists those that a backend has yet to purge.
DISCARDED_KEY = "\x01discarded"
_MICROSECOND = timedelta(microseconds=1)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\ud[89a-f]")
_NOT_LISTS = (bytes, bytearray, memoryview, range)


_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)


def encode(value: object, dialect: Dialect = Dialect.AIRFLOW_3) -> str:
    """Encode a value. In Airflow 2's dialect, lists and dicts keep less of the types in them."""
    return _checked_dump(pack(value, dialect))


def pack(value: object, dialect: Dialect) -> object:
    """Convert a value into JSON's types, as `encode` writes them."""
    return _pack(value, 0, lossy=dialect is Dialect.AIRFLOW_2 and isinstance(value, list | dict))


def unpack(entries: dict[str, Any]) -> object:
    """An `object_hook` for `json`, which rebuilds what `pack` has tagged."""
    return _DECODERS[entries[_KIND]](entries[_DATA]) if _KIND in entries else entries


class SecretPlace(NamedTuple):
    """Where a secret is in a value that a backend has stored."""

    length: int  # of the text that holds it
    rank: int  # of that text among the value's others of that length
    start: int
    end: int
    among: int | None = None  # how many texts had that length


def encode_stored(value: object, secrets: Sequence[SecretPlace] = ()) -> str:
    """Encode what an XCom backend has made of a value: JSON's types, or bytes as in Airflow 2."""
    if not isinstance(value, bytes):
        try:
            data = ["json", json.dumps(value)]
        except (TypeError, ValueError) as error:
            raise BadInput(f"serialize_value must return JSON's types or bytes: {error}") from None
    elif value.isascii() and b"\0" not in value:
        data = ["text", value.decode()]
    else:
        data = ["base64", base64.b64encode(value).decode()]
    return _checked_dump(_tag("stored", [*data, *secrets]))


def encode_lost(why: str) -> str:
    """Encode that there was a value, so that a task which reads it fails and does not get None."""
    return _dump(_tag("lost", why))


def _refuse_lost(why: str) -> NoReturn:
    raise BadInput(f"An XCom could not be copied from Airflow: {why}. Clear the task that made it.")


class WithheldInput(SystemExit):
    """A replayed task has read what the cluster keeps to itself, which ends it or its thread."""

    def __init__(self, name: str) -> None:
        super().__init__(why_withheld(name))


def why_withheld(name: str) -> str:
    return f"The input {name} held a secret, which stays on the cluster."


def encode_withheld(name: str) -> str:
    """Encode a stand-in for the XCom of this name, which stops the task that reads it."""
    return _dump(_tag("withheld", name))


def _refuse_withheld(name: str) -> NoReturn:
    raise WithheldInput(name)


def decode_stored(text: str) -> tuple[Any, list[SecretPlace]]:
    """Return what was given to `encode_stored`."""
    form, data, *places = json.loads(text)[_DATA]
    secrets = [SecretPlace(*place) for place in places]
    if form == "json":
        return json.loads(data), secrets
    return data.encode() if form == "text" else base64.b64decode(data), secrets


def _view_of_stored(data: list[str]) -> object:
    form, text, *_ = data
    try:
        return "<bytes>" if form == "base64" else to_plain(_dump(json.loads(text)))
    except (ValueError, LookupError, TypeError, RecursionError):  # it is in no format of ours
        return text


def _checked_dump(packed: object) -> str:
    try:
        text = _dump(packed)
    except ValueError as error:
        raise BadInput(f"The value cannot be stored in XCom: {error}") from None
    if len(text) > limits.XCOM_BYTES:
        raise TooLarge(
            f"The value takes {len(text) / limits.MB:.1f} MB, and the limit for one XCom is "
            f"{limits.XCOM_BYTES // limits.MB} MB. Store the data elsewhere and pass its location."
        )
    return text


def decode(text: str) -> Any:
    """Rebuild a value. This may import users' classes, so it is only for the user's side."""
    return _load(text, _DECODERS)


def to_plain(text: str, views: Mapping[str, Callable[[Any], object]] | None = None) -> Any:
    """Decode a value for people, into what any JSON writer accepts. No class is imported.

    `views` has other ways to show some of the kinds that JSON lacks.
    """
    plain = _load(text, {**_VIEWS, **views} if views else _VIEWS)
    if _ESCAPED_SURROGATE.search(text):
        return json.loads(_SURROGATE.sub("\ufffd", json.dumps(plain, ensure_ascii=False)))
    return plain


def to_plain_json(text: str) -> str:
    """As `to_plain`, but as JSON. Most values are that already, and need not be built in memory."""
    if _KIND not in text and not _ESCAPED_SURROGATE.search(text):
        with suppress(msgspec.DecodeError):
            msgspec.json.decode(text, type=msgspec.Raw)  # user code wrote it, so check it
            return text
    return json.dumps(to_plain(text), allow_nan=False)


def split(text: str) -> list[str]:
    """Return the encoded items of a list or tuple, or the (key, value) tuples of a dict."""
    match json.loads(text):
        case [*items] | {"$type": "tuple", "value": items}:
            return [_dump(item) for item in items]
        case {"$type": "dict", "value": pairs}:
            return [_dump(_tag("tuple", pair)) for pair in pairs]
        case dict(entries) if _KIND not in entries:
            return [_dump(_tag("tuple", pair)) for pair in entries.items()]
    raise BadInput("Tasks can be mapped only over a list, a tuple or a dict.")


def _dump(packed: object) -> str:
    return _ENCODER.encode(packed)


def _load(text: str, readers: Mapping[str, Callable[[Any], object]]) -> Any:
    def read(entries: dict[str, Any]) -> object:
        return readers[entries[_KIND]](entries[_DATA]) if _KIND in entries else entries

    return json.loads(text, object_hook=read if _KIND in text else None)


def _tag(kind: str, data: object) -> dict[str, object]:
    return {_KIND: kind, _DATA: data}


def _pack(value: Any, depth: int, lossy: bool = False) -> object:
    """Convert a value into JSON's types, tagging those that JSON lacks."""
    # `json` writes a subclass of these, such as an enum, as its plain value.
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else _tag("float", json.dumps(value))
    if depth >= limits.JSON_DEPTH:
        raise TooLarge(
            f"The value contains itself, or is nested deeper than XCom's limit of "
            f"{limits.JSON_DEPTH} levels."
        )
    depth += 1
    if isinstance(value, Mapping):
        pairs = starmap(_lossy_entry, value.items()) if lossy else value.items()
        entries = {str(key): _pack(item, depth, lossy) for key, item in pairs}
        return _tag("dict", list(entries.items())) if _KIND in entries else entries
    if isinstance(value, Sequence) and not isinstance(value, _NOT_LISTS):
        items = [_pack(item, depth, lossy) for item in value]
        return _tag("tuple", items) if isinstance(value, tuple) and not lossy else items
    if isinstance(value, set | frozenset):
        kind = "set" if isinstance(value, set) else "frozenset"
        return _tag(kind, [_pack(item, depth) for item in value])
    return _pack_time(value) or _pack_object(value, depth)


def _lossy_entry(key: object, item: object) -> tuple[object, object]:
    """Convert an entry of a dict as Airflow 2 does.

    Airflow 2 leaves keys to `json`, which writes an enum's member as its value.
    """
    if isinstance(key, str):
        key = str.__str__(key)
    elif key is None or isinstance(key, int | float):
        key = json.dumps(key)
    return key, list(item) if isinstance(item, frozenset) else item


def _pack_time(value: object) -> object | None:
    prefix = "pendulum." if _package_of(value) == "pendulum" else ""
    if isinstance(value, datetime) and value != value:  # pandas' NaT, which is no date at all
        return None
    if isinstance(value, datetime):
        zone = zone_name(value.tzinfo) if value.tzinfo else None
        return _tag(prefix + "datetime", [datetime.isoformat(value), zone])
    if isinstance(value, date):
        return _tag(prefix + "date", value.isoformat())
    if isinstance(value, timedelta):
        return _tag("timedelta", timedelta.__floordiv__(value, _MICROSECOND))
    if isinstance(value, tzinfo) and (zone := zone_name(value)):
        return _tag(prefix + "zone", zone)
    return None


def _pack_object(value: Any, depth: int) -> object:
    if isinstance(value, Decimal):
        return _tag("decimal", str(value))
    if isinstance(value, UUID):
        return _tag("uuid", str(value))
    if _is_numpy_number(value):
        return _pack(value.item(), depth)
    if _package_of(value) == "pandas" and type(value).__name__ == "DataFrame":
        return _tag("dataframe", _to_parquet(value))
    if parts := xcom_classes.take_apart(value):
        return _tag("object", [parts.class_path, parts.version, _pack(parts.data, depth)])
    raise BadInput(
        f"A value of type {_type_name(value)} cannot be stored in XCom. Use JSON's types, tuples, "
        "sets, dates, decimals or dataclasses, or give its class serialize() and deserialize()."
    )


def _package_of(value: object) -> str:
    return type(value).__module__.partition(".")[0]


def _type_name(value: object) -> str:
    package, name = _package_of(value), type(value).__qualname__
    return repr(name if package == "builtins" else f"{package}.{name}")


def _is_numpy_number(value: Any) -> bool:
    is_scalar = _package_of(value) == "numpy" and getattr(value, "shape", None) == ()
    return is_scalar and value.dtype.kind in "biuf"


def _to_parquet(frame: Any) -> str:
    try:
        return base64.b64encode(frame.to_parquet()).decode()
    except (ImportError, TypeError, ValueError) as error:
        raise BadInput(f"This DataFrame cannot be stored in XCom as Parquet: {error}") from None


def _from_parquet(data: str) -> object:
    return import_module("pandas").read_parquet(io.BytesIO(base64.b64decode(data)))


def _datetime(data: list[Any]) -> datetime:
    text, zone = data
    moment = datetime.fromisoformat(text)
    return moment.astimezone(zone_named(zone)) if zone else moment


def _pendulum() -> Any:
    return import_module("pendulum")


def _pendulum_zone(name: str) -> object:
    return _pendulum().now(zone_named(name)).timezone


_DECODERS: dict[str, Callable[[Any], object]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "float": float,
    "decimal": Decimal,
    "uuid": UUID,
    "date": date.fromisoformat,
    "datetime": _datetime,
    "timedelta": lambda microseconds: timedelta(microseconds=microseconds),
    "zone": zone_named,
    "pendulum.date": lambda text: _pendulum().Date.fromisoformat(text),
    "pendulum.datetime": lambda data: _pendulum().instance(_datetime(data), tz=None),
    "pendulum.zone": _pendulum_zone,
    "dataframe": _from_parquet,
    "lost": _refuse_lost,
    "withheld": _refuse_withheld,
    "object": lambda data: xcom_classes.put_together(xcom_classes.Parts(*data)),
}

_VIEWS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(_DECODERS, lambda data: data),
    "dict": dict,
    "datetime": lambda data: data[0],
    "pendulum.datetime": lambda data: data[0],
    "timedelta": lambda microseconds: microseconds / 1e6,
    "dataframe": lambda data: "<DataFrame>",
    "lost": lambda why: f"<not copied from Airflow: {why}>",
    "stored": _view_of_stored,
    "object": lambda data: data[2],
}
