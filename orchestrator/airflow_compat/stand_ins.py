"""Stand-ins for the parts of Airflow that we lack, which can be imported and fail when used."""

import pkgutil
from collections.abc import Iterable
from enum import Enum, StrEnum
from functools import cache
from importlib import import_module
from typing import Any, NoReturn

from orchestrator.airflow_compat import unsupported
from orchestrator.airflow_compat.names import catalog, lookup
from orchestrator.authoring.exceptions import Unsupported, UnsupportedName
from orchestrator.authoring.extensions import page_stand_ins
from orchestrator.authoring.logs import get_logger
from orchestrator.core.spec.dag import Dialect

MISSING: Any = object()


class StandIn:
    """Serves in a type hint, in `isinstance` and as a base class. Any other use says why not."""

    def __init__(self, path: str, defined_at: str) -> None:
        self.__module__, _, self.__name__ = path.rpartition(".")
        self.__qualname__ = self.__name__
        self._path = path
        self._advice = unsupported.advice_for(path, defined_at)

    def _refusal(self, use: str = "") -> str:
        return f"{self._path}{use} is not supported. {self._advice}"

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(self._refusal())

    __call__ = __bool__ = __iter__ = __int__ = __float__ = __str__ = __fspath__ = _refuse
    __contains__ = __setitem__ = __add__ = __radd__ = __enter__ = __exit__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise UnsupportedName(self._refusal(f".{name}"))

    def __getitem__(self, item: object) -> "StandIn":
        """Take the arguments of a generic type. To look up a key is a use."""
        return self._refuse() if self.__name__.isupper() or self.__name__.islower() else self

    def __or__(self, other: Any) -> Any:
        return _as_class(self) | other

    def __ror__(self, other: Any) -> Any:
        return other | _as_class(self)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (_as_class(self),)

    def __instancecheck__(self, instance: object) -> bool:
        return False

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(subclass, _as_class(self))

    def __deepcopy__(self, memo: object) -> "StandIn":
        return self

    def __repr__(self) -> str:
        return f"<{self._path}, which is not supported>"


@cache
def _as_class(stand_in: StandIn) -> type:
    """A plain class, since a metaclass of its own could conflict with that of another base."""

    def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(stand_in._refusal(f", the base of {cls.__name__},"))

    def ignore_options(cls: type, **options: Any) -> None:
        pass

    members = {"__new__": refuse, "__init_subclass__": ignore_options}
    return type(stand_in.__name__, (), {**members, "__module__": stand_in.__module__})


def find(module: str, name: str, versions: Iterable[Dialect]) -> Any:
    """The best that we have for a name that the tables lack; MISSING if Airflow lacks it too."""
    found = {each: catalog.definition_of(module, name, each) for each in versions}
    definitions = {version: each for version, each in found.items() if each}
    for version, definition in definitions.items():
        if location := catalog.served_as(definition, version):
            return lookup.fetch(location)
    for home, own, entry in definitions.values():
        if entry is None:
            return getattr(import_module(home), own) if own else import_module(home)
        if entry == "":
            path = f"{module}.{name}"
            return page_stand_ins.for_airflows(path) or _stand_in(path, f"{home}.{own}")
        if "value" in entry:
            return entry["value"]
        if "logger" in entry:
            return get_logger(entry["logger"])
        if (home, own) not in _classes:
            _classes[home, own] = _make_class(home, own, entry)
        return _classes[home, own]
    return MISSING


_stand_in = cache(StandIn)
_classes: dict[tuple[str, str], type] = {}


def _make_class(module: str, name: str, entry: dict[str, Any]) -> Any:
    if "members" in entry:
        kind: Any = StrEnum if entry["is_text"] else Enum
        return kind(name, entry["members"], module=module)
    is_at_hand = entry["raises"].startswith(("airflow.", "builtins:"))
    base = pkgutil.resolve_name(entry["raises"]) if is_at_hand else Exception
    return type(name, (base if isinstance(base, type) else Exception,), {"__module__": module})
