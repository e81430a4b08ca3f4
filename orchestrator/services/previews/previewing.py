"""Asking for a preview of a submission, and reading it."""

from collections.abc import Sequence

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.errors import Conflict, NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.previews import dependents, settings
from orchestrator.core.previews.dependents import Altered, Owner
from orchestrator.core.previews.report import Dependent, Preview
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import VersionState
from orchestrator.protocol.cluster.previews import PreviewLoaded
from orchestrator.services.access.audit_trail import audited
from orchestrator.services.bundles import submitting, verdicts
from orchestrator.services.bundles.submitting import Options
from orchestrator.services.context import Cluster
from orchestrator.services.previews.dag_previews import Comparison
from orchestrator.store.bundles import bundles, dag_ties, dags, previews
from orchestrator.store.bundles.previews import Proposal, StoredPreview
from orchestrator.store.bundles.records import LoadResult, Version
from orchestrator.store.cluster import placements, workers
from orchestrator.store.db.columns import current_time

_NO_ROW = 0
_AFTER_ALL_OTHERS = 2**31 - 1  # as the number of a version
_ONLY_EARLIER_WORKERS = (
    "The workers that would load it are of an earlier release, which has no previews. "
    "Upgrade at least one."
)


def start(
    cluster: Cluster,
    caller: Principal,
    name: str,
    archive: bytes,
    team: str | None,
    options: Options,
) -> Preview:
    """Have a worker load a zip file as `submitting.submit` would. It takes the same right."""
    owner = submitting.check_submitter(caller, team, name)
    code = submitting.code_of(archive, options)
    with audited(cluster.database, caller, "preview", f"{owner}/{name}", code.digest[:12]) as db:
        if previews.count_loading(db, owner) >= limits.PREVIEWS_PER_TEAM:
            raise Conflict(
                f"The team {owner!r} has {limits.PREVIEWS_PER_TEAM} previews that have yet to "
                "load, which is the limit. Try again when some have."
            )
        proposal = Proposal(name, code, options.upgrade, options.paused, options.keep_going)
        preview_id = previews.add(db, owner, proposal, archive)
        if _are_too_old(workers.list_not_draining(db, placements.worker_team(db, owner))):
            # Or it would wait for an hour, and count against the team's limit.
            previews.give_up(db, preview_id, owner, _ONLY_EARLIER_WORKERS)
    cluster.announce_jobs()
    return Preview(id=preview_id, team=owner, bundle=name, state="loading")


def get(cluster: Cluster, caller: Principal, preview_id: int) -> Preview:
    """Return how far a preview has come, and then what submitting its code would do now."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        stored = previews.lookup(db, preview_id)
        if stored is None or not caller.may(Right.MANAGE, stored.team):
            raise NotFound(f"There is no preview {preview_id}. One is kept for an hour.")
        team = placements.worker_team(db, stored.team)
        roster = workers.list_not_draining(db, team)
        preview = Preview(
            id=stored.id,
            team=stored.team,
            bundle=stored.proposal.bundle,
            state="loading",
            workers=sum(each.loads_previews for each in roster),
            worker_team=team,
        )
        if stored.loaded is None and _are_too_old(roster):
            return replace(preview, state="failed", problem=_ONLY_EARLIER_WORKERS)
        if stored.loaded is None:
            return preview
        if stored.loaded.fault:
            return replace(preview, state="failed", problem=stored.loaded.fault)
        return _completed(db, caller, preview, stored, stored.loaded)


def _are_too_old(roster: Sequence[workers.Worker]) -> bool:
    return bool(roster) and not any(each.loads_previews for each in roster)


def _completed(
    db: sa.Connection,
    caller: Principal,
    preview: Preview,
    stored: StoredPreview,
    loaded: PreviewLoaded,
) -> Preview:
    bundle = bundles.lookup(db, stored.team, stored.proposal.bundle)
    version = _as_version(stored, bundle.id if bundle else _NO_ROW, loaded.lock)
    current = bundles.current_version(db, version.bundle_id)
    known = dags.list_all(db, version.bundle_id)
    in_use = {dag.dag_id: dags.spec(db, dag.dag_version_id) for dag in known if dag.present}
    built = {spec.dag_id for spec in loaded.report.dags}
    unknown = {d: s for d, s in in_use.items() if s.file in loaded.unknown_files and d not in built}
    report = replace(loaded.report, dags=(*loaded.report.dags, *unknown.values()))
    state, result, specs, _ = verdicts.judge(
        db, version, current, report, known, keep_going=stored.proposal.keep_going
    )
    earlier = set(map(_gist, current.result.warnings)) if current else set()
    preview = replace(
        preview,
        current_version=current and current.number,
        state="rejected",
        lock=tuple((loaded.lock or "").splitlines()[1:]),
        errors=result.errors,
        broken_files=result.broken_files,
        warnings=result.warnings,
        new_warnings=tuple(each for each in result.warnings if _gist(each) not in earlier),
    )
    if state is VersionState.REJECTED:
        return preview

    after = {spec.dag_id: spec for spec in specs} | {d: in_use[d] for d in result.kept}
    comparison = Comparison(db, loaded, stored.proposal.paused, current_time(db))
    changes = tuple(
        comparison.untouched(after[dag_id], "kept" if dag_id in result.kept else "unknown")
        if dag_id in result.kept or dag_id in unknown
        else comparison.of(dag_id, in_use.get(dag_id), after.get(dag_id))
        for dag_id in sorted(in_use.keys() | after.keys())
    )
    altered = {
        each.dag_id: Altered(in_use.get(each.dag_id), after.get(each.dag_id), each.schedule_changed)
        for each in changes
        if each.change in ("added", "changed", "removed")
    }
    is_same = not altered and verdicts.has_same_code(version, current, result, known)
    return replace(
        preview,
        state="unchanged" if is_same else "accepted",
        changes=changes,
        dependents=_dependents(db, caller, Owner(stored.team, preview.bundle), altered, after),
        files=loaded.files,
        packages=settings.of_locks(current and current.code.lock, loaded.lock),
    )


def _gist(warning: LoadWarning) -> LoadWarning:
    return replace(warning, line=None)


def _as_version(stored: StoredPreview, bundle_id: int, lock: str | None) -> Version:
    """The version that a submission would add. It is never stored."""
    proposal = stored.proposal
    return Version(
        id=_NO_ROW,
        bundle_id=bundle_id,
        bundle=proposal.bundle,
        team=stored.team,
        number=_AFTER_ALL_OTHERS,
        code=proposal.code._replace(lock=lock),
        upgrade=proposal.upgrade,
        reload_of=None,
        rollback_to=None,
        state=VersionState.LOADING,
        result=LoadResult(),
        libraries={},
        variables_read={},
        outside_files=None,
        submitted_by="",
        submitted_at=stored.asked_at,
    )


def _dependents(
    db: sa.Connection,
    caller: Principal,
    own: Owner,
    altered: dict[str, Altered],
    after: dict[str, DagSpec],
) -> tuple[Dependent, ...]:
    """A DAG that is hidden from the caller is neither named nor counted."""
    if not altered:
        return ()
    owners = {
        dag.dag_id: Owner(dag.team, dag.bundle)
        for dag in dags.list_all(db)
        if dag.present and (dag.team, dag.bundle) != own and caller.may_on(Right.READ, dag)
    }
    others = [spec for spec in dag_ties.specs(db, any_tie=True).values() if spec.dag_id in owners]
    owners |= dict.fromkeys(after, own)
    return tuple(dependents.find(altered, [*others, *after.values()], owners, own))
