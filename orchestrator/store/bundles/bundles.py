"""Bundles of DAG files, and every version of each."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.errors import Conflict, NotFound, did_you_mean
from orchestrator.core.spec.dag import Dialect, Reads
from orchestrator.core.states import VersionState
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.store.bundles.records import Bundle, LoadResult, Version
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.code import bundles, dag_versions, versions

_ALL_BUNDLES = 0x62756E64
_V = versions.c
_VERSION = sa.select(versions, bundles.c.name, bundles.c.owner).join(bundles)


_BUNDLE = [bundles.c[name] for name in Bundle._fields]


def _to_version(row: Any) -> Version:
    return Version(
        row.id,
        row.bundle_id,
        row.name,
        row.owner,
        row.number,
        BundleCode(
            row.digest, row.root, row.target, row.dialect and Dialect(row.dialect), row.lock
        ),
        row.upgrade,
        row.reload_of,
        row.rollback_to,
        row.state,
        struct_json.decode(row.result, LoadResult),
        json.loads(row.libraries),
        json.loads(row.variables_read),
        msgspec.json.decode(row.outside_files or "null", type=dict[str, Reads] | None),
        row.submitted_by,
        row.submitted_at,
    )


def has_archive(db: sa.Connection, bundle_id: int, digest: str) -> bool:
    """Whether any version of the bundle has this zip file."""
    return bool(
        db.scalar(sa.select(sa.exists().where(_V.bundle_id == bundle_id, _V.digest == digest)))
    )


def lookup(db: sa.Connection, owner: str, name: str) -> Bundle | None:
    query = sa.select(*_BUNDLE).where(bundles.c.owner == owner, bundles.c.name == name)
    row = db.execute(query).first()
    return Bundle(*row) if row else None


def ensure(db: sa.Connection, owner: str, name: str) -> int:
    """Return the id of a bundle, which is created if it does not exist."""
    db.execute(upsert(db, bundles), {"owner": owner, "name": name})
    query = sa.select(bundles.c.id).where(bundles.c.owner == owner, bundles.c.name == name)
    bundle_id: int = db.execute(query).scalar_one()
    return bundle_id


def lock_all(db: sa.Connection) -> None:
    """Take one lock for all bundles, until the transaction ends.

    It guards what has no row to lock yet: a DAG id that two bundles bring.
    """
    if db.dialect.name == "postgresql":
        db.execute(sa.select(sa.func.pg_advisory_xact_lock(_ALL_BUNDLES)))


def lock(db: sa.Connection, bundle_id: int) -> Bundle:
    """Read a bundle, and keep others from changing it until the transaction ends."""
    if (bundle := lock_if_there(db, bundle_id)) is None:
        raise NotFound("That bundle has been deleted.")
    return bundle


def lock_if_there(db: sa.Connection, bundle_id: int) -> Bundle | None:
    query = sa.select(*_BUNDLE).where(bundles.c.id == bundle_id).with_for_update(key_share=True)
    row = db.execute(query).first()
    return Bundle(*row) if row else None


def lock_if_free(db: sa.Connection, bundle_id: int) -> bool:
    """As `lock`, but False if that would have to wait."""
    query = sa.select(bundles.c.id).where(bundles.c.id == bundle_id)
    return db.scalar(query.with_for_update(key_share=True, skip_locked=True)) is not None


def list_all(db: sa.Connection) -> list[Bundle]:
    query = sa.select(*_BUNDLE).order_by(bundles.c.owner, bundles.c.name)
    return [Bundle(*row) for row in db.execute(query)]


def list_in_use(db: sa.Connection) -> list[tuple[Bundle, int]]:
    """List the bundles that have a current version, each with its number."""
    query = sa.select(_V.number, *_BUNDLE).join_from(
        bundles, versions, bundles.c.version_id == _V.id
    )
    rows = db.execute(query.order_by(bundles.c.owner, bundles.c.name))
    return [(Bundle(*bundle), number) for number, *bundle in rows]


def get(db: sa.Connection, owner: str, name: str) -> Bundle:
    known = {f"{bundle.owner}/{bundle.name}": bundle for bundle in list_all(db)}
    if (path := f"{owner}/{name}") not in known:
        raise NotFound(f"There is no bundle {path!r}.{did_you_mean(path, known)}")
    return known[path]


def set_pauses_new_dags(db: sa.Connection, bundle_id: int, pauses: bool) -> None:
    db.execute(sa.update(bundles).where(bundles.c.id == bundle_id).values(pauses_new_dags=pauses))


def transfer(db: sa.Connection, bundle: Bundle, owner: str) -> None:
    """Give a bundle to another team, unless that team uses its name already."""
    for other in list_all(db):
        if (other.owner, other.name) == (owner, bundle.name) and other.id != bundle.id:
            if other.version_id is not None:
                raise Conflict(f"{owner!r} already has a bundle named {bundle.name!r}.")
            # Only refused submissions, such as the one that showed the need for this transfer.
            db.execute(sa.delete(bundles).where(bundles.c.id == other.id))
    db.execute(sa.update(bundles).where(bundles.c.id == bundle.id).values(owner=owner))


def add_version(
    db: sa.Connection,
    bundle_id: int,
    code: BundleCode,
    actor: str,
    reload_of: int | None = None,
    *,
    rollback_to: int | None = None,
    upgrade: bool = False,
) -> int:
    """Add the bundle's next version, in the state `loading`, and return its id."""
    lock(db, bundle_id)
    last = db.scalar(sa.select(sa.func.max(_V.number)).where(_V.bundle_id == bundle_id)) or 0
    row = code._asdict() | {
        "bundle_id": bundle_id,
        "number": last + 1,
        "reload_of": reload_of,
        "rollback_to": rollback_to,
        "upgrade": upgrade,
        "state": VersionState.LOADING,
        "submitted_by": actor,
    }
    version_id: int = db.execute(sa.insert(versions).returning(_V.id), row).scalar_one()
    return version_id


