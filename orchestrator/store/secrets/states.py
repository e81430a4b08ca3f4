"""The state stores of task instances and of assets. Values are encrypted, as they may be secret."""

import json
from datetime import datetime
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, TooLarge
from orchestrator.core.listing import Listed, Page
from orchestrator.core.states import TaskState
from orchestrator.store.db.columns import NOW, current_time, upsert
from orchestrator.store.db.listing import Column, Condition, page_of
from orchestrator.store.db.tables.history import attempts
from orchestrator.store.db.tables.waiting import asset_states, task_states
from orchestrator.store.secrets.cipher import Cipher

_T, _A = task_states.c, asset_states.c
# Judged as it is read, so that the success of a task without any state costs no statement.
_OUTLIVED = sa.exists().where(
    attempts.c.instance_id == _T.instance_id,
    attempts.c.number >= _T.until_success_of,
    attempts.c.outcome == TaskState.SUCCESS,
)
_IS_KEPT = (_T.expires_at.is_(None) | (_T.expires_at > NOW)) & ~_OUTLIVED
_HAS_VALUE = _A.sealed.is_not(None)
_LONGEST_KEY = 512
_MOST_EXPIRED = 5_000  # in one step of the coordinator


class State(NamedTuple):
    """One value as JSON, and the secrets in it."""

    value: str
    secrets: list[str]


class AssetState(NamedTuple):
    """One value of an asset's store."""

    key: str
    state: State
    written_at: datetime


class TaskValue(NamedTuple):
    """One value of a task instance's store."""

    key: str
    state: State
    written_at: datetime
    expires_at: datetime | None


def check(key: str | None, value: str | None) -> None:
    """Refuse a key or a value that is past the limits."""
    if key is not None and not 0 < len(key) <= _LONGEST_KEY:
        raise BadInput(f"A key of a state store must have 1 to {_LONGEST_KEY} characters.")
    if value and len(value) > limits.STATE_BYTES:
        raise TooLarge(
            f"A value of a state store takes at most {limits.STATE_BYTES // limits.MB} MB."
        )


def replacing(old: State | None, value: str) -> State:
    """A value that a person gives. The secrets of the old one that it holds are still such."""
    known = old.secrets if old else ()
    return State(value, [secret for secret in known if json.dumps(secret)[1:-1] in value])


def _seal(cipher: Cipher, state: State) -> str:
    return cipher.seal(msgspec.json.encode(state).decode())


def _open(cipher: Cipher, sealed: str | None, key: str) -> State | None:
    if sealed is None:
        return None
    return msgspec.json.decode(cipher.open(sealed, f"The state {key!r}"), type=State)


def of_task(db: sa.Connection, cipher: Cipher, instance_id: int, key: str) -> State | None:
    query = sa.select(_T.sealed).where(_T.instance_id == instance_id, _T.key == key, _IS_KEPT)
    return _open(cipher, db.scalar(query), key)


def list_of_task(
    db: sa.Connection, cipher: Cipher, instance_id: int, key: str | None, page: Page
) -> Listed[TaskValue]:
    """List by key what `of_task` would read: all, or that of one key."""
    query = sa.select(_T.key, _T.sealed, sa.func.coalesce(_T.written_at, NOW), _T.expires_at)
    query = query.where(_T.instance_id == instance_id, _IS_KEPT).order_by(_T.key)
    rows, total = page_of(db, query if key is None else query.where(_T.key == key), page)
    opened = ((row, _open(cipher, row.sealed, row.key)) for row in rows)
    return Listed([TaskValue(row.key, state, *row[2:]) for row, state in opened if state], total)


def put_for_task(
    db: sa.Connection,
    cipher: Cipher,
    instance_id: int,
    key: str,
    state: State,
    expires_at: datetime | None,
    until_success_of: int | None,
) -> None:
    values = {
        "sealed": _seal(cipher, state),
        "expires_at": expires_at,
        "until_success_of": until_success_of,
        "written_at": current_time(db),
    }
    db.execute(upsert(db, task_states, *values), {"instance_id": instance_id, "key": key, **values})


def delete_of_task(db: sa.Connection, instance_id: int, key: str | None) -> None:
    """Delete one value, or with None all."""
    delete = sa.delete(task_states).where(_T.instance_id == instance_id)
    db.execute(delete if key is None else delete.where(_T.key == key))


def delete_expired(db: sa.Connection, now: datetime) -> None:
    expired = sa.select(_T.instance_id, _T.key).where(_T.expires_at <= now).limit(_MOST_EXPIRED)
    unused = expired.with_for_update(skip_locked=True)
    db.execute(sa.delete(task_states).where(sa.tuple_(_T.instance_id, _T.key).in_(unused)))


def of_asset(db: sa.Connection, cipher: Cipher, uri: str, key: str, team: str) -> State | None:
    """Read a team's own value, or else the newest of another team's that holds no secret."""
    readable, best_first = _choice_for(uri, team)
    query = sa.select(_A.sealed).where(readable, _A.key == key).order_by(*best_first)
    return _open(cipher, db.scalar(query.limit(1)), key)


def _choice_for(uri: str, team: str) -> tuple[Condition, list[Column]]:
    is_own = _A.team == team
    is_readable = is_own | (_HAS_VALUE & ~_A.has_secrets)
    return (_A.uri == uri) & is_readable, [(is_own & _HAS_VALUE).desc(), _A.written_at.desc()]


def list_of_asset(
    db: sa.Connection, cipher: Cipher, uri: str, team: str, key: str | None, page: Page
) -> Listed[AssetState]:
    """List by key what `of_asset` would read: all, or that of one key."""
    readable, best_first = _choice_for(uri, team)
    rank = sa.func.row_number().over(partition_by=_A.key, order_by=best_first).label("rank")
    every = sa.select(_A.key, _A.sealed, _A.written_at, rank).where(readable)
    ranked = (every if key is None else every.where(_A.key == key)).subquery()
    query = sa.select(ranked).where(ranked.c.rank == 1, ranked.c.sealed.is_not(None))
    rows, total = page_of(db, query.order_by(ranked.c.key), page)
    opened = ((row, _open(cipher, row.sealed, row.key)) for row in rows)
    return Listed([AssetState(row.key, s, row.written_at) for row, s in opened if s], total)


def put_for_asset(
    db: sa.Connection, cipher: Cipher, uri: str, key: str, team: str, state: State
) -> None:
    _put_for_asset(db, uri, key, team, sealed=_seal(cipher, state), has_secrets=bool(state.secrets))


def delete_of_asset(db: sa.Connection, uri: str, key: str | None, team: str) -> None:
    """Delete one of a team's values, or with None all. No older one of another takes its place."""
    chosen = (_A.uri == uri, sa.true() if key is None else _A.key == key)
    db.execute(sa.delete(asset_states).where(*chosen, _A.team == team))
    for shared in db.scalars(sa.select(_A.key).where(*chosen, _HAS_VALUE).distinct()).all():
        _put_for_asset(db, uri, shared, team, sealed=None, has_secrets=False)


def _put_for_asset(db: sa.Connection, uri: str, key: str, team: str, **values: object) -> None:
    values["written_at"] = current_time(db)
    db.execute(upsert(db, asset_states, *values), {"uri": uri, "key": key, "team": team, **values})
