"""Choosing the Python environments in which to look for the hook of a type of connection."""

import re

import sqlalchemy as sa

from orchestrator.core import providers
from orchestrator.core.errors import NotFound, Unreachable, did_you_mean
from orchestrator.core.permissions import NO_TEAM
from orchestrator.protocol.cluster.background_jobs import Environment
from orchestrator.store.bundles import environments
from orchestrator.store.cluster import placements, workers

_MOST_TRIED = 6


def choose(
    db: sa.Connection, conn_type: str, team: str | None, bundle: str | None, queue: str | None
) -> tuple[Environment, ...]:
    """List those that a running worker can try, the likeliest first, or raise Unreachable.

    A team's connection meets only that team's packages and workers. The cluster's may meet any.
    """
    with_workers = placements.teams_with_workers(db)
    able = {
        owner
        for owner in (None, *with_workers)
        if any(queue in (None, *each.queues) for each in workers.list_not_draining(db, owner))
    }

    def has_worker(environment: Environment) -> bool:
        return (environment.team if environment.team in with_workers else None) in able

    locks = environments.with_locks(db, team)
    if bundle is not None:
        found = list(filter(has_worker, _named(bundle, [each for each, _ in locks])))
    else:
        bare = map(Environment, [team] if team else [NO_TEAM, *sorted(with_workers)])
        served = [(each, lock) for each, lock in locks if has_worker(each)]
        found = _likeliest(conn_type, served, list(filter(has_worker, bare))[:1])
    if not found:
        whose = f" of the team {team!r}" if team in with_workers else ""
        which = f" that serves the queue {queue!r}" if queue else ""
        raise Unreachable(f"A connection is tested on a worker, and none{whose}{which} is running.")
    return tuple(found[:_MOST_TRIED])


def _named(bundle: str, among: list[Environment]) -> list[Environment]:
    if found := [each for each in among if each.bundle in (bundle, f"{each.team}/{bundle}")]:
        return found
    hint = did_you_mean(bundle, (each.bundle or "" for each in among))
    raise NotFound(f"No bundle {bundle!r} has requirements and may use this connection.{hint}")


def _likeliest(
    conn_type: str, locks: list[tuple[Environment, str]], bare: list[Environment]
) -> list[Environment]:
    """A type mostly tells its provider. If not, only the packages themselves know who has it."""
    distinct = {lock: each for each, lock in reversed(locks)}
    newest_first = list(distinct)[::-1]
    if (provider := providers.named(conn_type)) is None:
        rest = sorted(newest_first, key=lambda lock: "airflow" not in lock)
        return bare + [distinct[lock] for lock in rest]
    pin = re.compile(rf"^{re.escape(providers.PREFIX + provider)}(?![\w-])", re.MULTILINE)
    return [distinct[lock] for lock in newest_first if pin.search(lock)] + bare
