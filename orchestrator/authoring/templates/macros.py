"""What templates know as `macros`, and the filters for dates."""

import json as json
import time as time
import uuid as uuid
from collections.abc import Callable
from datetime import datetime as datetime
from datetime import timedelta as timedelta
from importlib import import_module
from random import random as random
from typing import Any

import pendulum


def ds_add(ds: object, days: float) -> str:
    if not days:
        return str(ds)
    return f"{datetime.strptime(str(ds), '%Y-%m-%d') + timedelta(days=days):%Y-%m-%d}"


def ds_format(ds: object, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_format_locale(ds: object, input_format: str, output_format: str, locale: Any = None) -> str:
    """Reformat a date for a locale. `output_format` is Babel's, such as "EEEE", not strftime's."""
    from babel.dates import format_datetime

    moment = datetime.strptime(str(ds), input_format)
    return format_datetime(moment, output_format, locale=locale or "en_US")


def datetime_diff_for_humans(dt: datetime, since: datetime | None = None) -> str:
    return pendulum.instance(dt).diff_for_humans(pendulum.instance(since) if since else None)


def __getattr__(name: str) -> Any:
    if name in ("dateutil", "yaml"):
        return import_module(name)
    raise AttributeError(f"There is no macro named {name!r}.")


def _unless_none(write: Callable[[datetime], str]) -> Callable[[datetime | None], str | None]:
    return lambda moment: None if moment is None else write(moment)


FILTERS = {
    "ds": _unless_none(lambda moment: moment.strftime("%Y-%m-%d")),
    "ds_nodash": _unless_none(lambda moment: moment.strftime("%Y%m%d")),
    "ts": _unless_none(lambda moment: moment.isoformat()),
    "ts_nodash": _unless_none(lambda moment: moment.strftime("%Y%m%dT%H%M%S")),
    "ts_nodash_with_tz": _unless_none(
        lambda moment: moment.isoformat().replace("-", "").replace(":", "")
    ),
}
