"""The secrets backend that reads JSON, YAML and .env files, afresh for each secret."""

import re
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from orchestrator.authoring import current
from orchestrator.authoring.config.connections import Connection
from orchestrator.authoring.config.secrets_backends import BaseSecretsBackend
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.core.connections import airflow_exports
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import Dialect

_AS_IN_A_SHELL = re.compile(r"""^(["']).*\1$|\s#|\s$""")


class LocalFilesystemBackend(BaseSecretsBackend, LoggingMixin):
    """Has a file each for Variables, connections and options."""

    def __init__(
        self,
        variables_file_path: str | None = None,
        connections_file_path: str | None = None,
        configs_file_path: str | None = None,
    ) -> None:
        self.variables_file = variables_file_path
        self.connections_file = connections_file_path
        self.configs_file = configs_file_path

    def get_connection(self, conn_id: str, team_name: str | None = None) -> Connection | None:
        if not self.connections_file:
            return None
        entry = _entries(self.connections_file, of_connections=True).get(conn_id)
        return None if entry is None else _connection(conn_id, entry, self.connections_file)

    def get_variable(self, key: str, team_name: str | None = None) -> Any:
        if not self.variables_file:
            return None
        value = load_variables(self.variables_file).get(key)
        if value and str(self.variables_file).endswith(".env") and _AS_IN_A_SHELL.search(value):
            self.log.warning(
                "In %s, the value of %r includes its quotes, comment or spaces, as in Airflow.",
                self.variables_file,
                key,
            )
        return value

    def get_config(self, key: str) -> str | None:
        return load_configs_dict(self.configs_file).get(key) if self.configs_file else None


def load_variables(file_path: str) -> dict[str, Any]:
    """A value keeps the type that it has in the file, as in Airflow."""
    if current.dialect() is Dialect.AIRFLOW_2:
        return load_configs_dict(file_path)
    return _entries(file_path)


def load_configs_dict(file_path: str) -> dict[str, Any]:
    return {key: _only(entry) for key, entry in _entries(file_path).items()}


def load_connections_dict(file_path: str) -> dict[str, Connection]:
    entries = _entries(file_path, of_connections=True)
    return {key: _connection(key, entry, file_path) for key, entry in entries.items()}


def _connection(conn_id: str, entry: object, file: str) -> Connection:
    try:
        return Connection(**asdict(airflow_exports.parse_connection(conn_id, _only(entry), file)))
    except BadInput as error:
        raise AirflowException(str(error)) from None


def _only(entry: object) -> object:
    """Airflow 1.10 kept a list for each key, so a list of one stands for its item."""
    return entry[0] if isinstance(entry, list) and len(entry) == 1 else entry


def _entries(file: str, *, of_connections: bool = False) -> dict[str, Any]:
    path = Path(file).expanduser().absolute()
    try:
        return airflow_exports.parse_entries(
            path.read_bytes(), str(path), of_connections=of_connections
        )
    except OSError as error:
        raise AirflowException(f"{path} cannot be read: {error.strerror}.") from None
    except BadInput as error:
        raise AirflowException(str(error)) from None
