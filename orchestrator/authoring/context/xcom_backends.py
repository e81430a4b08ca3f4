"""XCom backends: the class that AIRFLOW__CORE__XCOM_BACKEND names, and its base.

What a backend makes of a value, usually its address, is stored in the value's place.
"""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from orchestrator.authoring import current
from orchestrator.authoring.attributes import freely_overridden
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.context import xcom_secrets
from orchestrator.authoring.context.callables import determine_kwargs, parameters_of
from orchestrator.authoring.exceptions import (
    AirflowConfigException,
    AirflowException,
    NotATable,
    unsupported_function,
)
from orchestrator.core.errors import BadInput
from orchestrator.core.records import RETURN_KEY, UNMAPPED, XComValue
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.states import Ending
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.notices import Outcome
from orchestrator.protocol.questions import PullXComs, PushXCom, Supervisor

SETTING = "AIRFLOW__CORE__XCOM_BACKEND"


class Pulled(NamedTuple):
    """An XCom that was found. Reading it may fetch it from a backend's storage."""

    run_id: str
    task_id: str
    map_index: int
    read: Callable[[], Any]


class BaseXCom(metaclass=NotATable):
    """The base of backends, as Airflow 3 has it. Subclasses mostly override the first three."""

    XCOM_RETURN_KEY = RETURN_KEY

    @staticmethod
    @freely_overridden
    def serialize_value(value: Any, **place: Any) -> Any:
        return xcom_codec.pack(value, current.dialect())

    @staticmethod
    def deserialize_value(result: Any) -> Any:
        value = result.value
        return xcom_codec.decode(value.decode() if isinstance(value, bytes) else json.dumps(value))

    @classmethod
    @freely_overridden
    def purge(cls, xcom: Any, *args: Any) -> None:
        """Remove what was stored for an XCom of an earlier try."""

    @classmethod
    def set(
        cls,
        key: str,
        value: Any,
        task_id: str,
        dag_id: str,
        *,
        run_id: str | None = None,
        map_index: int = UNMAPPED,
        **_: Any,
    ) -> None:
        ti = current.task_instance()
        own = ti and (ti.dag_id, ti.run_id, ti.task_id, ti.map_index)
        if own != (dag_id, run_id or (ti and ti.run_id), task_id, map_index):
            raise AirflowException("A task can push only its own XComs, and only while it runs.")
        current.supervisor().ask(PushXCom(key, _encode(cls._in_use(), value, key, ti)))

    @classmethod
    def get_one(
        cls,
        *,
        key: str,
        dag_id: str,
        task_id: str,
        run_id: str,
        map_index: int | None = None,
        include_prior_dates: bool = False,
    ) -> Any:
        index = UNMAPPED if map_index is None else map_index
        wanted = PullXComs(dag_id, run_id, key, (task_id,), (index,), include_prior_dates)
        found = _from_rows(cls._in_use(), current.supervisor(), wanted)
        return found[0].read() if found else None

    @classmethod
    def get_all(
        cls, *, key: str, dag_id: str, task_id: str, run_id: str, include_prior_dates: bool = False
    ) -> list[Any] | None:
        wanted = PullXComs(dag_id, run_id, key, (task_id,), None, include_prior_dates)
        found = _from_rows(cls._in_use(), current.supervisor(), wanted)
        return [each.read() for each in found] or None

    @classmethod
    def get_value(cls, *, ti_key: Any, key: str = RETURN_KEY, session: Any = None) -> Any:
        place = {name: getattr(ti_key, name) for name in _PLACE}
        return cls.get_one(key=key, **place)

    @classmethod
    def delete(cls, key: str, *args: Any, **place: Any) -> None:
        """Purge an XCom of an earlier try, which the cluster has forgotten already."""
        if key not in _discarded:
            raise AirflowException("XCom.delete() is not supported. Push None under that key.")
        _purge(cls, key)

    clear = unsupported_function("XCom.clear()", "A retry starts without XComs anyway.")

    @classmethod
    def _in_use(cls) -> "type[BaseXCom] | None":
        """The class that converts values when a method is called on this one."""
        return cls


