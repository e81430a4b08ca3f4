"""What the code of a preview is given in the place of secrets, connections and XComs.

A placeholder names what it stands for, as in `<conn.warehouse.host>`, so a change of source shows.
It keeps the shape of JSON, and a number becomes 0, so that the code which reads it still works.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping

from orchestrator.core.connections import connection_uri, embedded_secrets
from orchestrator.core.connections.sensitive_values import (
    SECRETS_BACKENDS,
    is_sensitive,
    variable_secrets,
)
from orchestrator.core.errors import BadInput
from orchestrator.core.records import ConnectionRecord

_MARK = re.compile(r"(?:<|%3C)(?:conn|var|xcom|conf|env)\.")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_NO_SECRETS = frozenset({"", "true", "false", "none", "null"})
_NO_COINCIDENCE = 8  # characters. A shorter secret may be a common word, such as "prod"
_TEXT_FIELDS = ("host", "schema", "login", "password", "description")
_XCOM_BACKEND = "AIRFLOW__CORE__XCOM_BACKEND"
_FETCHED_OPTION = re.compile(r"(AIRFLOW__\w+__\w+)_(?:CMD|SECRET)")
# Their names only look sensitive.
_OPEN_SETTING = re.compile(r"(OLD)?PWD|\w+_PROXY", re.IGNORECASE)


def is_placeholder(text: str) -> bool:
    return _MARK.search(text) is not None


def for_connection(record: ConnectionRecord) -> ConnectionRecord:
    """Keep only its id, its type, which picks its hook, and the names of the fields that it has."""
    name = f"conn.{record.conn_id}"
    texts = {field: getattr(record, field) and f"<{name}.{field}>" for field in _TEXT_FIELDS}
    extra = record.extra and _in_text(f"{name}.extra", record.extra, True, ())
    port = None if record.port is None else 0
    return ConnectionRecord(record.conn_id, record.conn_type, port=port, extra=extra, **texts)


def for_variable(key: str, value: str) -> str:
    """Replace all of a secret Variable, and of any other the parts that are secret."""
    return _without_secrets(f"var.{key}", value, key)


def for_conf(conf: str, passwords: Collection[str] = ()) -> str:
    """Replace the secrets in a run's conf, and all that it has under the keys `passwords`."""
    values = json.loads(_without_secrets("conf", conf, ""))
    if not isinstance(values, dict):
        return "{}"
    return json.dumps({k: _in_json(f"conf.{k}", v, k in passwords, ()) for k, v in values.items()})


def for_all_of_conf(conf: str) -> str:
    return json.dumps(_in_json("conf", json.loads(conf), True, ()))


def for_xcom(task_id: str, key: str) -> str:
    return f"<xcom.{task_id}.{key}>"


def for_environment(environment: Mapping[str, str]) -> dict[str, str | None]:
    """The variables that have to change for a preview, with None for those that have to go."""
    changes = dict(_environment_changes(environment))
    return {name: text for name, text in changes.items() if text != environment.get(name)}


def _environment_changes(environment: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    for name, text in environment.items():
        if name.startswith((*SECRETS_BACKENDS, _XCOM_BACKEND)):
            yield name, None
        elif name.startswith("AIRFLOW_CONN_"):
            yield name, _connection_as_json(name.removeprefix("AIRFLOW_CONN_").lower(), text)
        elif name.startswith("AIRFLOW_VAR_"):
            yield name, for_variable(name.removeprefix("AIRFLOW_VAR_").lower(), text)
        elif option := _FETCHED_OPTION.fullmatch(name):
            yield from ((name, None), (option[1], f"<env.{option[1]}>"))
        elif _OPEN_SETTING.fullmatch(name):
            yield name, embedded_secrets.hide(text)
        else:
            is_key = name.upper().endswith(("_KEY", "_PASS"))
            yield name, _without_secrets(f"env.{name}", text, "secret" if is_key else name)


def _connection_as_json(conn_id: str, text: str) -> str | None:
    try:
        record = for_connection(connection_uri.from_text(conn_id, text))
    except BadInput:
        return None
    fields = ("conn_type", "port", "extra", *_TEXT_FIELDS)
    return json.dumps({field: getattr(record, field) for field in fields})


def _without_secrets(name: str, text: str, key: str) -> str:
    secrets = variable_secrets(key, text)
    if not (secrets or is_sensitive(key)):
        return text
    telling = [secret for secret in secrets if len(secret) >= _NO_COINCIDENCE]
    return _in_text(name, text, is_sensitive(key), telling)


def _in_text(name: str, text: str, is_secret: bool, secrets: Collection[str]) -> str:
    """`secrets` were found elsewhere in the value, and may be repeated under a harmless name."""
    if text.lstrip().startswith(("{", "[", '"')):
        try:
            return json.dumps(_in_json(name, json.loads(text), is_secret, secrets))
        except ValueError:
            pass
        except RecursionError:
            return f"<{name}>"
    if not is_secret:
        text = embedded_secrets.hide(text)
        return f"<{name}>" if any(secret in text for secret in secrets) else text
    if text.lower() in _NO_SECRETS:
        return text
    return "0" if _NUMBER.fullmatch(text) else f"<{name}>"


def _in_json(name: str, value: object, is_secret: bool, secrets: Collection[str]) -> object:
    if isinstance(value, dict):
        return {
            key: _in_json(f"{name}.{key}", item, is_secret or is_sensitive(key), secrets)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_in_json(f"{name}[{i}]", item, is_secret, secrets) for i, item in enumerate(value)]
    if isinstance(value, str):
        return _in_text(name, value, is_secret, secrets)
    return 0 if is_secret and type(value) in (int, float) else value
