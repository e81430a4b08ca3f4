"""The base class of secrets backends, and the two that every search ends with."""

import inspect
import os
from typing import Any

from msgspec.structs import asdict

from orchestrator.authoring import current
from orchestrator.authoring.attributes import freely_overridden
from orchestrator.authoring.config import secrets_search
from orchestrator.authoring.config.connections import Connection
from orchestrator.core.connections import connection_uri
from orchestrator.protocol.questions import GetConnection, GetVariable

CONN_ENV_PREFIX = "AIRFLOW_CONN_"
VAR_ENV_PREFIX = "AIRFLOW_VAR_"
DEFAULT_SECRETS_SEARCH_PATH = [
    "airflow.secrets.environment_variables.EnvironmentVariablesBackend",
    "airflow.secrets.metastore.MetastoreBackend",
]


class BaseSecretsBackend:
    """A source of connections, Variables and options. None means that it has no such thing."""

    _connection_class: type[Connection] = Connection

    @staticmethod
    def build_path(path_prefix: str, secret_id: str, sep: str = "/") -> str:
        return f"{path_prefix}{sep}{secret_id}"

    @freely_overridden
    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> str | None:
        """A connection as a URI or as JSON."""
        return self.get_conn_uri(conn_id=conn_id)

    def get_conn_uri(self, conn_id: str) -> str | None:
        raise NotImplementedError

    @freely_overridden
    def get_connection(self, conn_id: str, team_name: str | None = None) -> Connection | None:
        value = call_secrets_backend_method(
            self.get_conn_value, conn_id=conn_id, team_name=team_name
        )
        return self.deserialize_connection(conn_id=conn_id, value=value) if value else None

    def get_connections(self, conn_id: str) -> list[Connection]:
        return list(filter(None, [self.get_connection(conn_id=conn_id)]))

    def deserialize_connection(self, conn_id: str, value: str) -> Connection:
        return self._get_connection_class()(**asdict(connection_uri.from_text(conn_id, value)))

    @freely_overridden
    def get_variable(self, key: str, team_name: str | None = None) -> Any:
        raise NotImplementedError

    def get_config(self, key: str) -> str | None:
        return None

    def _get_connection_class(self) -> type[Connection]:
        return self._connection_class

    def _set_connection_class(self, conn_class: type[Connection]) -> None:
        self._connection_class = conn_class


def call_secrets_backend_method(method: Any, *, team_name: str | None, **arguments: Any) -> Any:
    """Call a backend's method, with `team_name` only if it was written to take one."""
    if "team_name" in inspect.signature(method).parameters:
        arguments["team_name"] = team_name
    return method(**arguments)


class EnvironmentVariablesBackend(BaseSecretsBackend):
    """Reads AIRFLOW_CONN_<ID> and AIRFLOW_VAR_<KEY>."""

    def get_conn_uri(self, conn_id: str) -> str | None:
        return os.environ.get(CONN_ENV_PREFIX + conn_id.upper())

    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        return os.environ.get(VAR_ENV_PREFIX + key.upper())


class MetastoreBackend(BaseSecretsBackend):
    """Reads what the cluster stores."""

    def get_connection(
        self, conn_id: str, team_name: str | None = None, session: Any = None
    ) -> Connection | None:
        record = current.supervisor().ask(GetConnection(conn_id))
        return Connection(**asdict(record)) if record else None

    def get_variable(
        self, key: str, team_name: str | None = None, session: Any = None
    ) -> str | None:
        return current.supervisor().ask(GetVariable(key))


def get_custom_secret_backend(worker_mode: bool = False) -> Any:
    chosen = secrets_search.configured()
    return chosen[0 if worker_mode else -1].load() if chosen else None


def ensure_secrets_loaded(default_backends: object = None) -> list[Any]:
    """Every backend, in the order of search."""
    chosen = [each.load() for each in secrets_search.configured()]
    return [*chosen[:1], EnvironmentVariablesBackend(), *chosen[1:], MetastoreBackend()]