class Airflow2BaseXCom(BaseXCom):
    """The base under its older path. For files that follow Airflow 2 it deals in bytes."""

    @staticmethod
    def serialize_value(value: Any, **place: Any) -> Any:
        packed = BaseXCom.serialize_value(value)
        return json.dumps(packed).encode() if current.dialect() is Dialect.AIRFLOW_2 else packed

    @staticmethod
    def _deserialize_value(result: Any, orm: bool = False) -> Any:
        return BaseXCom.deserialize_value(result)

    @classmethod
    def _in_use(cls) -> type[BaseXCom] | None:
        return configured()


class XComEncoder(json.JSONEncoder):
    """Writes all that an XCom can hold as JSON, for a backend to store."""

    def iterencode(self, o: Any, _one_shot: bool = False) -> Any:
        with suppress(BadInput):  # the `default` of a subclass may know more types
            o = xcom_codec.pack(o, current.dialect())
        return super().iterencode(o)

    def default(self, o: Any) -> Any:
        try:
            return xcom_codec.pack(o, current.dialect())
        except BadInput as error:
            raise TypeError(str(error)) from None


class XComDecoder(json.JSONDecoder):
    """Reads what `XComEncoder` has written."""

    def __init__(self, **options: Any) -> None:
        options["object_hook"] = options.get("object_hook") or xcom_codec.unpack
        super().__init__(**options)


def serialize(o: object, depth: int = 0) -> Any:
    return BaseXCom.serialize_value(o)


def deserialize(o: Any, full: bool = True, type_hint: Any = None) -> Any:
    return (xcom_codec.decode if full else xcom_codec.to_plain)(json.dumps(o))


_PLACE = ("dag_id", "run_id", "task_id", "map_index")
_BASES = (BaseXCom, Airflow2BaseXCom)
_discarded: dict[str, SimpleNamespace] = {}  # by key, while they are being purged


def configured() -> type[BaseXCom] | None:
    """The backend, if one is set."""
    return _named(path) if (path := os.environ.get(SETTING)) else None


def resolve_xcom_backend() -> type[BaseXCom]:
    return configured() or BaseXCom


@cache
def _named(path: str) -> type[BaseXCom]:
    backend = conf.getimport("core", "xcom_backend")
    if not (isinstance(backend, type) and issubclass(backend, BaseXCom)):
        raise AirflowConfigException(f"{SETTING} names {path!r}, which is no subclass of BaseXCom.")
    return backend


def _overrides(backend: type[BaseXCom] | None, *methods: str) -> bool:
    own = [kind for kind in backend.__mro__ if kind not in _BASES] if backend else []
    return any(method in vars(kind) for kind in own for method in methods)


def is_custom() -> bool:
    """Whether stored values may be addresses, which only this side can resolve."""
    return configured() not in (None, *_BASES)


def encode(value: Any, key: str, ti: Any) -> str | None:
    """The text to store for an XCom. None if the backend has a `set` that has seen to it."""
    backend = configured()
    if backend and _overrides(backend, "set") and not current.is_replay():
        backend.set(key=key, value=value, **{name: getattr(ti, name) for name in _PLACE})
        return None
    return _encode(backend, value, key, ti)


def _encode(backend: type[BaseXCom] | None, value: Any, key: str, ti: Any) -> str:
    # A replay would store its value at the address of the attempt's own.
    if backend is None or backend in _BASES or current.is_replay():
        return xcom_codec.encode(value, current.dialect())
    # Early versions of Airflow 2 passed the value alone.
    place = {"key": key, **{name: getattr(ti, name) for name in _PLACE}}
    wanted = determine_kwargs(backend.serialize_value, (value,), place)
    secrets = xcom_secrets.places_in(value)
    return xcom_codec.encode_stored(backend.serialize_value(value, **wanted), secrets)


