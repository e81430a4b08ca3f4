"""Airflow's SecretsMasker, which listeners use or extend to hide secrets in what they send.

The supervisor knows the secrets, so text is sent there to be masked.
"""

from enum import Enum
from functools import cache, lru_cache
from typing import Any

from orchestrator.authoring import current
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.connections.sensitive_values import is_sensitive

Redactable = Redacted = Any


def should_hide_value_for_key(name: object) -> bool:
    return isinstance(name, str) and is_sensitive(name)


class SecretsMasker:
    """Hides secrets in nested values: by the name that they are under, and by their text."""

    MAX_RECURSION_DEPTH = 5
    patterns: frozenset[str] = frozenset()
    replacer = None
    should_hide_value_for_key = staticmethod(should_hide_value_for_key)

    def __init__(self) -> None:
        self._masked = current.redacted

    def add_mask(self, secret: Any, name: str | None = None) -> None:
        from orchestrator.airflow_compat.shims.utils import mask_secret

        mask_secret(secret, name)

    def redact(self, item: Any, name: str | None = None, max_depth: int | None = None) -> Any:
        self._masked = lru_cache(maxsize=None)(current.redacted)  # events repeat themselves
        return self._redact(item, name, 0, max_depth or self.MAX_RECURSION_DEPTH)

    def _redact(self, item: Any, name: str | None, depth: int, max_depth: int, **_: Any) -> Any:
        if depth > max_depth:
            return item
        if should_hide_value_for_key(name):
            return self._redact_all(item, depth, max_depth)
        if isinstance(item, Enum):
            return self._redact(item.value, name, depth, max_depth)
        if isinstance(item, str):
            return item and self._masked(str.__str__(item))
        if isinstance(item, dict):
            return {k: self._redact(v, k, depth + 1, max_depth) for k, v in item.items()}
        if isinstance(item, list | tuple | set):
            items = [self._redact(each, None, depth + 1, max_depth) for each in item]
            return items if isinstance(item, list) else tuple(items)
        return item

    def _redact_all(self, item: Any, depth: int, max_depth: int = MAX_RECURSION_DEPTH) -> Any:
        if isinstance(item, str) or depth > max_depth:
            return MASK
        if isinstance(item, dict):
            return {k: self._redact_all(v, depth + 1, max_depth) for k, v in item.items()}
        if isinstance(item, list | tuple | set):
            return [self._redact_all(each, depth + 1, max_depth) for each in item]
        return item


shared_masker = cache(SecretsMasker)
