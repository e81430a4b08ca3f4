"""Finding out whether a Redis can be our broker, by doing a little of everything that we do."""

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import redis
from redis import exceptions

from orchestrator.broker import address
from orchestrator.broker.celery_app import CELERY_PREFIX
from orchestrator.broker.heartbeat import BEATS_KEY
from orchestrator.broker.wakeups import wakeup_channel
from orchestrator.core.errors import BadInput, Unreachable

# No queue has a colon in its name, and no worker this id.
_SCRATCH = f"{CELERY_PREFIX}:check"
_SCRIPT = "return 1"
_SCRIPT_SHA = hashlib.sha1(_SCRIPT.encode(), usedforsecurity=False).hexdigest()
_CLUSTER_ERRORS = (exceptions.ClusterError, exceptions.AskError, exceptions.ClusterCrossSlotError)

Command = tuple[str, ...]


class Defect(NamedTuple):
    """Why a Redis that answers cannot be our broker."""

    summary: str  # for anyone to read
    advice: str
    may_pass: bool = False


def require(url: str) -> None:
    """Raise BadInput if this Redis will not do, and Unreachable if it may do later."""
    if defect := find_defect(url):
        error = Unreachable if defect.may_pass else BadInput
        raise error(f"Cannot use Redis at {address.parse(url)}: {defect.summary}. {defect.advice}")


def find_defect(url: str) -> Defect | None:
    """Try each command, key and channel that we need, in a few round trips. Raises Unreachable."""
    place = address.parse(url)
    with address.connect(url) as client:
        try:
            found = next(_refusals(client, place.db), None)
        except redis.ResponseError as error:  # to SELECT, as it connects
            found = ("SELECT", str(place.db)), error
        except redis.RedisError as error:
            raise Unreachable(f"Cannot reach Redis at {place}: {_cause(error, place)}") from None
        finally:
            client.connection_pool.disconnect()
    return found and _describe(*found)


def _refusals(client: redis.Redis, db: int) -> Iterator[tuple[Command, redis.ResponseError]]:
    connection: Any = client.connection_pool.get_connection()
    commands = _commands(db)
    connection.send_packed_command(connection.pack_commands(commands))
    for command in commands:
        try:
            # Under RESP3, the answer to a subscription is a push.
            connection.read_response(push_request=command[0].endswith("SUBSCRIBE"))
        except redis.ResponseError as error:
            yield command, error


def _commands(db: int) -> list[Command]:
    queue, names, ranks = (f"{_SCRATCH}:{kind}" for kind in ("list", "set", "zset"))
    # Redis compares a pattern with the user's channels letter by letter, so these are Celery's own.
    patterns = [f"{CELERY_PREFIX}/{db}.{name}" for name in ("celery.pidbox", "celeryev/*")]
    return [
        ("PING",),
        ("EXISTS", queue, names),  # two slots, which cluster mode refuses
        ("LPUSH", queue, "1"),
        ("RPUSH", queue, "2"),
        ("LLEN", queue),
        ("BRPOP", queue, "0.01"),
        ("RPOP", queue),
        ("SADD", names, "1"),
        ("SMEMBERS", names),
        ("SREM", names, "1"),
        ("PEXPIRE", queue, "60000"),
        # Celery's scripts, and what they call.
        ("SCRIPT", "LOAD", _SCRIPT),
        ("SCRIPT", "EXISTS", _SCRIPT_SHA),
        ("EVALSHA", _SCRIPT_SHA, "0"),
        ("TIME",),
        ("ZADD", ranks, "GT", "1", "1"),
        ("ZRANGEBYSCORE", ranks, "0", "1"),
        ("ZREM", ranks, "1"),
        ("DEL", queue, names),
        ("MULTI",),
        ("HSET", BEATS_KEY, _SCRATCH, "0"),
        ("HDEL", BEATS_KEY, _SCRATCH),
        ("EXEC",),
        ("HGETALL", BEATS_KEY),
        ("PUBLISH", _SCRATCH, ""),
        *_subscribing("SUBSCRIBE", "UNSUBSCRIBE", [wakeup_channel(db)]),
        *_subscribing("PSUBSCRIBE", "PUNSUBSCRIBE", patterns),
    ]


def _subscribing(begin: str, end: str, channels: list[str]) -> list[Command]:
    return [(verb, channel) for channel in channels for verb in (begin, end)]


def _describe(command: Command, error: redis.ResponseError) -> Defect:
    said = str(error).rstrip(".")
    if isinstance(error, _CLUSTER_ERRORS) or "cluster mode" in said:
        return Defect("it is in cluster mode", "Use a single Redis, or Sentinel.")
    if isinstance(error, redis.ReadOnlyError):
        return Defect("it is a read-only replica", "Name its master, or its sentinels.")
    if isinstance(error, exceptions.OutOfMemoryError):
        return Defect("it is out of memory", "Free some, or raise maxmemory.", may_pass=True)
    tried = " ".join(command[:2])
    if isinstance(error, exceptions.NoPermissionError) or "NOPERM" in said:
        lack = next(
            (f"a {noun}" for noun in ("channel", "key") if noun in said.partition("access")[2]),
            f"the command {command[0]}",
        )
        advice = f"It refused `{tried}`. docs/postgres-and-redis.md lists the ACL rules we need."
        return Defect(f"its user may not use {lack} that we need", advice)
    is_lasting = command[0] == "SELECT" or "unknown command" in said
    return Defect(f"it refuses {command[0]}", f"`{tried}` gave: {said}.", may_pass=not is_lasting)


def _cause(error: redis.RedisError, place: address.BrokerAddress) -> str:
    """Word an error. What redis-py says of sentinels is a page of reprs."""
    if not isinstance(error, redis.sentinel.MasterNotFoundError):
        return str(error)
    if "AuthenticationError" in str(error):
        return "they refuse the login. Check sentinel_password in the URL."
    return f"none that answers knows a live master named {place.master_name}."
