"""The script with which `@task.docker` calls a function in a container."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

# Its arguments are the file that holds the function's arguments, and the file for its result.
_SCRIPT = """\
from __future__ import annotations

{python_callable_source}


def _call_task_function(function):
    import asyncio, inspect, os, sys
    import {pickling_library} as serializer

    call = {{"args": (), "kwargs": {{}}}}
    if os.path.getsize(sys.argv[1]):
        with open(sys.argv[1], "rb") as file:
            call = serializer.load(file)
    result = function(*call["args"], **call["kwargs"])
    if inspect.iscoroutine(result):
        result = asyncio.run(result)
    with open(sys.argv[2], "wb") as file:
        if result is not None:
            serializer.dump(result, file)


_call_task_function({python_callable})
"""


class _Serializers(Mapping[str, ModuleType]):
    """The pickling libraries by name. Each is imported when it is chosen."""

    _NAMES = ("pickle", "dill", "cloudpickle")

    def __getitem__(self, name: str) -> ModuleType:
        if name not in self._NAMES:
            raise KeyError(name)
        return import_module(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._NAMES)

    def __len__(self) -> int:
        return len(self._NAMES)


SERIALIZERS = _Serializers()


def write_python_script(jinja_context: Mapping[str, Any], filename: str, **_: Any) -> None:
    Path(filename).write_text(_SCRIPT.format_map(jinja_context), "utf-8")
