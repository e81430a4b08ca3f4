"""Users' values as text for people: bounded in size and time, and safe to send."""

import reprlib

from orchestrator.core import limits

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = _SHORT.maxlong = limits.RENDERED_FIELD_CHARS
_SHORT.maxlist = _SHORT.maxtuple = _SHORT.maxset = _SHORT.maxdict = 100


def shown(value: object, most: int = limits.RENDERED_FIELD_CHARS) -> str:
    text = value if isinstance(value, str) else _SHORT.repr(value)
    if len(text) > most:
        text = text[: most - 1] + "…"
    return text.encode(errors="backslashreplace").decode()
