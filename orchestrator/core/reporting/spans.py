"""How far back a reader wants to look."""

import re
from datetime import datetime, timedelta

from orchestrator.core.errors import BadInput
from orchestrator.core.validation import parse_moment

USUAL_SPAN = "24h"
_LENGTH = re.compile(r"(\d{1,6}(?:\.\d{1,3})?) *([a-z]+?)s?")
_SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    **dict.fromkeys(("w", "week"), 604_800),
}
_LONGEST = timedelta(days=36_500)


def start_of(span: str, now: datetime) -> datetime:
    """Read a length of time before now, such as 24h, or a date."""
    text = span.strip().lower()
    found = _LENGTH.fullmatch(f"{text}in" if text.endswith("m") else text)
    if found and found[2] in _SECONDS_IN:
        return now - min(_LONGEST, timedelta(seconds=float(found[1]) * _SECONDS_IN[found[2]]))
    try:
        return parse_moment(span)
    except BadInput:
        raise BadInput(
            f"{span[:60]!r} is no span of time. Write it as 90m, 24h or 7d, or give a date."
        ) from None
