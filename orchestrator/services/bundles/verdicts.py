"""Deciding what becomes of a loaded version of a bundle, and which of its DAGs are taken.

Nothing here writes, so a preview gets the same verdict as a submission.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.spec import soundness
from orchestrator.core.spec.changes import DagChange, compare
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.core.states import VersionState
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.bundles.records import Dag, LoadResult, StoredSpec, Version


class Verdict(NamedTuple):
    """What becomes of a version, with the DAGs of those of its files that are taken."""

    state: VersionState
    result: LoadResult
    specs: Sequence[DagSpec] = ()
    stored: Mapping[str, StoredSpec] = {}  # the specs that they were compared with


def judge(
    db: sa.Connection,
    version: Version,
    current: Version | None,
    report: LoadReport,
    known: Sequence[Dag],
    taken: Set[str] = frozenset(),
    *,
    keep_going: bool,
) -> Verdict:
    """`known` are the bundle's DAGs until now, and `taken` those that it must not get back."""
    faults = spec_errors(db, version, [spec for spec in report.dags if spec.dag_id not in taken])
    errors = (*report.errors, *faults)
    if not (errors or report.dags or version.reload_of):
        errors = (LoadError(version.code.target, None, "It defines no DAG."),)
    broken = {*report.broken_files, *(fault.file for fault in faults)}
    specs = [spec for spec in report.dags if spec.file not in broken]
    if not (specs or version.reload_of) or (report.errors and not report.broken_files):
        broken = set()  # leaving files out would not help
    narrowed, broken_files = _narrowed((*report.dags, *known)), tuple(sorted(broken))
    if errors and not (broken and (keep_going or _were_left_out(db, version, broken))):
        result = LoadResult((), errors, report.warnings, narrowed, broken_files)
        return Verdict(VersionState.REJECTED, result)
    if _is_superseded(db, version, current):
        return Verdict(VersionState.SUPERSEDED, LoadResult((), (), report.warnings, narrowed))

    loaded = {spec.dag_id for spec in specs}
    present = {dag.dag_id: dag for dag in known if dag.present}
    kept = _kept(db, version, report, broken, present) if broken else {}
    kept = {dag_id: pk for dag_id, pk in kept.items() if dag_id not in loaded}
    stored = dags.current_specs(db, version.bundle_id)
    before = {dag_id: each.spec for dag_id, each in stored.items() if dag_id not in kept}
    after = {spec.dag_id: spec for spec in specs if spec.dag_id not in taken}
    changes = (*compare(before, after), *(DagChange(dag_id, "kept") for dag_id in kept))
    changes = tuple(sorted(changes, key=lambda change: change.dag_id))
    result = LoadResult(changes, errors, report.warnings, narrowed, broken_files, kept)
    is_same = (
        has_same_code(version, current, result, known)
        and taken <= loaded
        and all(change.change in ("same", "kept") for change in changes)
    )
    state = VersionState.UNCHANGED if is_same else VersionState.ACCEPTED
    return Verdict(state, result, specs, stored)


def has_same_code(
    version: Version, current: Version | None, result: LoadResult, known: Sequence[Dag]
) -> bool:
    """Whether taking the version would leave every DAG on the code that it runs now."""
    return (
        current is not None
        and (current.code, current.result.broken_files) == (version.code, result.broken_files)
        and result.kept == {dag.dag_id: dag.dag_version_id for dag in known if dag.kept_in}
    )


def _were_left_out(db: sa.Connection, version: Version, broken: Set[str]) -> bool:
    """Whether this is code that is loaded again, and has done without these files before."""
    origin = version.reload_of or version.rollback_to
    return origin is not None and broken <= set(bundles.version(db, origin).result.broken_files)


def _kept(
    db: sa.Connection,
    version: Version,
    report: LoadReport,
    broken: Set[str],
    present: Mapping[str, Dag],
) -> dict[str, int]:
    """The DAGs of the broken files, each with the `dag_version_id` that it is to stay on."""
    if version.rollback_to:
        then = bundles.version(db, version.rollback_to).result.kept
        lost = _other_owners(db, version, then)
        return {dag_id: pk for dag_id, pk in then.items() if dag_id not in lost}
    named = {dag_id for dag_ids in report.broken_files.values() for dag_id in dag_ids}
    named.update(spec.dag_id for spec in report.dags if spec.file in broken)
    return {
        dag_id: dag.dag_version_id
        for dag_id, dag in present.items()
        if dag.summary.file in broken or dag_id in named
    }


def _narrowed(among: Iterable[DagSpec | Dag]) -> tuple[str, ...]:
    return tuple(sorted({dag.dag_id for dag in among if dag.access_control is not None}))


def _is_superseded(db: sa.Connection, version: Version, current: Version | None) -> bool:
    if version.reload_of is not None:
        return current is None or current.code != version.code
    return bundles.has_later_submission(db, version)


def spec_errors(
    db: sa.Connection, version: Version, specs: Sequence[DagSpec]
) -> tuple[LoadError, ...]:
    """Report each of these DAGs that is unsound, or whose id belongs to another bundle."""
    errors, owned = [], _other_owners(db, version, [spec.dag_id for spec in specs])
    for spec in specs:
        for flaw in soundness.flaws(spec):
            errors.append(LoadError(spec.file, spec.line, f"DAG {spec.dag_id[:60]!r}: {flaw}."))
        if dag := owned.get(spec.dag_id):
            place = f"the bundle {dag.bundle!r} of {dag.team!r} ({dag.summary.file})"
            if dag.access_control is not None and dag.team != version.team:
                place = "another team"
            message = (
                f"The DAG id {spec.dag_id!r} belongs to {place}. Choose another id, or ask an "
                f"admin to run `orchestrator dags transfer {spec.dag_id} "
                f"{version.team}/{version.bundle}`."
            )
            errors.append(LoadError(spec.file, spec.line, message))
    return tuple(errors)


def _other_owners(db: sa.Connection, version: Version, dag_ids: Collection[str]) -> dict[str, Dag]:
    """The DAGs with these ids that another bundle holds on to."""
    found = dags.of_other_bundles(db, version.bundle_id, dag_ids)
    # A team may move a DAG from one of its bundles to another, once the first has let go.
    return {dag_id: dag for dag_id, dag in found.items() if dag.present or dag.team != version.team}
