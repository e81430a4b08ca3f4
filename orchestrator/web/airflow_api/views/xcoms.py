"""XComs, with the values that JSON lacks written as Airflow writes them."""

import base64
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Any, NoReturn

from orchestrator.core.errors import NotFound
from orchestrator.protocol import xcom_codec
from orchestrator.services.tasks.xcom_entries import XComEntry
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.versions import V1, V2, Version

_COLLECTIONS = ("tuple", "set", "frozenset")


def xcom_view(version: Version, entry: XComEntry) -> Json:
    record = entry.record
    both = {
        "dag_id": record.dag_id,
        "task_id": record.task_id,
        "map_index": record.map_index,
        "key": record.key,
        "timestamp": record.pushed_at,
    }
    if version is V1:
        return {**both, "execution_date": record.logical_date or record.run_after}
    task = entry.code.graph.tasks.get(record.task_id)
    return {
        **both,
        "run_id": record.run_id,
        "logical_date": record.logical_date,
        "run_after": record.run_after,
        "dag_display_name": entry.code.display_name,
        "task_display_name": (task and task.display_name) or record.task_id,
    }


def value_view(encoded: str, text_of: Version | None = None) -> Any:
    """Each object in the value becomes a dict that names its class, or else a version's text."""
    return xcom_codec.to_plain(encoded, _VIEWS[text_of])


def _as_dict(class_name: str, version: object, data: Any) -> object:
    return {"__classname__": class_name, "__version__": version, "__data__": data}


def _as_text(comma: str, class_name: str, version: object, data: Any) -> object:
    if isinstance(data, dict):
        inner = comma.join(f"{name}={value}" for name, value in data.items())
    else:
        inner = ",".join(map(str, data)) if isinstance(data, list) else str(data)
    is_collection = class_name.removeprefix("builtins.") in _COLLECTIONS
    return f"({inner})" if is_collection else f"{class_name}@version={version}({inner})"


def _refuse_lost(why: str) -> NoReturn:
    raise NotFound(f"This XCom could not be copied from Airflow: {why}.")


def _views(write: Callable[[str, object, Any], object]) -> dict[str, Callable[[Any], object]]:
    def moment(class_name: str, data: list[Any]) -> object:
        value, zone = datetime.fromisoformat(data[0]), data[1]
        kind = "FixedTimezone" if zone == "UTC" else "Timezone"
        named = zone and write("builtins.tuple", 1, [zone, f"pendulum.tz.timezone.{kind}", 1, True])
        timestamp = value.replace(tzinfo=value.tzinfo or UTC).timestamp()
        return write(class_name, 2, {"timestamp": timestamp, "tz": named})

    def decimal(text: str) -> object:
        number = float(Decimal(text))
        return write("decimal.Decimal", 1, number if abs(number) < float("inf") else text)

    return {
        **{kind: partial(write, f"builtins.{kind}", 1) for kind in _COLLECTIONS},
        "datetime": partial(moment, "datetime.datetime"),
        "pendulum.datetime": partial(moment, "pendulum.datetime.DateTime"),
        "date": partial(write, "datetime.date", 2),
        "pendulum.date": partial(write, "pendulum.date.Date", 2),
        "timedelta": lambda microseconds: write("datetime.timedelta", 2, microseconds / 1e6),
        "decimal": decimal,
        "uuid": partial(write, "uuid.UUID", 1),
        "dataframe": lambda data: write("pandas.DataFrame", 1, base64.b64decode(data).hex()),
        "object": lambda data: write(data[0].replace(":", "."), *data[1:]),
        "lost": _refuse_lost,
    }


_VIEWS = {
    None: _views(_as_dict),
    V1: _views(partial(_as_text, ",")),
    V2: _views(partial(_as_text, ", ")),
}
