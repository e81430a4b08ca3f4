"""Answering a replayed task's questions with what the person who replays it may read."""

import json
from itertools import islice
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.permissions import Principal, Role
from orchestrator.core.runs.instance import xcom_name
from orchestrator.core.states import RunState, TaskState
from orchestrator.core.wording import listed
from orchestrator.protocol import questions, xcom_codec
from orchestrator.protocol.replay import FoundXCom, ReplayAnswer, ReplayQuestion
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.replays.replayed_tries import ReplayedTry, TryName, find
from orchestrator.services.workers.other_teams import ReadersView
from orchestrator.store.runs import assets, attempts, instances, runs, xcoms
from orchestrator.supervision.log_masking import is_in_json

_MOST_RUNS = 10_000
_ENDED_WELL = (TaskState.SUCCESS, TaskState.SKIPPED)


def answer(
    cluster: Cluster, caller: Principal, name: TryName, question: ReplayQuestion
) -> ReplayAnswer:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        replayed, view = find(cluster, db, caller, name), ReadersView(db, caller)
        if isinstance(question, questions.FindRuns):
            return _find_runs(db, caller, view, replayed, question)
        if isinstance(question, questions.FindAssetEvents):
            return _find_events(db, view, replayed, question.key)
        if (dag := dag_access.lookup(db, caller, question.dag_id)) is None:
            nothing: object = None if isinstance(question, questions.DescribeDag) else []
            return ReplayAnswer(nothing, (_not_readable(question.dag_id),))
        match question:
            case questions.PullXComs():
                return _pull(db, name, replayed, question)
            case questions.FindTasks(dag_id, run_id, task_ids):
                run = runs.lookup(db, dag_id, run_id)
                rows = instances.of_run(db, run.pk, task_ids) if run else ()
                return ReplayAnswer([instances.to_info_for_user_code(row) for row in rows])
            case questions.DescribeDag():
                spec = view.of_spec(cluster.graphs.get(db, dag.dag_version_id).spec)
                return ReplayAnswer(questions.DagStatus(spec, dag.paused) if dag.present else None)


def _not_readable(dag_id: str) -> str:
    return f"The task asks about the DAG {dag_id!r}, which does not exist or is hidden from you."


def _find_runs(
    db: sa.Connection,
    caller: Principal,
    view: ReadersView,
    replayed: ReplayedTry,
    wanted: questions.FindRuns,
) -> ReplayAnswer:
    """Runs are as they are now. But the DAG's earlier successes are those that the try had."""
    own, hidden = replayed.run, dag_access.hidden_ids(db, caller)
    looks_back = (wanted.dag_ids, wanted.states) == ((own.info.dag_id,), (RunState.SUCCESS,))
    most = _MOST_RUNS if wanted.limit is None else max(0, min(wanted.limit, _MOST_RUNS))
    found = runs.find(db, replace(wanted, limit=_MOST_RUNS if looks_back else most), hidden=hidden)
    remarks = [_not_readable(id) for id in wanted.dag_ids if not dag_access.lookup(db, caller, id)]
    if looks_back:
        found = [*islice((run for run in found if _had_succeeded(db, run, replayed)), most)]
    elif since := [r.info for r in found if r.pk != own.pk and replayed.is_before(r.info.ended_at)]:
        names = listed([f"{run.dag_id} {run.run_id}" for run in since])
        remarks.append(f"The task sees how {names} ended, which was after that try.")
    if len(found) == _MOST_RUNS:
        remarks.append(f"Of the runs that the task asks for, it gets the latest {_MOST_RUNS:,}.")
    return ReplayAnswer([view.of_run(run)[0] for run in found], tuple(remarks))


def _had_succeeded(db: sa.Connection, run: runs.Run, replayed: ReplayedTry) -> bool:
    """Whether a run that is a success was one at the time of the try, and has only been rerun."""
    if not replayed.is_before(run.info.ended_at):
        return True
    tries = attempts.of_run(db, run.pk) if run.info.clear_number else ()
    then = {
        each.instance_id: each.outcome for each in tries if not replayed.is_before(each.ended_at)
    }
    return bool(tries) and all(then.get(each.instance_id) in _ENDED_WELL for each in tries)


