"""Reading connections: from a secrets backend, AIRFLOW_CONN_<ID>, or else the cluster."""

import json
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, Self, TypeVar, cast

from msgspec.structs import asdict

from orchestrator import registry
from orchestrator.authoring import current
from orchestrator.authoring.config import secrets_search
from orchestrator.authoring.exceptions import AirflowException, AirflowNotFoundException
from orchestrator.authoring.logs import LoggingMixin, task_log
from orchestrator.core import providers
from orchestrator.core.connections import connection_uri
from orchestrator.core.connections.sensitive_values import secrets_of
from orchestrator.core.records import ConnectionRecord
from orchestrator.protocol.questions import GetConnection

T = TypeVar("T")

_BUILT_IN = {"fs_default": ConnectionRecord("fs_default", "fs", extra='{"path": "/"}')}


class Connection:
    """The address and credentials of an outside system. Its secrets are masked in the log."""

    def __init__(
        self,
        conn_id: str | None = None,
        conn_type: str | None = None,
        description: str | None = None,
        host: str | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        port: int | None = None,
        extra: str | dict[str, Any] | None = None,
        uri: str | None = None,
    ) -> None:
        self.conn_id = conn_id or ""
        self.conn_type = conn_type
        self.host = host
        self.login = login
        self.password = password
        self.schema = schema
        self.port = port
        self.extra = extra if isinstance(extra, str | None) else json.dumps(extra)
        if uri:
            if any((conn_type, host, login, password, schema, port, extra)):
                raise AirflowException("Give a Connection either a uri or its parts, not both.")
            vars(self).update(asdict(connection_uri.from_uri(self.conn_id, uri)))
        self.description = description
        _mask(self)

    @classmethod
    def get(cls, conn_id: str) -> Self:
        if connection := cls.find(conn_id):
            return connection
        if failure := secrets_search.why_missing("get_connection", conn_id):
            raise AirflowNotFoundException(f"{failure} It isn't defined anywhere else.")
        how = "--connections FILE" if current.is_replay() else "`orchestrator connections add`"
        raise AirflowNotFoundException(
            f"The connection {conn_id!r} isn't defined. Add it with {how}, "
            f"or set {_environment_name(conn_id)}."
        )

    get_connection_from_secrets = get

    @classmethod
    async def async_get(cls, conn_id: str) -> Self:
        return await _off_the_loop(cls.get, conn_id)

    @classmethod
    def find(cls, conn_id: str) -> Self | None:
        """The connection with this id, or None if it is defined nowhere."""

        def in_environment() -> Self | None:
            text = os.environ.get(_environment_name(conn_id))
            return cls(**asdict(connection_uri.from_text(conn_id, text))) if text else None

        if found := secrets_search.search("get_connection", conn_id, in_environment):
            if not isinstance(found, Connection):
                raise AirflowException(
                    f"The secrets backend's get_connection() gave a {type(found).__name__} for "
                    f"{conn_id!r}, and not a Connection."
                )
            if secrets_search.configured():  # it may have filled in the fields one by one
                _mask(found)
            return cast(Self, found)
        record = current.supervisor().ask(GetConnection(conn_id)) or _BUILT_IN.get(conn_id)
        return cls(**asdict(record)) if record else None

    @classmethod
    def from_json(cls, value: str, conn_id: str | None = None) -> Self:
        return cls(**asdict(connection_uri.from_json(conn_id or "", value)))

    @classmethod
    def from_uri(cls, uri: str, conn_id: str) -> Self:
        return cls(conn_id, uri=uri)

    def get_uri(self) -> str:
        return connection_uri.to_uri(self._record())

    def get_password(self) -> str | None:
        return self.password

    def set_password(self, value: str | None) -> None:
        self.password = value

    def get_extra(self) -> str | None:
        return self.extra

    def set_extra(self, value: str | None) -> None:
        self.extra = value

    @property
    def extra_dejson(self) -> dict[str, Any]:
        return self.get_extra_dejson()

    def get_extra_dejson(self, nested: bool = False) -> dict[str, Any]:
        try:
            extra: dict[str, Any] = json.loads(self.extra or "{}")
        except ValueError:
            task_log.warning("The extra of %r is not JSON.", self.conn_id)
            return {}
        for key in extra if nested else ():
            with suppress(TypeError, ValueError):
                extra[key] = json.loads(extra[key])
        return extra

    def to_dict(self, *, prune_empty: bool = False) -> dict[str, Any]:
        fields = {**asdict(self._record()), "extra": self.extra_dejson}
        if prune_empty:
            return {name: value for name, value in fields.items() if value not in (None, {})}
        return fields

    def as_json(self) -> str:
        fields = self.to_dict(prune_empty=True)
        del fields["conn_id"]
        return json.dumps(fields)

    def get_hook(self, *, hook_params: Mapping[str, Any] | None = None) -> Any:
        hook = self._hook_class()
        return hook(**{hook.conn_name_attr: self.conn_id}, **(hook_params or {}))

    def __repr__(self) -> str:
        return self.conn_id

    def _hook_class(self) -> Any:
        """The hook for this type of connection: an installed provider's, or else our own."""
        from orchestrator.authoring.config.installed_providers import HOOKS

        if self.conn_type in HOOKS:
            module, _, name = HOOKS[self.conn_type].hook_class_name.rpartition(".")
            return getattr(import_module(module), name)
        if hook := registry.find_built_in_hook(self.conn_type):
            return hook
        if provider := providers.named(self.conn_type or ""):
            raise AirflowException(
                providers.not_installed(f"The hook for the connection {self.conn_id!r}", provider)
            )
        raise AirflowException(
            f"No installed provider has a hook for the type {self.conn_type!r} of the connection "
            f"{self.conn_id!r}."
        )

    def _record(self) -> ConnectionRecord:
        return ConnectionRecord(*(getattr(self, n) for n in ConnectionRecord.__struct_fields__))


class BaseHook(LoggingMixin):
    """The base of the classes that talk to an outside system through a connection."""

    def __init__(self, logger_name: str | None = None) -> None:
        self.logger_name = logger_name or self.logger_name

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        return Connection.get(conn_id)

    @classmethod
    async def aget_connection(cls, conn_id: str) -> Connection:
        return await _off_the_loop(cls.get_connection, conn_id)

    @classmethod
    def get_connections(cls, conn_id: str) -> list[Connection]:
        return [cls.get_connection(conn_id)]

    @classmethod
    def get_hook(cls, conn_id: str, hook_params: Mapping[str, Any] | None = None) -> Any:
        return cls.get_connection(conn_id).get_hook(hook_params=hook_params)

    def get_conn(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define get_conn().")


def _mask(connection: Connection) -> None:
    secrets_search.mask(secrets_of(connection._record()))


async def _off_the_loop(get: Callable[[str], T], conn_id: str) -> T:
    """A backend may wait for the network, which must not hold up other triggers."""
    import asyncio

    return await asyncio.to_thread(get, conn_id) if secrets_search.configured() else get(conn_id)


def _environment_name(conn_id: str) -> str:
    return f"AIRFLOW_CONN_{conn_id.upper()}"
