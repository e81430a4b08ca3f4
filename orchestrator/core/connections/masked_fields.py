"""The masks that Airflow's API puts on values with sensitive names, and taking them off again.

They are Airflow's and no wider, as a client takes any other value for the true one.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from orchestrator.core import limits
from orchestrator.core.connections.connection_uri import json_or_none
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import Dialect

_IN_BOTH = (
    *("api_key", "apikey", "authorization", "keyfile_dict", "passphrase", "passwd", "password"),
    *("private_key", "proxies", "proxy", "secret", "service_account", "token"),
)
_ONLY_IN_3 = (
    *("access_key", "auth_header", "bearer", "connection_string", "dsn", "service_key"),
    "webhook_url",
)


def _is_sensitive(name: str, airflow: Dialect = Dialect.AIRFLOW_3) -> bool:
    if airflow is Dialect.AIRFLOW_2:
        return any(word in name.lower() for word in _IN_BOTH)
    spelled = re.sub(r"\W+", "_", name.lower())
    return any(word in spelled for word in _IN_BOTH + _ONLY_IN_3)


def hide(value: Any, airflow: Dialect, *, secret: bool = False, depth: int = 0) -> Any:
    """Return JSON data with a mask for each text below a sensitive name."""
    if depth > limits.JSON_DEPTH or (secret and isinstance(value, str)):
        return MASK
    if isinstance(value, list):
        return [hide(item, airflow, secret=secret, depth=depth + 1) for item in value]
    if isinstance(value, dict):
        return {
            key: hide(item, airflow, secret=secret or _is_sensitive(key, airflow), depth=depth + 1)
            for key, item in value.items()
        }
    return value


def hide_in_text(name: str, text: str, airflow: Dialect) -> str:
    """Mask a named text, which may be JSON. One with nothing to mask is returned as it is."""
    secret, data = _is_sensitive(name, airflow), json_or_none(text)
    if not isinstance(data, dict | list):
        return MASK if secret else text
    hidden = hide(data, airflow, secret=secret)
    return text if hidden == data else json.dumps(hidden)


def restore_in_text(name: str, edited: str, original: str | None, what: str) -> str:
    """Put the secrets of `original` back where `edited` still has their masks.

    It raises BadInput about `what` for a mask that stands for nothing, so that none is stored.
    """
    if MASK not in edited:
        return edited
    if original is not None and edited == hide_in_text(name, original, Dialect.AIRFLOW_3):
        return original
    secret, data = _is_sensitive(name), json_or_none(edited)
    if isinstance(data, dict | list):
        restored = _restore(data, json_or_none(original or ""), secret, what, 0)
        return edited if restored == data else json.dumps(restored)
    if secret and edited in (MASK, json.dumps(MASK)):
        return str(_restore(MASK, original, secret, what, 0))
    return edited


def _restore(new: Any, old: Any, secret: bool, what: str, depth: int) -> Any:
    if new == MASK and (secret or depth > limits.JSON_DEPTH):
        if old is None:
            raise BadInput(
                f"{what} holds the mask {MASK} in place of a secret. Give the true value."
            )
        return old
    if depth > limits.JSON_DEPTH:
        return new
    if isinstance(new, list):
        # Items are matched by position, which tells nothing once the list has another length.
        olds = old if isinstance(old, list) and len(old) == len(new) else [None] * len(new)
        return [_restore(a, b, secret, what, depth + 1) for a, b in zip(new, olds, strict=True)]
    if isinstance(new, dict):
        known = old if isinstance(old, dict) else {}
        return {
            key: _restore(item, known.get(key), secret or _is_sensitive(key), what, depth + 1)
            for key, item in new.items()
        }
    return new


def without_secrets(value: Any, secrets: Collection[str]) -> Any:
    """Return JSON data with a mask in place of each of these known secrets."""
    if not secrets:
        return value
    if isinstance(value, list):
        return [without_secrets(item, secrets) for item in value]
    if isinstance(value, dict):
        return {without_secrets(k, secrets): without_secrets(v, secrets) for k, v in value.items()}
    if not isinstance(value, str):
        return MASK if any(secret in json.dumps(value) for secret in secrets) else value
    for secret in sorted(secrets, key=len, reverse=True):
        value = value.replace(secret, MASK)
    return value
