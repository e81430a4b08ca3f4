"""Parses the files that `airflow connections export` and `airflow variables export` write."""

import io
import json
from pathlib import PurePath
from typing import Any

from orchestrator.core.connections import connection_uri
from orchestrator.core.errors import BadInput
from orchestrator.core.records import ConnectionRecord


def parse_connections(data: bytes, file_name: str) -> list[ConnectionRecord]:
    entries = parse_entries(data, file_name, of_connections=True)
    return [parse_connection(conn_id, entry, file_name) for conn_id, entry in entries.items()]


def parse_connection(conn_id: str, entry: object, file_name: str) -> ConnectionRecord:
    if isinstance(entry, str):
        return connection_uri.from_text(conn_id, entry)
    if isinstance(entry, dict):
        return connection_uri.from_json(conn_id, entry)
    raise BadInput(f"{file_name}: the connection {conn_id!r} is not a URI or an object.")


def parse_variables(data: bytes, file_name: str) -> dict[str, tuple[str, str | None]]:
    """Return each Variable's value and description, by its key."""
    return {key: _variable(entry) for key, entry in parse_entries(data, file_name).items()}


def _variable(entry: Any) -> tuple[str, str | None]:
    description = None
    # Airflow 3 wraps a value in exactly these keys. Any other object is the value itself.
    is_wrapped = isinstance(entry, dict) and entry.keys() == {"value", "description"}
    if is_wrapped and isinstance(entry["description"], str | None):
        entry, description = entry["value"], entry["description"]
    value = entry if isinstance(entry, str) else json.dumps(entry, indent=2, default=str)
    return value, description


def parse_entries(data: bytes, file_name: str, *, of_connections: bool = False) -> dict[str, Any]:
    """Return what a JSON, YAML or .env file has for each id or key."""
    try:
        text = data.decode(json.detect_encoding(data))  # PowerShell writes UTF-16
    except UnicodeDecodeError:
        raise BadInput(f"{file_name} is not UTF-8 text.") from None
    extension = PurePath(file_name).name.rpartition(".")[2].lower()
    try:
        if extension in ("yaml", "yml"):
            entries = _read_yaml(text, file_name, of_connections)
        else:
            entries = (_read_env if extension == "env" else _read_json)(text, file_name)
    except RecursionError:
        raise BadInput(f"{file_name} is nested too deeply.") from None
    if not isinstance(entries, dict):
        raise BadInput(f"{file_name} must hold one object, with an entry for each id or key.")
    return {str(key): entry for key, entry in entries.items()}


def _read_json(text: str, file_name: str) -> object:
    try:
        return json.loads(text)
    except ValueError as error:
        raise BadInput(
            f"{file_name} is not valid JSON: {error}. Other formats need .yaml or .env in the name."
        ) from None


def _read_yaml(text: str, file_name: str, of_connections: bool) -> object:
    import yaml

    try:
        loader = yaml.SafeLoader(text)
        if (document := loader.get_single_node()) is None:
            return None
        if of_connections:
            _keep_text_as_written(document)
        return loader.construct_document(document)
    except (yaml.YAMLError, ValueError) as error:
        # The error's own text quotes the file, secrets and all.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise BadInput(f"{file_name} is not valid YAML{where}.") from None


def _keep_text_as_written(document: Any) -> None:
    """YAML would take a password such as 012345 for an octal number, and a login `no` for False."""
    entries = (entry for _, entry in document.value) if document.id == "mapping" else ()
    for name, value in (field for each in entries if each.id == "mapping" for field in each.value):
        is_scalar = value.id == "scalar" and not value.tag.endswith(":null")
        if is_scalar and name.value in connection_uri.TEXT_FIELDS:
            value.tag = "tag:yaml.org,2002:str"


def _read_env(text: str, file_name: str) -> object:
    """Parse lines of NAME=VALUE.

    Airflow writes values bare, so quotes and # in them are data, unlike in a shell's file.
    """
    entries: dict[str, str] = {}
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            key, separator, value = line.removesuffix("\n").partition("=")
            if not (separator and key.strip()):
                raise BadInput(f"{file_name}, line {number}: expected NAME=VALUE.")
            name = key.strip().removeprefix("export ").lstrip()
            value = value.lstrip() if key[-1].isspace() else value  # as in NAME = VALUE
            if entries.setdefault(name, value) != value:
                raise BadInput(f"{file_name}, line {number}: {name} already has another value.")
    return entries
