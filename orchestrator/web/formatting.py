"""How states, times and addresses are written on a page."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from urllib.parse import quote

from markupsafe import Markup, escape

from orchestrator.core.states import URGENCY
from orchestrator.process import shelf_life

_ADVICE = re.compile(r"((?:To|Once) [a-z ]+: )(orchestrator .+)")
_WORD_ENDS = re.compile(r"(?<=[_./:-])(?![_./:-])")
_TIME_IN_UTC = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) UTC")
# A sign for each state, drawn in a square of 16, so that colour is never the only difference.
SIGNS = {
    "failed": "M5.3 5.3l5.4 5.4m0-5.4l-5.4 5.4",
    "upstream_failed": "M8 11.5v-7M5 7.3l3-3 3 3",
    "up_for_retry": "M11.2 8.6A3.2 3.2 0 1 1 10 5.6M10.6 3.8v2.3H8.3",
    "running": "M6.3 5v6l4.6-3z",
    "deferred": "M5.5 5.3h5l-5 5.4h5",
    "awaiting_input": "M5.9 6.2a2.1 2.1 0 1 1 3.2 1.8Q8 8.6 8 9.3M8 11.9h.01",
    "up_for_reschedule": "M6.3 5v6M9.7 5v6",
    "queued": "M4.8 5.2h6.4M4.8 8h6.4M4.8 10.8h3.6",
    "scheduled": "M8 4.6V8l2.4 1.6",
    "pending": "M8 8h.01",
    "success": "M4.7 8.3l2.3 2.3 4.3-4.9",
    "skipped": "M5.5 10.5l5-5",
    "removed": "M5 8h6",
}
# How far back a reader can choose to look.
SPANS = {
    "1h": "Last hour",
    "6h": "Last 6 hours",
    "12h": "Last 12 hours",
    "24h": "Last 24 hours",
    "3d": "Last 3 days",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
}


def count_within(members: Iterable[str], states: Mapping[str, Counter[str]]) -> Counter[str]:
    """Add up the states of the instances of these tasks."""
    total: Counter[str] = Counter()
    for task_id in members:
        total.update(states.get(task_id))
    return total


def in_words(state: str) -> str:
    return state.replace("_", " ")


def counts_in_words(counts: Mapping[str, int]) -> str:
    ordered = sorted(counts, key=URGENCY.__getitem__)
    return ", ".join(f"{counts[state]} {in_words(state)}" for state in ordered)


def with_code(sentence: str) -> Markup:
    """Set as code what stands between backticks, and a command that ends the sentence."""
    if advice := _ADVICE.fullmatch(sentence):
        return Markup('{}<code class="command">{}</code>').format(*advice.groups())
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(sentence))))


def breakable(name: str) -> Markup:
    """Let a long id wrap between its words. Copied or searched, it is still one word."""
    return Markup("<wbr>").join(_WORD_ENDS.split(name))


def moment(when: datetime | str | None, zone: tzinfo) -> str:
    """Write a time, to the second."""
    if isinstance(when, str):
        when = datetime.fromisoformat(when)
    return _in_zone(when, zone).isoformat(" ")[:19] if when else ""


def clock(when: datetime, zone: tzinfo) -> str:
    """Write a recent time as a person says it: "02:10", "yesterday 23:50" or "28 Dec 02:10"."""
    then, today = _in_zone(when, zone), datetime.now(zone).date()
    day = {0: "", 1: "yesterday ", -1: "tomorrow "}.get((today - then.date()).days)
    if day is None:
        day = f"{then.day} {then:%b} " + (f"{then.year} " if then.year != today.year else "")
    return f"{day}{then:%H:%M}"


def with_local_times(sentence: str, zone: tzinfo) -> str:
    """Move the times in a sentence, which gives them in UTC for a terminal, into a zone."""

    def moved(found: re.Match[str]) -> str:
        try:
            when = _in_zone(datetime.fromisoformat(found[1]).replace(tzinfo=UTC), zone)
        except ValueError:  # a task's message may hold anything
            return found[0]
        return f"{moment(when, zone)} {when:%Z}"

    return _TIME_IN_UTC.sub(moved, sentence)


def _in_zone(when: datetime, zone: tzinfo) -> datetime:
    try:
        return when.astimezone(zone)
    except OverflowError:  # within a day of the years 1 and 9999
        return when


def seconds_between(start: datetime | None, end: datetime | None) -> float | None:
    """The length of a period, until now if it has not ended, or None if it has not begun."""
    if start and not end:
        shelf_life.limit(0)
    return max(0, ((end or datetime.now(UTC)) - start).total_seconds()) if start else None


def span(seconds: float | None) -> str:
    """Write a duration, such as "2 min 5 s"."""
    if seconds is None:
        return ""
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes, "min"), (rest, "s"))
    if minutes >= 60:
        parts = ((minutes // 60, "h"), (minutes % 60, "min"))
    return " ".join(f"{count} {unit}" for count, unit in parts if count)


def path(*parts: str) -> str:
    """Join the parts of a URL's path, each one quoted."""
    return "".join(f"/{quote(part, safe='')}" for part in parts)
