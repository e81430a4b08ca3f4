"""Finding the DAGs that wait for, trigger or are started by those that would change."""

from collections.abc import Iterator, Mapping, Sequence, Set
from typing import NamedTuple

from orchestrator.core.previews.report import Dependent, Effect, Tie
from orchestrator.core.scheduling.asset_conditions import keys_in
from orchestrator.core.spec.dag import DagSpec, TaskSpec


class Altered(NamedTuple):
    """A DAG that would be added, changed or removed."""

    before: DagSpec | None
    after: DagSpec | None
    schedule_changed: bool = False


class Owner(NamedTuple):
    """Where a DAG belongs."""

    team: str
    bundle: str


class _Impact(NamedTuple):
    dag_id: str
    task_id: str | None
    tie: Tie
    on: str
    effect: Effect
    target: str | None = None
    breaks: bool = False


def find(
    altered: Mapping[str, Altered],
    specs: Sequence[DagSpec],
    owners: Mapping[str, Owner],
    own: Owner,
) -> list[Dependent]:
    """List them, those that would break first. Of the bundle's `own` DAGs, only these are listed.

    `specs` are the DAGs that may have ties, as they would be, and `owners` all that may be named.
    """
    produced = {key for spec in specs for key in _produced(spec)}
    outputs = {
        dag_id: (_produced(each.before), _produced(each.after)) for dag_id, each in altered.items()
    }
    impacts = [
        *(each for spec in specs for task in spec.tasks for each in _of_task(spec, task, altered)),
        *(each for spec in specs for each in _of_consumer(spec, altered, outputs, produced)),
        *(each for dag_id, change in altered.items() for each in _of_triggered(dag_id, change)),
    ]
    found = [
        Dependent(**each._asdict(), **owner._asdict())
        for each in impacts
        if (owner := owners.get(each.dag_id)) and (each.breaks or owner != own)
    ]
    return sorted(found, key=lambda each: (not each.breaks, each.team, each.dag_id))


def _of_task(spec: DagSpec, task: TaskSpec, altered: Mapping[str, Altered]) -> Iterator[_Impact]:
    marker = task.marker
    ties: list[tuple[Tie, str | None, Sequence[str] | None]] = [
        ("sensor", task.waits_for_dag, task.waits_for_tasks),
        ("marker", marker.dag_id if marker else None, [marker.task_id] if marker else None),
        ("trigger", task.triggers_dag, ()),
    ]
    for tie, on, targets in ties:
        if on is None or (change := altered.get(on)) is None:
            continue
        tied = (spec.dag_id, task.task_id, tie, on)
        if change.after is None:
            yield _Impact(*tied, "removed", breaks=True)
            continue
        gone = _nodes(change.before) - _nodes(change.after)
        if lost := sorted(gone.intersection(targets or ())):
            yield from (_Impact(*tied, "task_removed", target, breaks=True) for target in lost)
        elif change.schedule_changed and tie != "trigger":
            yield _Impact(*tied, "schedule")
        elif gone and targets is None:
            yield _Impact(*tied, "tasks_removed")
        else:
            yield _Impact(*tied, "changed" if change.before else "added")


def _of_consumer(
    spec: DagSpec,
    altered: Mapping[str, Altered],
    outputs: Mapping[str, tuple[Set[str], Set[str]]],
    produced: Set[str],
) -> Iterator[_Impact]:
    for key in sorted(_awaited(spec)):
        asset = key.partition(":")[2]
        for on, (before, after) in outputs.items():
            if key in before and key in after:
                effect: Effect = "schedule" if altered[on].schedule_changed else "changed"
                yield _Impact(spec.dag_id, None, "asset", on, effect, asset)
            elif key in before:
                yield _Impact(spec.dag_id, None, "asset", on, "dropped", asset, key not in produced)
            elif key in after:
                yield _Impact(spec.dag_id, None, "asset", on, "added", asset)


def _of_triggered(dag_id: str, change: Altered) -> Iterator[_Impact]:
    before, after = (
        {task.triggers_dag for task in spec.tasks if task.triggers_dag} if spec else set()
        for spec in (change.before, change.after)
    )
    for other in sorted(before | after):
        effect: Effect = "schedule" if change.schedule_changed else "changed"
        if other not in before & after:
            effect = "added" if other in after else "dropped"
        yield _Impact(other, None, "triggered", dag_id, effect)


def _nodes(spec: DagSpec | None) -> set[str]:
    if spec is None:
        return set()
    return {*(task.task_id for task in spec.tasks), *(group.group_id for group in spec.groups)}


def _awaited(spec: DagSpec) -> set[str]:
    return keys_in(spec.schedule.assets) if spec.schedule.assets else set()


def _produced(spec: DagSpec | None) -> set[str]:
    """Every key under which a schedule may wait for what the DAG updates."""
    if spec is None:
        return set()
    uris = {uri for task in spec.tasks for uri in task.outlets}
    names = {f"name:{asset.name}" for asset in spec.assets if asset.uri in uris}
    aliases = {f"alias:{name}" for name in spec.asset_aliases} - _awaited(spec)
    return {*(f"uri:{uri}" for uri in uris), *names, *aliases}
