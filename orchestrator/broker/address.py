"""Reaching Redis, and naming it without its password."""

from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from orchestrator.core.errors import BadInput, Unreachable

TIMEOUT_SECONDS = 2


def describe(url: str) -> str:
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


def connect(url: str) -> redis.Redis:
    describe(url)
    return redis.Redis.from_url(
        url,
        socket_timeout=TIMEOUT_SECONDS,
        socket_connect_timeout=TIMEOUT_SECONDS,
        retry=Retry(NoBackoff(), 1),  # once, for a connection that went stale
        decode_responses=True,
    )


def require(url: str) -> None:
    try:
        with connect(url) as client:
            client.ping()
    except redis.RedisError as error:
        raise Unreachable(f"Cannot reach Redis at {describe(url)}: {error}") from None


def channel(client: redis.Redis) -> str:
    """Channels span a server's databases, and two clusters may share a server."""
    return f"orchestrator:{client.get_connection_kwargs().get('db', 0)}:bell"
