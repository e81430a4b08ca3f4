"""Noting where the secrets are in a value that an XCom backend stores, to mask them on a pull.

Only their places are noted. A backend may be there to keep such values out of our database.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from orchestrator.authoring import current
from orchestrator.core.connections.embedded_secrets import spellings_in_urls
from orchestrator.protocol.questions import ListSecrets, Mask
from orchestrator.protocol.xcom_codec import SecretPlace


def places_in(value: Any) -> list[SecretPlace]:
    """Find each secret that this process has been given, at its first place in the value."""
    if not (secrets := current.supervisor().ask(ListSecrets())):
        return []
    by_length = _texts_by_length(value)
    everything = "".join(text for texts in by_length.values() for text in texts)
    found: list[SecretPlace] = []
    for spelling in {each for secret in secrets for each in _spellings(secret)}:
        if spelling and spelling in everything:
            places = (
                SecretPlace(length, rank, start, start + len(spelling), len(texts))
                for length, texts in by_length.items()
                for rank, text in enumerate(texts)
                if (start := text.find(spelling)) >= 0
            )
            found += filter(None, [next(places, None)])
    return sorted(found)


def mask_at(places: Sequence[SecretPlace], value: Any) -> None:
    """Hide from now on what a backend has given back at these places."""
    by_length = _texts_by_length(value)
    secrets = {
        text[place.start : place.end]
        for place in places
        for text in _candidates(place, by_length.get(place.length, []))
    }
    current.supervisor().ask(Mask(tuple(secrets | set(map(unquote, secrets)))))


def _candidates(place: SecretPlace, texts: list[str]) -> list[str]:
    """The texts that may hold it. A backend that adds or drops some has shifted its rank."""
    added = len(texts) - (place.among or len(texts))
    return texts[max(0, place.rank + min(0, added)) : place.rank + max(0, added) + 1]


def _spellings(secret: str) -> tuple[str, ...]:
    raw = secret.encode(errors="backslashreplace")
    return secret, secret.strip(), json.dumps(secret)[1:-1], *spellings_in_urls(raw)


def _texts_by_length(value: Any) -> dict[int, list[str]]:
    """In an order that holds if a backend sorts keys, or turns tuples into lists."""
    found = defaultdict(list)
    for text in sorted(set(_texts_in(value))):
        found[len(text)].append(text)
    return found


def _texts_in(value: Any) -> Iterator[str]:
    waiting, seen = [value], set()
    while waiting:
        if isinstance(item := waiting.pop(), str):
            yield item
        elif isinstance(item, UUID):  # which most backends turn into text, and tokens resemble
            yield str(item)
        elif (parts := _parts_of(item)) and id(item) not in seen:
            seen.add(id(item))
            waiting += parts


def _parts_of(item: Any) -> list[Any]:
    if isinstance(item, Mapping):
        return [*item.keys(), *item.values()]
    if isinstance(item, list | tuple | set | frozenset):
        return list(item)
    kind = type(item)
    attributes = (field.name for field in getattr(kind, "__attrs_attrs__", ()))
    fields = getattr(kind, "__dataclass_fields__", None) or getattr(
        kind, "model_fields", attributes
    )
    return [getattr(item, name, None) for name in fields]
