"""Which versions of bundles are still needed, and deleting those that are not."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.states import VersionState
from orchestrator.store.bundles import bundles as stored_bundles
from orchestrator.store.bundles.records import LoadResult
from orchestrator.store.db.columns import IDS_AT_ONCE, in_batches
from orchestrator.store.db.tables.code import bundles, dag_versions, dags, specs, versions
from orchestrator.store.db.tables.coordination import commands, jobs
from orchestrator.store.db.tables.deadlines import deadlines
from orchestrator.store.db.tables.history import attempts, instances, runs
from orchestrator.store.db.tables.waiting import watchers

_V, _D = versions.c, dag_versions.c
_IS_LOADING = _V.state == VersionState.LOADING
_IS_CURRENT = _V.id.in_(sa.select(bundles.c.version_id).where(bundles.c.version_id.is_not(None)))
_REFERRED_TO = sa.union(
    sa.select(dags.c.dag_version_id),
    sa.select(runs.c.dag_version_id),
    sa.select(attempts.c.dag_version_id),
    sa.select(instances.c.claimed_version).where(instances.c.claim.is_not(None)),
    sa.select(deadlines.c.dag_version_id),
    sa.select(watchers.c.dag_version_id).where(watchers.c.claim.is_not(None)),
)
# In the JSON of a job or a command, whatever its kind.
_DAG_VERSION = re.compile(r'"dag_version(?:_id)?":(\d{1,18})')
_KEPT_IN = re.compile(r'"kept_in":(\d{1,18})')


class OldVersion(NamedTuple):
    """A version that can be deleted."""

    id: int
    bundle_id: int


def wanted_digests(db: sa.Connection, among: Collection[str]) -> set[str]:
    """Those of these archives that more work may come for without anyone clearing a run."""
    of_version = _D.version_id == _V.id
    has_dag = sa.exists().where(of_version, dags.c.dag_version_id == _D.id, dags.c.present)
    has_run = sa.exists().where(
        of_version, runs.c.dag_version_id == _D.id, runs.c.ended_at.is_(None)
    )
    is_wanted = _IS_LOADING | _IS_CURRENT | has_dag | has_run
    return set(db.scalars(sa.select(_V.digest).where(_V.digest.in_(among), is_wanted)))


def unneeded(db: sa.Connection, before: datetime) -> list[OldVersion]:
    """List the versions that were replaced or refused before a moment, and that nothing needs."""
    outdated = _outdated(db, before)
    # In the order in which a reference is handed on, so that none slips through between two reads.
    pks = _named(_DAG_VERSION, db.scalars(sa.select(commands.c.body)))
    pks.update(filter(None, db.scalars(_REFERRED_TO)))
    bodies = db.scalars(sa.select(jobs.c.body)).all()
    needed = _versions_of(db, pks | _named(_DAG_VERSION, bodies)) | _named(_KEPT_IN, bodies)
    going = outdated.keys() - needed - _needed_by_loads(db)
    # A rollback to a version that stays puts the DAGs that it kept on the code that they had.
    keeping = sa.select(_V.id, _V.result).where(_V.result.contains('"kept":'))
    kept = {pk: struct_json.decode(text, LoadResult).kept for pk, text in db.execute(keeping)}
    while more := going & _versions_of(
        db, {pk for staying in kept.keys() - going for pk in kept[staying].values()}
    ):
        going -= more
    return [OldVersion(pk, outdated[pk]) for pk in sorted(going, reverse=True)]


def _outdated(db: sa.Connection, before: datetime) -> dict[int, int]:
    """By id, with its bundle's. A bundle's newest stays, or its number would be given again."""
    by_bundle = defaultdict(list)
    columns = (_V.id, _V.bundle_id, _V.state, _V.submitted_at, _IS_CURRENT.label("is_current"))
    for row in db.execute(sa.select(*columns).order_by(_V.number.desc())):
        by_bundle[row.bundle_id].append(row)
    found = {}
    for bundle_id, newest_first in by_bundle.items():
        was_replaced = False
        for row in newest_first:
            is_accepted, is_old = row.state is VersionState.ACCEPTED, row.submitted_at < before
            is_over = was_replaced if is_accepted else is_old
            if is_over and not row.is_current and row is not newest_first[0]:
                found[row.id] = bundle_id
            was_replaced |= is_accepted and is_old
    return found


def _needed_by_loads(db: sa.Connection) -> set[int]:
    """Those that are loading, their origins, and the later ones, which may supersede them."""
    loading = versions.alias("loading").c
    is_needed = sa.exists().where(
        loading.state == VersionState.LOADING,
        loading.bundle_id == _V.bundle_id,
        (loading.number <= _V.number) | _V.id.in_([loading.reload_of, loading.rollback_to]),
    )
    return set(db.scalars(sa.select(_V.id).where(is_needed)))


def _named(pattern: re.Pattern[str], bodies: Iterable[str]) -> set[int]:
    return {int(number) for body in bodies for number in pattern.findall(body)}


def _versions_of(db: sa.Connection, dag_version_ids: set[int]) -> set[int]:
    query = sa.select(_D.version_id).distinct()
    batches = in_batches(sorted(dag_version_ids), IDS_AT_ONCE)
    return {pk for batch in batches for pk in db.scalars(query.where(_D.id.in_(batch)))}


def delete(db: sa.Connection, old: OldVersion) -> bool:
    """Delete a version with the specs that only it has. False if it has come into use again."""
    # Under this lock no rollback begins, and under the next no run is pinned.
    if (bundle := stored_bundles.lock_if_there(db, old.bundle_id)) is None:
        return False
    own = sa.select(_D.spec_id).where(_D.version_id == old.id)
    spec_ids = db.scalars(own.with_for_update()).all()
    if bundle.version_id == old.id or _is_pinned(db, old.id) or _may_come_back(db, old):
        return False
    _hand_on_origin(db, old)
    stored_bundles.delete_version(db, old.id)
    is_unused = ~sa.exists().where(_D.spec_id == specs.c.id)
    for some in in_batches(spec_ids, IDS_AT_ONCE):
        db.execute(sa.delete(specs).where(specs.c.id.in_(some), is_unused))
    return True


def _hand_on_origin(db: sa.Connection, old: OldVersion) -> None:
    """Have those that took their code from it name where it had that from, for later rollbacks."""
    own = db.execute(sa.select(_V.rollback_to, _V.reload_of).where(_V.id == old.id)).first()
    if own is None or (origin := own.rollback_to or own.reload_of) is None:
        return
    change = sa.update(versions).where(_V.bundle_id == old.bundle_id, ~_IS_LOADING)
    db.execute(change.where(_V.rollback_to == old.id).values(rollback_to=origin))
    reloads = change.where(_V.reload_of == old.id, _V.rollback_to.is_(None))
    db.execute(reloads.values({"rollback_to" if own.rollback_to else "reload_of": origin}))


def _is_pinned(db: sa.Connection, version_id: int) -> bool:
    own = sa.select(_D.id).where(_D.version_id == version_id)
    has_any = (sa.exists().where(table.c.dag_version_id.in_(own)) for table in (dags, runs))
    return bool(db.scalar(sa.select(sa.or_(*has_any))))


def _may_come_back(db: sa.Connection, old: OldVersion) -> bool:
    """Whether a rollback that is loading needs it, for its code or for the DAGs that it kept."""
    of_bundle = sa.select(_V.rollback_to).where(_V.bundle_id == old.bundle_id, _IS_LOADING)
    targets = [stored_bundles.version(db, pk) for pk in db.scalars(of_bundle).all() if pk]
    kept = {pk for target in targets for pk in target.result.kept.values()}
    return old.id in {target.id for target in targets} | _versions_of(db, kept)
