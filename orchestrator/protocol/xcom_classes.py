"""Stores instances of users' classes in XCom: dataclasses, attrs, pydantic, and `serialize()`."""

import dataclasses
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

from orchestrator.core.errors import BadInput

C = TypeVar("C", bound=type)

_OUR_PACKAGE = "orchestrator"
_our_classes: dict[str, type] = {}
_our_names: dict[type, str] = {}


class Parts(NamedTuple):
    """An instance as data: its class, that class's version, and its fields."""

    class_path: str  # module:qualified.name, or for one of ours orchestrator:StoredName
    version: object
    data: Any


def stored_as(name: str) -> Callable[[C], C]:
    """Give a class of ours the name that XComs hold, so that they still open after it has moved.

    Never change the name. Version 0.1 wrote the class's module before it, and that is ignored.
    """

    def register(cls: C) -> C:
        _our_classes[name], _our_names[cls] = cls, name
        return cls

    return register


def class_path_of(cls: type) -> str:
    if cls in _our_names:
        return f"{_OUR_PACKAGE}:{_our_names[cls]}"
    return f"{cls.__module__}:{cls.__qualname__}"


def take_apart(value: Any) -> Parts | None:
    """None if the value's class is not one that `put_together` could build."""
    cls = type(value)
    if _serializes_itself(cls):
        data = value.serialize()
    elif _is_pydantic(cls):
        data = value.model_dump(mode="json", by_alias=False, round_trip=True)
    elif (fields := _fields(cls)) is not None:
        data = {name: getattr(value, name) for name in fields if hasattr(value, name)}
    else:
        return None
    version = getattr(cls, "__version__", 0)
    return Parts(class_path_of(cls), version, data)


def put_together(parts: Parts) -> object:
    """Build the instance again, importing its class."""
    cls = _find_class(parts.class_path)
    if _serializes_itself(cls):
        return cls.deserialize(parts.data, parts.version)
    if _is_pydantic(cls):
        return cls.model_validate(parts.data, by_alias=False, by_name=True)
    fields = _fields(cls)
    if fields is None:
        raise BadInput(f"An XCom value names {parts.class_path}, which is not a class of data.")
    if unknown := sorted(parts.data.keys() - fields.keys()):
        raise BadInput(f"An XCom value has fields that {cls.__name__} lacks: {', '.join(unknown)}.")
    instance = cls(**{fields[name]: item for name, item in parts.data.items() if fields[name]})
    for name, item in parts.data.items():
        if not fields[name]:
            object.__setattr__(instance, name, item)
    return instance


def _serializes_itself(cls: type) -> bool:
    return all(callable(getattr(cls, name, None)) for name in ("serialize", "deserialize"))


def _is_pydantic(cls: type) -> bool:
    return hasattr(cls, "__pydantic_fields__") and hasattr(cls, "model_validate")


def _fields(cls: type) -> dict[str, str] | None:
    """Each field's name in `__init__`, or "" if it is not set there."""
    if dataclasses.is_dataclass(cls):
        return {field.name: field.name if field.init else "" for field in dataclasses.fields(cls)}
    if (fields := getattr(cls, "__attrs_attrs__", None)) is not None:
        return {field.name: field.alias if field.init else "" for field in fields}
    return None


def _find_class(path: str) -> Any:
    module, _, name = path.partition(":")
    if module.partition(".")[0] == _OUR_PACKAGE and name in _our_classes:
        return _our_classes[name]
    # Importing a package's `__main__` would run its program.
    if module not in sys.modules and "__main__" in module.split("."):
        raise BadInput(f"An XCom value names {path}, which is part of a program, not a module.")
    try:
        found: object = import_module(module)
        for part in name.split("."):
            found = getattr(found, part)
    except (ImportError, AttributeError):
        raise BadInput(
            f"An XCom value is a {name}, and this task cannot import that class from {module}. "
            "Define it at the top level of the DAG's file or of a helper module."
        ) from None
    if not isinstance(found, type):
        raise BadInput(f"An XCom value names {path}, which is not a class of data.")
    return found
