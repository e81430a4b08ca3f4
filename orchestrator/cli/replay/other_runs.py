"""What a replayed task learns of runs and DAGs, and the changes that it only seems to make."""

from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from orchestrator.cli.local.engine import Answerer
from orchestrator.cli.output.console import Remarks
from orchestrator.cli.replay.remote_try import RemoteTry
from orchestrator.core.errors import BadInput, Conflict, NotFound
from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.core.states import RunState, RunType, TaskState, TriggeredBy
from orchestrator.core.validation import run_id_for
from orchestrator.protocol import questions
from orchestrator.protocol.cluster.attempts import GetRun
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import ChangeRun, Read, ReadAnswer, StartRun


class OtherRuns:
    """Answers the requests about runs from the cluster, as the `detour` of a local engine."""

    def __init__(self, remote: RemoteTry, run: RunInfo) -> None:
        self._remote, self._run, self._task = remote, run, remote.replay.task
        self._never_started: set[str] = set()
        self._remarks = Remarks()

    def answer(self, request: Request[Any], own: Answerer) -> Any:
        match request:
            case GetRun():
                return replace(own(request), info=self._run)
            case Read(questions.FindRuns() as runs):
                return ReadAnswer(self._find_runs(runs))
            case Read(questions.FindTasks() as tasks):
                return ReadAnswer(self._find_tasks(tasks))
            case Read(questions.DescribeDag() | questions.FindAssetEvents() as question):
                return ReadAnswer(self._remote.ask(question, question.answer))
            case Read(questions.GetState(key=key)):
                if (state := own(request)).value is None:
                    self._remarks.say(
                        f"The state {key!r} is not set here: it stays on the cluster."
                    )
                return state
            case StartRun(trigger=trigger):
                return self._seem_to_trigger(trigger)
            case ChangeRun(change=change):
                what = "cancelled" if isinstance(change, questions.CancelRun) else "marked tasks of"
                self._remarks.say(f"It would have {what} {change.dag_id} {change.run_id}.")
                return True
        return own(request)

    def _is_own(self, dag_id: str, run_id: str) -> bool:
        return (dag_id, run_id) == (self._run.dag_id, self._run.run_id)

    def _find_runs(self, wanted: questions.FindRuns) -> list[RunInfo]:
        found: list[RunInfo] = self._remote.ask(wanted, wanted.answer)
        if not found and (awaited := self._never_started.intersection(wanted.run_ids)):
            raise BadInput(f"A replay starts no run, so it cannot wait for {min(awaited)}.")
        found = [self._run if self._is_own(run.dag_id, run.run_id) else run for run in found]
        return [run for run in found if not wanted.states or run.state in wanted.states]

    def _find_tasks(self, wanted: questions.FindTasks) -> list[TaskInfo]:
        found: list[TaskInfo] = self._remote.ask(wanted, wanted.answer)
        own = (self._task.task_id, self._task.map_index)
        running = replace(self._task, state=TaskState.RUNNING)
        is_own_run = self._is_own(wanted.dag_id, wanted.run_id)
        return [running if is_own_run and (t.task_id, t.map_index) == own else t for t in found]

    def _seem_to_trigger(self, trigger: questions.TriggerRun) -> RunInfo:
        """Return the run that the try has started, if it has that id, or else a made-up one."""
        dag_id, now = trigger.dag_id, datetime.now(UTC)
        if self._remote.ask(questions.DescribeDag(dag_id), Any) is None:
            raise NotFound(f"There is no DAG {dag_id!r}.")
        run_id = trigger.run_id or run_id_for(RunType.MANUAL, now)
        wanted = questions.FindRuns(dag_ids=(dag_id,), run_ids=(run_id,))
        existing: RunInfo | None = next(iter(self._remote.ask(wanted, wanted.answer)), None)
        began_at = self._task.started_at or now
        if existing and not trigger.reset and (existing.queued_at or began_at) < began_at:
            raise Conflict(f"DAG {dag_id!r} already has a run {run_id!r}.")
        self._remarks.say(f"It would have triggered {dag_id}. Whatever it logs, no run is started.")
        self._never_started.add(run_id)
        return existing or RunInfo(
            dag_id=dag_id,
            run_id=run_id,
            run_type=RunType.MANUAL,
            state=RunState.QUEUED,
            logical_date=trigger.logical_date or (None if trigger.undated else now),
            interval_start=None,
            interval_end=None,
            run_after=trigger.run_after or now,
            conf=trigger.conf,
            triggered_by=TriggeredBy.OPERATOR,
        )
