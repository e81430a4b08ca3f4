"""Parses the broker's URL, and connects to Redis."""

import ssl
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.wording import listed

TIMEOUT_SECONDS = 2
# Of every key and channel, since the database may be shared: with Airflow, for one.
PREFIX = "orchestrator:"

_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_cert_reqs", "ssl_check_hostname")


def describe(url: str) -> str:
    """Return the URL's host and port, without its password, or raise BadInput."""
    try:
        parts = urlsplit(url)
        if (
            parts.scheme in ("redis", "rediss")
            and "@" not in parts.path + parts.query + parts.fragment
        ):
            return f"{parts.hostname or 'localhost'}:{parts.port or 6379}"
    except ValueError:
        pass
    raise BadInput("The broker URL must look like redis://:PASSWORD@HOST:PORT/0.")


def split_tls(url: str) -> tuple[str, dict[str, Any]]:
    """Return the URL without its options, and the TLS settings for every connection to it.

    Left to read the URL themselves, kombu checks no certificate, and older redis-py no host name.
    """
    describe(url)
    bare, _, query = url.partition("?")
    given = dict(parse_qsl(query))
    if unknown := sorted(given.keys() - _TLS_OPTIONS):
        known = listed(_TLS_OPTIONS)
        raise BadInput(f"The broker URL has the option {unknown[0]!r}. It can have {known}.")
    if urlsplit(url).scheme != "rediss":
        if given:
            raise BadInput("The broker URL has TLS options, so it must start with rediss://.")
        return bare, {}
    demand = given.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if demand not in ("required", "optional", "none"):
        raise BadInput("In the broker URL, ssl_cert_reqs must be required or none.")
    checks = demand != "none"
    checks_name = given.get("ssl_check_hostname", "true").lower() not in ("false", "no", "0")
    return bare, {
        **{name: given[name] for name in _TLS_FILES if name in given},
        "ssl_cert_reqs": ssl.CERT_REQUIRED if checks else ssl.CERT_NONE,
        "ssl_check_hostname": checks and checks_name,
    }


def connect(url: str) -> redis.Redis:
    bare, tls = split_tls(url)
    return redis.Redis.from_url(
        bare,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 1),  # once, for a connection that went stale
        decode_responses=True,
        **tls,
    )


def require(url: str) -> None:
    """Raise Unreachable unless Redis answers."""
    try:
        with connect(url) as client:
            client.ping()
    except redis.RedisError as error:
        raise Unreachable(f"Cannot reach Redis at {describe(url)}: {error}") from None
