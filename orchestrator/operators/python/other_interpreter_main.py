"""The program that calls a task's function in another Python, and the format both sides use.

That Python lacks this package and may be as old as 3.9, so this file uses neither.
"""

from __future__ import annotations
import __future__

import importlib
import inspect
import json
import pickle
import sys
import traceback
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any

CALL, ARGUMENTS, RESULT, ERROR = "call.json", "arguments", "result", "error"
_PROTOCOL = 4


def dump(value: object, path: Path, serializer: str) -> None:
    base: Any = importlib.import_module(serializer).Pickler
    pickler = type("Pickler", (base,), {"persistent_id": staticmethod(_portable)})
    # Or dill would name the DAG's module, which the other side cannot import.
    options = {"recurse": True} if serializer == "dill" else {}
    with path.open("wb") as file:
        pickler(file, _PROTOCOL, **options).dump(value)


def load(path: Path) -> Any:
    unpickler = type("Unpickler", (pickle.Unpickler,), {"persistent_load": staticmethod(_restore)})
    with path.open("rb") as file:
        return unpickler(file).load()


def _portable(value: Any) -> tuple[Any, ...] | None:
    """A stand-in for a value whose class the other side may lack, or have in another version."""
    package = str(type(value).__module__).partition(".")[0]
    if package == "pendulum":
        if isinstance(value, datetime):
            return "datetime", value.isoformat(), getattr(value.tzinfo, "key", None)
        if isinstance(value, date):
            return "plain", date.fromordinal(value.toordinal())
        if isinstance(value, timedelta):
            return "plain", timedelta(seconds=value.total_seconds())
    elif package == "orchestrator":
        if isinstance(value, Enum):
            return "plain", value.value
        if isinstance(value, Mapping):
            return "plain", dict(value)
        if isinstance(value, Sequence):
            return "plain", list(value)
    elif isinstance(value, datetime) and type(value.tzinfo).__module__.startswith("pendulum"):
        return "datetime", value.isoformat(), getattr(value.tzinfo, "key", None)
    return None


def _restore(stand_in: tuple[Any, ...]) -> object:
    if stand_in[0] == "plain":
        return stand_in[1]
    _, text, zone = stand_in
    moment = datetime.fromisoformat(text)
    try:
        pendulum = importlib.import_module("pendulum")
    except ImportError:
        return moment
    moment = pendulum.instance(moment, tz=None)
    return moment.astimezone(pendulum.timezone(zone)) if zone else moment


def _call(call: dict[str, Any], folder: Path) -> None:
    sys.path.extend(call["path"])
    # A module of its own, so that multiprocessing can find by name what the function defines.
    sys.modules["__main__"] = module = ModuleType("__main__")
    names = vars(module)
    # Airflow's script has these, and functions use them without an import.
    names.update(sys=sys, pickle=pickle, __file__=__file__)
    names["virtualenv_string_args"] = call["string_args"]
    # Annotations may name things that only the DAG's file imports.
    flags = __future__.annotations.compiler_flag
    exec(compile(call["source"], call["file"], "exec", flags, dont_inherit=True), names)
    args, kwargs = load(folder / ARGUMENTS)
    result = names[call["name"]](*args, **kwargs)
    if inspect.iscoroutine(result):
        result = importlib.import_module("asyncio").run(result)
    dump(result, folder / RESULT, call["serializer"])


def main(folder: Path) -> None:
    try:
        _call(json.loads((folder / CALL).read_text()), folder)
    except Exception as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename == __file__:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        (folder / ERROR).write_text(json.dumps(f"{type(error).__name__}: {error}"))
        sys.exit(1)


if __name__ == "__main__":
    main(Path(__file__).parent)
