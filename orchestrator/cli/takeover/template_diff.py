"""Whether a template gives here what Airflow has kept of it."""

import json
from typing import Any

from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.protocol.inquiries import RenderedField

_SHOWN = 60  # characters on either side of the first that differs


def is_same(theirs: Any, ours: RenderedField, our_root: str, their_root: str) -> bool:
    """What either side has masked matches anything, and the DAG folders count as one."""

    def same(one: Any, other: Any) -> bool:
        if MASK in (one, other):
            return True
        if isinstance(one, dict) and isinstance(other, dict):
            return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
        if isinstance(one, list) and isinstance(other, list):
            return len(one) == len(other) and all(map(same, one, other))
        if isinstance(one, str) and isinstance(other, str):
            other = other.replace(our_root, their_root) if our_root else other
            return _fits(one, other) or _fits(other, one)
        return bool(one == other)

    if not ours.value and (not theirs or theirs == "NOTSET"):  # each side has its own defaults
        return True
    # Airflow 2 keeps only the text of a value that JSON cannot hold.
    return same(theirs, ours.value) or (isinstance(theirs, str) and same(theirs, ours.text))


def _fits(masked: str, text: str) -> bool:
    """Whether the text could be what is masked."""
    first, *rest = masked.split(MASK)
    if not rest or not text.startswith(first):
        return masked == text
    at = len(first)
    for piece in rest[:-1]:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text[at:].endswith(rest[-1])


def is_cut(theirs: Any) -> bool:
    """Whether Airflow has kept only its start."""
    return isinstance(theirs, str) and theirs.startswith("Truncated.")


def excerpts(theirs: Any, ours: Any) -> tuple[str, str]:
    """The two values as short texts, around the place where they begin to differ."""
    texts = [v if isinstance(v, str) else json.dumps(v, sort_keys=True) for v in (theirs, ours)]
    pairs = enumerate(zip(*texts, strict=False))
    at = next((i for i, (a, b) in pairs if a != b), min(map(len, texts)))
    start, end = max(0, at - _SHOWN), at + _SHOWN
    one, other = (repr("…" * (start > 0) + t[start:end] + "…" * (len(t) > end)) for t in texts)
    return one, other
