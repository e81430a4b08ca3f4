"""What the API answers when a clear reaches several runs."""

from collections.abc import Sequence

from typing_extensions import TypedDict

from orchestrator.core.run_commands.commands import Effects
from orchestrator.services.runs.batch_clears import Batch, RunEffects


class LinkedRun(TypedDict):
    dag_id: str
    run_id: str
    tasks: Sequence[str]


class ClearedRun(TypedDict):
    dag_id: str
    run_id: str
    tasks: Sequence[str]
    added: Sequence[str]
    removed: Sequence[str]
    linked: Sequence[LinkedRun]
    unfollowed: Sequence[str]
    outdated: bool
    refusal: str | None


class BatchView(TypedDict):
    runs: list[ClearedRun]
    remarks: Sequence[str]
    preview: str
    applied: bool


def batch_view(batch: Batch, remarks: Sequence[str] = ()) -> BatchView:
    """`remarks` are sentences about what it leaves out."""
    cleared = [_cleared(each) for each in batch.runs]
    return {"runs": cleared, "remarks": remarks, "preview": batch.preview, "applied": batch.applied}


def linked_runs(effects: Effects) -> list[LinkedRun]:
    return [{"dag_id": r.dag_id, "run_id": r.run_id, "tasks": r.tasks} for r in effects.linked]


def _cleared(each: RunEffects) -> ClearedRun:
    return {
        "dag_id": each.run.info.dag_id,
        "run_id": each.run.info.run_id,
        "tasks": each.effects.tasks,
        "added": each.effects.added,
        "removed": each.effects.removed,
        "linked": linked_runs(each.effects),
        "unfollowed": each.effects.unfollowed,
        "outdated": each.is_outdated,
        "refusal": each.refusal,
    }
