"""Converts between time zones and their names: an IANA name, or a fixed offset such as +05:30."""

from datetime import UTC, datetime, timezone, tzinfo
from zoneinfo import ZoneInfo

from orchestrator.core.errors import BadInput


def zone_named(name: str) -> tzinfo:
    if name.upper() == "UTC":
        return UTC
    try:
        if name.startswith(("+", "-")):
            return datetime.strptime(name, "%z").tzinfo or UTC
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise BadInput(f"{name!r} is not a time zone. Use a name such as 'Europe/Paris'.") from None


def zone_name(zone: tzinfo) -> str | None:
    """Return a zone's name, or None if it changes its offset and does not know its name."""
    # zoneinfo and pendulum have `key`, pytz has `zone`, and dateutil has the path of a file.
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    name = name or getattr(zone, "_filename", "").partition("zoneinfo/")[2]
    if name:
        return str(name)
    offset = zone.utcoffset(None)
    if offset is None:
        return None
    return timezone(offset).tzname(None).removeprefix("UTC") or "UTC"
