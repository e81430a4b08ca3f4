"""Reading the database's URL, in libpq's forms and in SQLAlchemy's."""

import os
import re
import ssl
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

import psycopg2
import sqlalchemy as sa
from psycopg2 import extensions

from orchestrator.core.errors import BadInput

_MALFORMED = "The database URL must look like postgresql://USER:PASSWORD@HOST:PORT/NAME."
# What comes before the hosts, as SQLAlchemy reads it; the hosts; and the rest.
_PARTS = re.compile(r"([\w+]+://(?:[^:/]*(?::[^@]*)?@)?)([^/?]*)(.*)", re.DOTALL)
_HOST_AND_PORT = re.compile(r"\[(.+)\](?::(\d*))?|([^:]*)(?::(\d*))?|([\da-fA-F]*:[\w:.%]+)")
_CONNECT_SECONDS = 5
_WANTS_PRIMARY = ("read-write", "primary")


class Host(NamedTuple):
    """One server of a URL. What is empty is left to libpq."""

    host: str = ""
    port: str = ""
    hostaddr: str = ""

    def __str__(self) -> str:
        name = self.host or self.hostaddr or "localhost"
        return f"[{name}]:{self.port or 5432}" if ":" in name else f"{name}:{self.port or 5432}"


@dataclass(frozen=True)
class PostgresUrl:
    """The servers to try, and libpq's parameters for each of them."""

    hosts: list[Host]
    parameters: dict[str, str] = field(repr=False)
    connect_seconds: int | None  # for each host
    needs_primary: bool  # else a lone host that takes no writes may still be read

    def __str__(self) -> str:
        if (service := self.parameters.get("service")) and self.hosts == [Host()]:
            return f"the service {service}"
        return f"{','.join(map(str, self.hosts))}/{self.parameters.get('dbname', '')}"


def parse(url: str) -> PostgresUrl:
    """Read a URL, and the PG… variables that libpq cannot honour for us. Raises BadInput."""
    parts = _PARTS.fullmatch(url)
    try:
        parsed = sa.make_url(parts[1] + parts[3]) if parts else None
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if not parts or not parsed or parsed.get_backend_name() not in ("postgres", "postgresql"):
        raise BadInput(_MALFORMED)
    if "@" in parts[2]:
        raise BadInput("The database URL has an @ in its password: write it as %40.")

    given = parsed.translate_connect_args(username="user", database="dbname")
    for name, values in parsed.normalized_query.items():
        separator = {"host": ",", "port": ",", "hostaddr": ",", "options": " "}.get(name)
        given[name] = separator.join(values) if separator else values[-1]
    if given.get("ssl") == "true":  # JDBC's spelling, which libpq takes too
        del given["ssl"]
        given.setdefault("sslmode", "require")
    _refuse_unusable(given)
    hosts = _hosts(unquote(parts[2]), given)
    _use_system_certificates(given)
    kind = _take(given, "target_session_attrs", "PGTARGETSESSIONATTRS") or "any"
    if kind not in ("any", *_WANTS_PRIMARY):
        raise BadInput(
            f"The database URL cannot have target_session_attrs={kind}: we need the primary."
        )
    given["target_session_attrs"] = "any"  # PgBouncer would answer libpq from a stale cache
    return PostgresUrl(hosts, given, _connect_seconds(given), len(hosts) > 1 or kind != "any")


def _take(given: dict[str, str], name: str, variable: str) -> str:
    return given.pop(name, "") or os.environ.get(variable, "")


def _refuse_unusable(given: dict[str, str]) -> None:
    for name in given:
        try:
            known = list(extensions.parse_dsn(f"{name}=1")) == [name]
        except (psycopg2.ProgrammingError, ValueError):
            known = False
        if not known:
            raise BadInput(f"The database URL has the parameter {name!r}, which libpq lacks.")
    if "\0" in "".join(given.values()):
        raise BadInput(_MALFORMED)
    if "replication" in given:
        raise BadInput("The database URL cannot have the parameter 'replication'.")
    if given.get("client_encoding", "UTF8").upper().replace("-", "") != "UTF8":
        raise BadInput("In the database URL, client_encoding can only be UTF8.")
    given["client_encoding"] = "UTF8"


def _hosts(authority: str, given: dict[str, str]) -> list[Host]:
    """Take the servers out of the parameters. As in libpq, `?host=` wins over the authority."""
    # A service file's hosts win over the variables, and only libpq reads it.
    defaults = {} if "service" in given or "PGSERVICE" in os.environ else dict(os.environ)
    written = [_split(each) for each in authority.split(",")]
    asked = [_split(each) for each in given.pop("host").split(",")] if "host" in given else written
    names = ",".join(name for name, _ in asked) or defaults.get("PGHOST", "")
    addresses = given.pop("hostaddr", "") or defaults.get("PGHOSTADDR", "")
    ports = given.pop("port", "")
    for source in (asked, written):
        if not ports and any(port for _, port in source):
            ports = ",".join(port for _, port in source)
    ports = ports or defaults.get("PGPORT", "")
    if not all(re.fullmatch(r"\d{0,5}", p) and int(p or 1) < 65536 for p in ports.split(",")):
        raise BadInput("In the database URL, a port must be a number up to 65535.")

    count = (names or addresses).count(",") + 1
    columns = (
        names.split(",") if names else [""] * count,
        ports.split(",") if "," in ports else [ports] * count,
        addresses.split(",") if addresses else [""] * count,
    )
    if any(len(column) != count for column in columns):
        raise BadInput("The database URL must have one port, or as many ports as it has hosts.")
    return [Host(*each) for each in zip(*columns, strict=True)]


def _split(text: str) -> tuple[str, str]:
    """Split `host:port`, `[::1]:port` or a bare IPv6 address."""
    found = _HOST_AND_PORT.fullmatch(text)
    if not found or (found[5] and text.count(":") < 2):
        raise BadInput(_MALFORMED)
    return found[1] or found[3] or found[5] or "", found[2] or found[4] or ""


def _connect_seconds(given: dict[str, str]) -> int | None:
    text = _take(given, "connect_timeout", "PGCONNECT_TIMEOUT")
    try:
        seconds = int(text or _CONNECT_SECONDS)
    except ValueError:
        raise BadInput("In the database URL, connect_timeout must be whole seconds.") from None
    return seconds if seconds > 0 else None


def _use_system_certificates(given: dict[str, str]) -> None:
    """Make `sslrootcert=system` a file: the driver's own OpenSSL looks where it was built."""
    if given.get("sslrootcert", os.environ.get("PGSSLROOTCERT")) != "system":
        return
    if (_take(given, "sslmode", "PGSSLMODE") or "verify-full") != "verify-full":
        raise BadInput("In the database URL, sslrootcert=system needs sslmode=verify-full.")
    if not (file := ssl.get_default_verify_paths().cafile):
        raise BadInput(
            "The database URL has sslrootcert=system, but this machine has no file of "
            "certificates. Install ca-certificates, or set SSL_CERT_FILE."
        )
    given.update(sslrootcert=file, sslmode="verify-full")