def set_load_result(
    db: sa.Connection,
    version_id: int,
    state: VersionState,
    result: LoadResult,
    libraries: Mapping[str, Sequence[str]],
) -> None:
    text = struct_json.encode(result).decode()
    _update_version(db, version_id, state=state, result=text, libraries=json.dumps(libraries))


def set_variables_read(db: sa.Connection, version_id: int, read: Mapping[str, str | None]) -> None:
    _update_version(db, version_id, variables_read=json.dumps(read))


def _update_version(db: sa.Connection, version_id: int, **values: str) -> None:
    db.execute(sa.update(versions).where(_V.id == version_id).values(values))


def set_current_version(db: sa.Connection, bundle_id: int, version_id: int) -> None:
    db.execute(sa.update(bundles).where(bundles.c.id == bundle_id).values(version_id=version_id))


def set_reload_error(db: sa.Connection, bundle_id: int, error: str | None) -> None:
    db.execute(sa.update(bundles).where(bundles.c.id == bundle_id).values(reload_error=error))


def set_lock(db: sa.Connection, version_id: int, text: str) -> str:
    """Store a version's resolved requirements, unless it has some. Returns those that it has."""
    first = sa.func.coalesce(_V.lock, text)
    update = sa.update(versions).where(_V.id == version_id).values(lock=first)
    stored: str = db.execute(update.returning(_V.lock)).scalar_one()
    return stored


def variable_readers(db: sa.Connection) -> list[tuple[int, str, set[str]]]:
    """Each bundle whose current version read any Variable as it loaded, its team, and the keys."""
    query = sa.select(_V.bundle_id, bundles.c.owner, _V.variables_read).join(bundles)
    query = query.where(bundles.c.version_id == _V.id, _V.variables_read != "{}")
    rows = db.execute(query.order_by(_V.bundle_id))
    return [(bundle_id, team, set(json.loads(read))) for bundle_id, team, read in rows]


def delete_version(db: sa.Connection, version_id: int) -> None:
    db.execute(sa.delete(versions).where(_V.id == version_id))


def newest_reload(db: sa.Connection, of: Version) -> int | None:
    """The id of the bundle's newest version, if that is a reload of this one."""
    of_bundle = sa.select(_V.id, _V.reload_of).where(_V.bundle_id == of.bundle_id)
    newest = db.execute(of_bundle.order_by(_V.number.desc()).limit(1)).one()
    return newest.id if newest.reload_of == of.id else None


def has_later_submission(db: sa.Connection, than: Version) -> bool:
    """Whether code that was submitted after this version has loaded already."""
    later = sa.exists().where(
        _V.bundle_id == than.bundle_id,
        _V.number > than.number,
        _V.reload_of.is_(None),
        _V.state.in_((VersionState.ACCEPTED, VersionState.UNCHANGED)),
    )
    return bool(db.scalar(sa.select(later)))


def version(db: sa.Connection, version_id: int) -> Version:
    row = db.execute(_VERSION.where(_V.id == version_id)).first()
    if row is None:
        raise NotFound(f"There is no submission {version_id}.")
    return _to_version(row)


def current_version(db: sa.Connection, bundle_id: int) -> Version | None:
    row = db.execute(
        _VERSION.where(bundles.c.id == bundle_id, bundles.c.version_id == _V.id)
    ).first()
    return _to_version(row) if row else None


def version_of_dag(db: sa.Connection, dag_version_id: int) -> Version:
    query = _VERSION.join(dag_versions).where(dag_versions.c.id == dag_version_id)
    return _to_version(db.execute(query).one())


def history(db: sa.Connection, bundle_id: int, but_not: Collection[int] = ()) -> list[Version]:
    """List every version of a bundle, newest first."""
    query = _VERSION.where(_V.bundle_id == bundle_id).order_by(_V.number.desc())
    return [_to_version(row) for row in db.execute(query) if row.id not in but_not]


def failing_versions(db: sa.Connection) -> list[Version]:
    """List each bundle's last submission if that was refused, or else one that is partly in use."""
    decided = _V.state != VersionState.LOADING
    last = sa.select(sa.func.max(_V.id)).where(decided).group_by(_V.bundle_id)
    refused = _VERSION.where(_V.id.in_(last.correlate(None)), _V.state == VersionState.REJECTED)
    # Only to spare reading the others: a result leaves out this field unless it holds something.
    partial = _VERSION.where(bundles.c.version_id == _V.id, _V.result.contains('"broken_files":'))
    found = (_to_version(row) for query in (partial, refused) for row in db.execute(query))
    return list({each.bundle_id: each for each in found if each.result.errors}.values())
