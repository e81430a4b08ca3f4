"""Editing a connection: what may be stored, and how a change is told without its secrets."""

import re
from collections.abc import Iterator, Mapping

import msgspec

from orchestrator.core.connections import embedded_secrets, masked_fields
from orchestrator.core.errors import BadInput
from orchestrator.core.records import ConnectionRecord
from orchestrator.core.validation import parse_conf
from orchestrator.core.wording import shortened

# A path or a query may be a secret that no pattern finds, as in a webhook's URL.
_UP_TO_PATH = re.compile(r"(?:[\w+.-]{1,40}://)?[^/?#;\s]*")
_LONGEST_SHOWN = 100


def checked(fields: Mapping[str, object], old: ConnectionRecord | None = None) -> ConnectionRecord:
    """Make a connection of its fields, or raise BadInput. An extra that `old` has may stay."""
    try:
        record = msgspec.convert(fields, ConnectionRecord)
        msgspec.json.encode(record)
    except UnicodeError:
        raise BadInput("A connection holds text that is not UTF-8.") from None
    except msgspec.ValidationError as error:
        raise BadInput(f"That is not a connection: {error}.") from None
    if record.extra and not (old and old.extra == record.extra):
        parse_conf(record.extra, f"extra of the connection {record.conn_id[:60]!r}")
    return record


def edited(old: ConnectionRecord, given: Mapping[str, object]) -> ConnectionRecord:
    """Change the fields given. A secret that is still hidden as a list showed it is kept."""
    fields = msgspec.structs.asdict(old)
    for name, new in given.items():
        if isinstance(new, str) and isinstance(fields[name], str):
            new = embedded_secrets.restore(new, fields[name])
        fields[name] = None if new == "" else new
    return checked(fields, old)


def edited_under_masks(old: ConnectionRecord, given: Mapping[str, object]) -> ConnectionRecord:
    """As `edited`, for a client of Airflow's API, which was shown Airflow's masks."""
    fields = msgspec.structs.asdict(old) | dict(given)
    for name in ("password", "extra"):
        if isinstance(new := given.get(name), str):
            what = f"The {name} of the connection {old.conn_id!r}"
            fields[name] = masked_fields.restore_in_text(name, new, getattr(old, name), what)
    return checked(fields | {"conn_type": fields["conn_type"] or None}, old)


def differences(old: ConnectionRecord, new: ConnectionRecord) -> Iterator[str]:
    """Name each field that differs, with both values if it only says where to connect."""
    for name in ConnectionRecord.__struct_fields__:
        before, after = getattr(old, name), getattr(new, name)
        if before == after:
            continue
        if name in ("conn_type", "host", "port") and _shown(before) != _shown(after):
            yield f"{name} {_shown(before)} → {_shown(after)}"
        else:
            yield f"{name} {'removed' if after is None else 'changed'}"


def destination(record: ConnectionRecord) -> str:
    """The words for where a connection leads, without any secret."""
    port = f":{record.port}" if record.port else ""
    return f"at {_shown(record.host)}{port}" if record.host else "with no host"


def _shown(value: str | int | None) -> str:
    start = _UP_TO_PATH.match(embedded_secrets.hide(str(value or "")))
    return shortened(start[0], _LONGEST_SHOWN) if start and start[0] else "(none)"
