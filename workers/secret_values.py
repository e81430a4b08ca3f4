"""The copy that people are shown of a value which passes between tasks and holds a secret."""

from typing import Any
from urllib.parse import unquote

from orchestrator.core import xcom_codec
from orchestrator.core.embedded_secrets import MASK
from orchestrator.store.xcoms import Masked
from workers.masking import Masker


def masked_xcom(masker: Masker, encoded: str) -> Masked | None:
    """None if it holds no secret."""
    if not (found := masker.found_in_json(encoded)):
        return None
    shown = xcom_codec.encode(masked_plain(masker, xcom_codec.to_plain(encoded)))
    return Masked(shown, sorted({*found, *map(unquote, found)}))


def masked_plain(masker: Masker, value: Any) -> Any:
    """Of JSON's types. A number is hidden only if all of it is a secret."""
    if isinstance(value, dict):
        return {masker.replace(key): masked_plain(masker, item) for key, item in value.items()}
    if isinstance(value, list):
        return [masked_plain(masker, item) for item in value]
    if isinstance(value, str):
        return masker.replace(value)
    return MASK if type(value) is int and masker.replace(str(value)) == MASK else value
