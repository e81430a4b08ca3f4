"""The ids of DAGs, groups and tasks."""

import re
from collections.abc import Collection

from orchestrator.core import limits
from orchestrator.core.spec.soundness import ID

_NUMBERED = re.compile(r"(.*)__(\d+)")


def check_id(name: str, value: object) -> str:
    """Return an id as plain text, or raise if it is not valid. `name` is the argument's."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, not {type(value).__name__} {value!r:.60}.")
    if len(value) > limits.ID_LENGTH:
        raise ValueError(f"{name} {value[:40]!r}… is longer than {limits.ID_LENGTH} characters.")
    if not ID.fullmatch(value):
        raise ValueError(
            f"{name} {value!r} must be made of letters, digits, dashes, dots and underscores."
        )
    return str.__str__(value)  # plain text, even of an enum's member


class IdNumbering:
    """Gives a repeated id the next free number: `load`, `load__1`, `load__2`."""

    def __init__(self, taken: Collection[str]) -> None:
        self._taken = taken
        self._highest: dict[str, int] = {}

    def free(self, name: str, prefix: str = "") -> str:
        """Return `name`, with a number after it if `prefix + name` is taken."""
        if prefix + name not in self._taken:
            return name
        numbered = _NUMBERED.fullmatch(name)
        stem = numbered[1] if numbered else name
        number = self._highest.get(prefix + stem) or self._highest_taken(prefix + stem)
        number += 1
        while f"{prefix}{stem}__{number}" in self._taken:
            number += 1
        self._highest[prefix + stem] = number
        return f"{stem}__{number}"

    def _highest_taken(self, stem: str) -> int:
        ends = (name[len(stem) + 2 :] for name in self._taken if name.startswith(f"{stem}__"))
        return max((int(end) for end in ends if end.isdecimal()), default=0)