def pull(supervisor: Supervisor, wanted: PullXComs) -> list[Pulled]:
    """Find XComs, by the backend's own methods for that if it has any."""
    backend = configured()
    if not (
        backend and wanted.task_ids and wanted.key and _overrides(backend, "get_one", "get_all")
    ):
        return _from_rows(backend, supervisor, wanted)
    found = []
    for task_id in wanted.task_ids:
        place: dict[str, Any] = {"dag_id": wanted.dag_id, "run_id": wanted.run_id}
        place |= {"key": wanted.key, "include_prior_dates": wanted.include_prior_dates}
        if wanted.map_indexes is None:
            every = backend.get_all(task_id=task_id, **place) or []
            values = dict(enumerate(every, UNMAPPED if len(every) == 1 else 0))
        else:
            get = partial(backend.get_one, task_id=task_id, **place)
            values = {i: v for i in wanted.map_indexes if (v := get(map_index=i)) is not None}
        found += [Pulled(wanted.run_id, task_id, i, partial(values.get, i)) for i in values]
    return found


def _from_rows(
    backend: type[BaseXCom] | None, supervisor: Supervisor, wanted: PullXComs
) -> list[Pulled]:
    return [
        Pulled(row.run_id, row.task_id, row.map_index, partial(_read, backend, wanted, row))
        for row in supervisor.ask(wanted)
    ]


def decode(text: str) -> Any:
    """Rebuild a value. One that a replay may not have fails it, even if the task goes on."""
    try:
        return xcom_codec.decode(text)
    except xcom_codec.WithheldInput as withheld:
        current.supervisor().tell(Outcome(Ending.FAILED_FOR_GOOD, str(withheld)))
        raise


def _read(backend: type[BaseXCom] | None, wanted: PullXComs, row: XComValue) -> Any:
    if not row.value.startswith(xcom_codec.STORED):
        return decode(row.value)
    if backend is None:
        raise AirflowException(
            f"The XCom of {row.task_id!r} went through a backend, and {SETTING} is not set here."
        )
    stored, secrets = xcom_codec.decode_stored(row.value)
    if stored is None:
        return None
    place = {"run_id": row.run_id, "task_id": row.task_id, "map_index": row.map_index}
    result = SimpleNamespace(key=wanted.key, value=stored, dag_id=wanted.dag_id, **place)
    value = backend.deserialize_value(result)
    if secrets:
        xcom_secrets.mask_at(secrets, value)
    return value


def _purge(backend: type[BaseXCom], key: str) -> None:
    """Call `purge` in the way of either version: only Airflow 2 has a session, and decodes."""
    xcom = _discarded.pop(key)
    if isinstance(xcom.value, bytes):
        with suppress(ValueError):
            xcom.value = BaseXCom.deserialize_value(xcom)
    backend.purge(xcom, *[None] * (len(parameters_of(backend.purge)[0]) - 1))


def purge_earlier(ti: Any) -> None:
    """Have the backend remove what this task's earlier tries stored."""
    backend, supervisor = resolve_xcom_backend(), current.supervisor()
    place = {name: getattr(ti, name) for name in _PLACE}
    wanted = PullXComs(
        ti.dag_id, ti.run_id, xcom_codec.DISCARDED_KEY, (ti.task_id,), (ti.map_index,)
    )
    for row in supervisor.ask(wanted):
        # First, or a `purge` that raises would fail every later try.
        supervisor.ask(PushXCom(xcom_codec.DISCARDED_KEY, "[]"))
        for key, text in json.loads(row.value):
            stored, _ = xcom_codec.decode_stored(text)
            _discarded[key] = SimpleNamespace(key=key, value=stored, **place)
            if current.dialect() is Dialect.AIRFLOW_3:
                backend.delete(key=key, **place)
            else:
                _purge(backend, key)
