"""Converts connections from and to Airflow's URIs and JSON.

No error here quotes the text that it was given, as that may hold a password.
"""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from msgspec.structs import replace

from orchestrator.core.errors import BadInput, did_you_mean
from orchestrator.core.records import ConnectionRecord

_WHOLE_EXTRA = "__extra__"
_TYPE = re.compile(r"[\w+.-]*")
_COMMENT = re.compile(r"\s#")
TEXT_FIELDS = ("conn_type", "host", "schema", "login", "password", "description")
_FIELDS = (*TEXT_FIELDS, "port", "extra", "extra_dejson", "uri", "conn_id")
_IGNORED_FIELDS = ("id", "is_encrypted", "is_extra_encrypted", "team_name", "get_uri")


def from_text(conn_id: str, text: str) -> ConnectionRecord:
    """Parse a URI or a JSON object, as in AIRFLOW_CONN_<ID>."""
    text = text.strip()
    return from_json(conn_id, text) if text.startswith("{") else from_uri(conn_id, text)


def from_uri(conn_id: str, uri: str) -> ConnectionRecord:
    """Parse a URI. Its host may have a scheme of its own, as in http://https://example.com."""
    conn_type, separator, rest = uri.partition("://")
    if not separator:
        conn_type, rest = "", uri.removeprefix("//")
        if rest == uri:
            raise _bad_uri(conn_id, "it does not start with a type, such as postgres://")
    if not _TYPE.fullmatch(conn_type):
        raise _bad_uri(conn_id, "something stands before its type, such as a quote")
    if _COMMENT.search(rest):
        raise _bad_uri(conn_id, "a comment follows it")
    protocol, separator, address = rest.partition("://")
    if not (separator and protocol.replace("+", "").replace("-", "").isalnum()):
        protocol, address = "", rest
    try:
        parts = urlsplit(f"//{address}")
        port = parts.port
    except ValueError:
        raise _bad_uri(conn_id, "its host or port cannot be read") from None
    host = unquote(parts.hostname or "")
    if "/" in host:  # a path, whose case matters
        host = unquote(parts.netloc.rpartition("@")[2].partition(":")[0])
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    return ConnectionRecord(
        conn_id,
        conn_type=_normal_type(conn_type.lower()),
        host=f"{protocol}://{host}" if protocol and host else host,
        port=port,
        schema=unquote(parts.path[1:]),
        login=parts.username and unquote(parts.username),
        password=parts.password and unquote(parts.password),
        extra=query.get(_WHOLE_EXTRA, json.dumps(query)) if query else None,
    )


def from_json(conn_id: str, source: str | Mapping[str, Any]) -> ConnectionRecord:
    fields = _json_object(source) if isinstance(source, str) else source
    if fields is None:
        raise BadInput(f"The connection {conn_id!r} is not a valid JSON object.")
    for name in fields:
        if name not in _FIELDS + _IGNORED_FIELDS:
            hint = did_you_mean(str(name), _FIELDS)
            raise BadInput(f"The connection {conn_id!r} has an unknown field {name!r}.{hint}")
    text = {name: None if fields.get(name) is None else str(fields[name]) for name in TEXT_FIELDS}
    if fields.get("uri"):
        return replace(from_uri(conn_id, str(fields["uri"])), description=text["description"])
    text["conn_type"] = _normal_type(text["conn_type"])
    extra = fields.get("extra") or fields.get("extra_dejson") or None
    if not isinstance(extra, str | None):
        extra = json.dumps(extra, default=str)
    return ConnectionRecord(conn_id, port=_port(conn_id, fields.get("port")), extra=extra, **text)


def to_uri(record: ConnectionRecord) -> str:
    uri = f"{record.conn_type.lower().replace('_', '-')}://" if record.conn_type else "//"
    protocol, separator, host = (record.host or "").rpartition("://")
    uri += protocol + separator
    user = quote(record.login or "", safe="")
    if record.password is not None:
        user += ":" + quote(record.password, safe="")
    if user or (record.port and not host):
        uri += user + "@"
    uri += quote(host, safe="") + (f":{record.port}" if record.port else "")
    if record.schema or record.extra:
        uri += "/" + quote(record.schema or "", safe="")
    if record.extra:
        extra = _json_object(record.extra)
        is_flat = extra and all(isinstance(value, str) for value in extra.values())
        uri += "?" + urlencode(extra if extra and is_flat else {_WHOLE_EXTRA: record.extra})
    return uri


def json_or_none(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _json_object(text: str) -> dict[str, Any] | None:
    return value if isinstance(value := json_or_none(text), dict) else None


def _normal_type(conn_type: str | None) -> str | None:
    if conn_type == "postgresql":
        return "postgres"
    return conn_type.replace("-", "_") if conn_type else None


def _port(conn_id: str, port: object) -> int | None:
    if port is None or port == "":
        return None
    if not (str(port).isdecimal() and len(str(port)) <= 5 and int(str(port)) < 2**16):
        raise BadInput(f"The port of the connection {conn_id!r} is not a number up to 65535.")
    return int(str(port))


def _bad_uri(conn_id: str, cause: str) -> BadInput:
    return BadInput(
        f"The URI of the connection {conn_id!r} is not valid: {cause}. "
        "Characters such as / ? # in a password must be percent-encoded."
    )
