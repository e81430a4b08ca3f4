"""A log's text in each version's forms. All work piece by piece, so no log is held whole."""

import re
from collections.abc import Iterable, Iterator

from orchestrator.web.airflow_api.answers import Json

_RECORD = re.compile(r"\[(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)\] ([A-Z]+) - ")
_LONGEST_EVENT = 1_000_000


def as_repr(host: str, pieces: Iterable[str]) -> Iterator[str]:
    """Yield what Python's `repr` makes of `[(host, text)]`."""
    yield f"[({host!r}, '"
    for piece in pieces:
        yield repr(f'"{piece}')[2:-1]  # with a double quote in it, single ones are always chosen
    yield "')]"


def as_events(pieces: Iterable[str], timestamp: str | None) -> Iterator[list[Json]]:
    """Yield the lines of each piece. A printed one gets the latest time that is known."""
    rest = ""

    def event(line: str) -> Json:
        nonlocal timestamp
        level = "info"
        if record := _RECORD.match(line):
            timestamp, level = f"{record[1]}T{record[2]}Z", record[3].lower()
            line = line[record.end() :]
        return {"event": line, "level": level, **({"timestamp": timestamp} if timestamp else {})}

    for piece in pieces:
        *lines, rest = (rest + piece).split("\n")
        if len(rest) > _LONGEST_EVENT:
            lines, rest = [*lines, rest], ""
        if lines:
            yield list(map(event, lines))
    if rest:
        yield [event(rest)]