def _find_events(
    db: sa.Connection, view: ReadersView, replayed: ReplayedTry, key: str | None
) -> ReplayAnswer:
    """The updates that triggered the run, or those of an asset up to the end of the try."""
    found = assets.of_run(db, replayed.run.pk) if key is None else assets.with_key(db, key)
    found = [event for event in found if key is None or not replayed.is_before(event.at)]
    shown = list(map(view.of_event, found))
    remarks = {
        f"An update of {seen.update.name!r} lacks the entries of its extra that held a secret."
        for event, seen in zip(found, shown, strict=True)
        if json.loads(event.update.extra) != json.loads(seen.update.extra)
    }
    return ReplayAnswer(shown, tuple(sorted(remarks)))


def _pull(
    db: sa.Connection, name: TryName, replayed: ReplayedTry, wanted: questions.PullXComs
) -> ReplayAnswer:
    """The XComs but for the task's own, and those that tasks below it have pushed since."""
    run, is_known = replayed.run.info, name.task_id in replayed.graph.tasks
    below = replayed.graph.descendants([name.task_id]) if is_known else set()
    other_dag = None if wanted.dag_id == run.dag_id else wanted.dag_id
    found, changed = [], _run_again(db, name, replayed, wanted) - (set() if other_dag else below)
    for row in xcoms.pull_in_full(db, wanted, run.order_date):
        is_newer = replayed.is_before(row.pushed_at)
        if not other_dag and row.run_id == run.run_id:
            is_own = (row.task_id, row.map_index) == (name.task_id, name.map_index)
            if is_own or (is_newer and row.task_id in below):
                continue
        # Whoever has guessed the secret in a key must not learn that.
        if (key := xcoms.shown_key(row.key, row.secrets)) != row.key and wanted.key is not None:
            continue
        label = xcom_name(other_dag, row.task_id, row.map_index, key)
        value = _without_secrets(row, label) if row.masked else row.value
        place = (row.run_id, row.task_id, row.map_index)
        found.append(FoundXCom(*place, key, value, row.state is TaskState.SUCCESS, row.masked))
        changed |= {row.task_id} if is_newer else set()
    remark = "{} has run since that try, which may have had another value of it."
    return ReplayAnswer(found, tuple(map(remark.format, sorted(changed))))


def _run_again(
    db: sa.Connection, name: TryName, replayed: ReplayedTry, wanted: questions.PullXComs
) -> set[str]:
    """The tasks that were asked for and have ended since, perhaps with no XCom to show it."""
    run, task_ids = runs.lookup(db, wanted.dag_id, wanted.run_id), wanted.task_ids
    if task_ids is None and name.task_id in replayed.graph.tasks:
        task_ids = tuple(replayed.graph.ancestors([name.task_id]))
    rows = instances.of_run(db, run.pk, task_ids) if run and task_ids else ()
    own = replayed.row and replayed.row.id
    return {
        row.task_id
        for row in rows
        if row.id != own and row.tries and replayed.is_before(row.ended_at)
        if wanted.map_indexes is None or row.map_index in wanted.map_indexes
    }


def _without_secrets(row: Any, label: str) -> str:
    """Put a stand-in for the value. In a list it takes only the items that hold a secret."""
    stand_in = xcom_codec.encode_withheld(label)
    if not row.value.startswith("["):
        return stand_in
    secrets, items = json.loads(row.secrets), xcom_codec.split(row.value)
    holds_one = [any(is_in_json(secret, item) for secret in secrets) for item in items]
    if not any(holds_one):
        return stand_in
    kept = (stand_in if holds else item for item, holds in zip(items, holds_one, strict=True))
    return f"[{','.join(kept)}]"
