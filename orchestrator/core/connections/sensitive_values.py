"""Finds which parts of a connection or a Variable are secret, so that logs can hide them."""

from collections.abc import Iterator, Mapping
from urllib.parse import quote

from orchestrator.core.connections import embedded_secrets
from orchestrator.core.connections.connection_uri import json_or_none
from orchestrator.core.records import ConnectionRecord

_SENSITIVE_WORDS = (
    *("access_key", "api_key", "apikey", "auth_header", "authorization", "bearer"),
    *("connection_string", "dsn", "keyfile_dict", "passphrase", "passwd", "password"),
    *("private_key", "proxies", "proxy", "secret", "service_account", "service_key", "token"),
    *("credential", "pwd", "webhook_url"),
)

# The settings that name a secrets backend, in the order of search.
SECRETS_BACKENDS = ("AIRFLOW__WORKERS__SECRETS_BACKEND", "AIRFLOW__SECRETS__BACKEND")

# Under other sensitive names a number is a port or a lifetime.
_PASSWORDS = ("password", "passwd", "passphrase", "secret")


def secrets_of(record: ConnectionRecord) -> list[str]:
    """Return a connection's password, its extras with sensitive names, and secrets in its URLs."""
    password = record.password or ""
    found = [password, quote(password), quote(password, safe="")]
    found += _secrets_in([record.host, record.schema, record.login, record.extra], sensitive=False)
    return [secret for secret in dict.fromkeys(found) if secret]


def variable_secrets(key: str, value: str) -> list[str]:
    """Return a Variable's value if its key is sensitive, and its sensitive parts at any depth."""
    return [secret for secret in dict.fromkeys(_secrets_in(value, is_sensitive(key))) if secret]


def environment_secrets(environment: Mapping[str, str]) -> Iterator[str]:
    """Yield the secrets in AIRFLOW_VAR_…, AIRFLOW_CONN_… and backends' arguments."""
    for name, text in environment.items():
        if name.startswith("AIRFLOW_VAR_"):
            yield from variable_secrets(name, text)
        elif name.startswith("AIRFLOW_CONN_"):
            yield from _secrets_in(text, sensitive=False)
        elif name.startswith(SECRETS_BACKENDS):
            yield from variable_secrets(name.partition("_KWARG__")[2], text)


def is_sensitive(name: str) -> bool:
    """Whether a name, such as `api_key`, suggests that its value is secret."""
    name = name.lower().replace("-", "_")
    return any(word in name for word in _SENSITIVE_WORDS)


def _secrets_in(root: object, sensitive: bool) -> Iterator[str]:
    pending = [(root, sensitive)]
    while pending:
        value, sensitive = pending.pop()
        if isinstance(value, dict):
            pending += [(item, sensitive or is_sensitive(key)) for key, item in value.items()]
            numbers = ((key, item) for key, item in value.items() if type(item) is int)
            yield from (str(item) for key, item in numbers if key.lower().endswith(_PASSWORDS))
        elif isinstance(value, list):
            pending += [(item, sensitive) for item in value]
        elif isinstance(value, str):
            if sensitive:
                yield value
            if value.lstrip().startswith(("{", "[", '"')) and (inner := json_or_none(value)):
                pending.append((inner, sensitive))
            else:
                yield from embedded_secrets.find(value)
