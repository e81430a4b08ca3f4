"""Reads the broker's URL, once for redis-py, kombu and Flower, and connects to Redis.

Left to read it themselves they disagree: kombu checks no certificate, and each knows other options.
"""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, quote, unquote, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry
from redis.sentinel import Sentinel

from orchestrator.core.errors import BadInput
from orchestrator.core.wording import listed

TIMEOUT_SECONDS = 2
# Of every key and channel, since the database may be shared: with Airflow, for one.
PREFIX = "orchestrator:"

_MALFORMED = (
    "The broker URL must look like redis://:PASSWORD@HOST:PORT/0, or for Sentinel like "
    "sentinel://:PASSWORD@HOST1:26379;sentinel://:PASSWORD@HOST2:26379/0?master_name=NAME. "
    "In a password, write @ / ? # as %40 %2F %3F %23."
)
_PORTS = {"redis": 6379, "rediss": 6379, "sentinel": 26379}
_TIMEOUTS = ("socket_timeout", "socket_connect_timeout")
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_cert_reqs", "ssl_check_hostname")
_OPTIONS = ("db", *_TIMEOUTS, *_TLS_OPTIONS)
_SENTINEL_OPTIONS = ("master_name", "sentinel_username", "sentinel_password", "ssl")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True, repr=False)
class BrokerAddress:
    """Where Redis is, and how to connect to it."""

    hosts: list[tuple[str, int]]  # Redis itself, or its sentinels
    db: int
    login: dict[str, str]  # redis-py's `username` and `password`
    tls: dict[str, Any]  # empty without TLS
    timeouts: dict[str, float]  # only those that the URL sets
    master_name: str | None = None
    sentinel_login: dict[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        hosts = ", ".join(self._places())
        return f"{hosts} (the sentinels of {self.master_name})" if self.master_name else hosts

    def for_kombu(self) -> str:
        """Write it as a URL with no options, which leaves nothing to be read in two ways."""
        scheme = "sentinel" if self.master_name else "rediss" if self.tls else "redis"
        user, password = (quote(self.login.get(n, ""), safe="") for n in ("username", "password"))
        login = f"{user}:{password}@" if self.login else ""
        return ";".join(f"{scheme}://{login}{place}/{self.db}" for place in self._places())

    def connection_options(self) -> dict[str, Any]:
        """Return what redis-py takes for Redis and for its sentinels alike."""
        timeouts = dict.fromkeys(_TIMEOUTS, TIMEOUT_SECONDS) | self.timeouts
        return timeouts | ({"ssl": True, **self.tls} if self.tls else {})

    def sentinel_options(self) -> dict[str, Any]:
        # No second try, as the next sentinel is asked instead.
        return {**self.connection_options(), **self.sentinel_login, "retry": Retry(NoBackoff(), 0)}

    def _places(self) -> list[str]:
        return [
            f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.hosts
        ]


def parse(url: str) -> BrokerAddress:
    """Read a URL, or the URLs of several sentinels with `;` between them. Raises BadInput."""
    is_sentinel = url.lower().startswith("sentinel://")
    parts = [_split(each) for each in (_sentinels_in(url) if is_sentinel else [url])]
    given: dict[str, str] = {}
    for part in parts:
        for name, value in _settings_in(part):
            if given.setdefault(name, value) != value:
                raise BadInput(f"The broker URL gives two different values for {name}.")
    if is_sentinel and not given.get("master_name"):
        raise BadInput("The broker URL names sentinels, so it must end with ?master_name=NAME.")
    if not re.fullmatch(r"[0-9]{1,9}", given.get("db", "0")):
        raise BadInput("In the broker URL, the database must be a number, as in /0.")
    uses_tls = _flag(given, "ssl", default=parts[0].scheme == "rediss")
    if not uses_tls and given.keys() & _TLS_OPTIONS:
        remedy = "have ssl=true" if is_sentinel else "start with rediss://"
        raise BadInput(f"The broker URL has TLS options, so it must {remedy}.")
    return BrokerAddress(
        hosts=[(part.hostname or "localhost", part.port or _PORTS[part.scheme]) for part in parts],
        db=int(given.get("db", 0)),
        login=_login(given, ""),
        tls=_tls(given) if uses_tls else {},
        timeouts={name: _seconds(name, given[name]) for name in _TIMEOUTS if name in given},
        master_name=given.get("master_name"),
        sentinel_login=_login(given, "sentinel_"),
    )


def connect(url: str) -> redis.Redis:
    """Make a client, which connects when it is first used, and follows a failover."""
    address = parse(url)
    options = {
        **address.connection_options(),
        **address.login,
        "db": address.db,
        "decode_responses": True,
        # Once, for a connection that went stale, or that leads to a master that has been demoted.
        "retry": Retry(NoBackoff(), 1),
        "retry_on_error": [redis.ReadOnlyError],
    }
    if address.master_name is None:
        return redis.Redis(*address.hosts[0], **options)
    sentinels = Sentinel(address.hosts, sentinel_kwargs=address.sentinel_options())
    client: redis.Redis = sentinels.master_for(address.master_name, **options)
    return client


def _sentinels_in(url: str) -> list[str]:
    return re.split(r";\s*(?=\w+://)", url.rstrip(";"))


def _split(url: str) -> SplitResult:
    try:
        parts = urlsplit(url)
        has_stray = "@" in parts.path + parts.query or "#" in url or ";" in (parts.hostname or "")
        if parts.scheme in _PORTS and parts.port != 0 and not has_stray:
            return parts
    except ValueError:
        pass
    raise BadInput(_MALFORMED)


def _settings_in(parts: SplitResult) -> list[tuple[str, str]]:
    """List what one URL says, apart from its host. A `+` stays one, as passwords have them."""
    pairs = [each.partition("=") for each in parts.query.split("&") if each]
    known = (*_OPTIONS, *(_SENTINEL_OPTIONS if parts.scheme == "sentinel" else ()))
    for name, _, _ in pairs:
        if name not in known:
            raise BadInput(f"The broker URL has the option {name!r}. It can have {listed(known)}.")
    settings = [
        ("its scheme", parts.scheme),
        ("username", parts.username),
        ("password", parts.password),
        ("db", parts.path.strip("/")),
        *((name, value) for name, _, value in pairs),
    ]
    return [(name, unquote(value)) for name, value in settings if value]


def _login(given: dict[str, str], prefix: str) -> dict[str, str]:
    return {n: given[prefix + n] for n in ("username", "password") if prefix + n in given}


def _flag(given: dict[str, str], name: str, *, default: bool) -> bool:
    if (value := _BOOLEANS.get(given.get(name, str(default)).lower())) is None:
        raise BadInput(f"In the broker URL, {name} must be true or false.")
    return value


def _seconds(name: str, text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]*)?", text) or float(text) < 1:
        raise BadInput(f"In the broker URL, {name} must be a number of seconds, from 1 up.")
    return float(text)


def _tls(given: dict[str, str]) -> dict[str, Any]:
    demand = given.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if demand not in ("required", "optional", "none"):
        raise BadInput("In the broker URL, ssl_cert_reqs must be required or none.")
    files = {name: given[name] for name in _TLS_FILES if name in given}
    for name, file in files.items():
        if not Path(file).is_file():
            raise BadInput(f"In the broker URL, {name} names {file}, which is no file.")
    checks = demand != "none"
    return {
        **files,
        "ssl_cert_reqs": ssl.CERT_REQUIRED if checks else ssl.CERT_NONE,
        "ssl_check_hostname": _flag(given, "ssl_check_hostname", default=True) and checks,
    }
