"""The copy that people are shown of a value which passes between tasks and holds a secret."""

import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from orchestrator.core import xcom_codec
from orchestrator.core.embedded_secrets import MASK
from orchestrator.core.protocol import AssetUpdate
from orchestrator.store.xcoms import Masked
from workers.masking import Masker


def masked_xcom(masker: Masker, encoded: str) -> Masked | None:
    """None if it holds no secret."""
    if not (found := masker.found_in_json(encoded)):
        return None
    shown = xcom_codec.encode(_masked(masker, xcom_codec.to_plain(encoded)))
    return Masked(shown, _also_decoded(found))


def masked_conf(masker: Masker, conf: dict[str, Any]) -> Masked | None:
    """None if it holds no secret."""
    if not (found := masker.found_in_json(json.dumps(conf))):
        return None
    return Masked(json.dumps(_masked(masker, conf)), _also_decoded(found))


def with_secrets(masker: Masker, update: AssetUpdate, of_conf: Iterable[str]) -> AssetUpdate:
    """No person is shown an update, but the tasks that read it may print it."""
    found = [*masker.found_in_json(update.extra), *of_conf]
    return replace(update, secrets=tuple(_also_decoded(found)))


def _also_decoded(secrets: list[str]) -> list[str]:
    """The next task may take a URL apart."""
    return sorted({*secrets, *map(unquote, secrets)})


def _masked(masker: Masker, value: Any) -> Any:
    """Of JSON's types. A number is hidden only if all of it is a secret."""
    if isinstance(value, dict):
        return {masker.replace(key): _masked(masker, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(masker, item) for item in value]
    if isinstance(value, str):
        return masker.replace(value)
    return MASK if type(value) is int and masker.replace(str(value)) == MASK else value
