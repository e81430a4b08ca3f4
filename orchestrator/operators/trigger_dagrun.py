"""Starting a run of another DAG, and perhaps waiting for it."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Unpack

from orchestrator.authoring import current
from orchestrator.authoring.attributes import INTERNAL, unsupported_attributes
from orchestrator.authoring.config import timezone
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSkipException,
    DagNotFound,
    DagRunAlreadyExists,
    DagRunNotFound,
)
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.tasks.keywords import OperatorKeywords
from orchestrator.core.errors import Conflict, NotFound
from orchestrator.core.records import RunInfo
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.states import RunState, RunType
from orchestrator.core.validation import undated_run_id
from orchestrator.operators.dag_links import TriggerDagRunLink
from orchestrator.operators.lineage_parent import with_lineage_parent
from orchestrator.operators.sensors.base import seconds
from orchestrator.operators.sensors.waiting import Suspendable, Wait, is_deferrable
from orchestrator.protocol.questions import DescribeDag, FindRuns, TriggerRun

# A short run is noticed soon: the pause is a share of the time waited, up to `poke_interval`.
_SHORTEST_PAUSE = 0.25
_PAUSE_SHARE = 0.25
_AIRFLOWS_TRIGGER = "airflow.providers.standard.triggers.external_task.DagStateTrigger"


@unsupported_attributes(
    "TriggerDagRunOperator", {INTERNAL: "attributes_not_supported_in_airflow_2"}
)
class TriggerDagRunOperator(Suspendable):
    """Starts a run of another DAG, and waits for its end if `wait_for_completion` is set."""

    template_fields: Sequence[str] = (
        "trigger_dag_id",
        "trigger_run_id",
        "logical_date",
        "conf",
        "wait_for_completion",
        "skip_when_already_exists",
    )
    operator_extra_links = (TriggerDagRunLink(),)
    _carried_attributes = ("_awaited",)
    _may_be_undated = False
    _awaited: list[str] | None = None  # the ids of the DAG and the run
    wait_for_completion: bool | str = False

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: Mapping[str, Any] | str | None = None,
        logical_date: datetime | str | None = NOTSET,
        execution_date: datetime | str | None = None,
        run_after: datetime | str | None = None,
        reset_dag_run: bool = False,
        wait_for_completion: bool | str = False,
        poke_interval: timedelta | float = 60,
        allowed_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        skip_when_already_exists: bool | str = False,
        fail_when_dag_is_paused: bool = False,
        note: str | None = None,
        deferrable: bool | None = None,
        openlineage_inject_parent_info: bool = True,
        **kwargs: Unpack[OperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.trigger_dag_id = trigger_dag_id
        self.trigger_run_id = trigger_run_id
        self.conf = conf
        is_given = logical_date is not NOTSET
        self.logical_date = execution_date or (logical_date if is_given else None)
        # In Airflow 3 that is what None then means. A date that is just left out is the present.
        self._may_be_undated = is_given or run_after is not None
        self.reset_dag_run = reset_dag_run
        self.wait_for_completion = wait_for_completion
        self.poke_interval = seconds("poke_interval", poke_interval)
        self.allowed_states = _run_states(allowed_states or ["success"])
        self.failed_states = _run_states(["failed"] if failed_states is None else failed_states)
        self.skip_when_already_exists = skip_when_already_exists
        self.fail_when_dag_is_paused = fail_when_dag_is_paused
        self.note = note
        self.run_after = run_after
        self.openlineage_inject_parent_info = openlineage_inject_parent_info
        self.deferrable = is_deferrable(deferrable)

    @property
    def waits_in_slot(self) -> bool:  # type: ignore[override]
        return _is_true(self.wait_for_completion) and not self._frees_slot()

    def execute(self, context: Context) -> Any:
        wait = Wait(self)
        run = self._find(*self._awaited) if self._awaited else self._trigger()
        self._awaited = [run.dag_id, run.run_id]
        try:
            if ti := context and context.get("ti"):
                ti.xcom_push("trigger_run_id", run.run_id)
                if run.logical_date:
                    ti.xcom_push("trigger_logical_date_iso", run.logical_date.isoformat())
            while _is_true(self.wait_for_completion) and not self._has_ended(run):
                pause = max(_SHORTEST_PAUSE, wait.elapsed * _PAUSE_SHARE)
                wait.pause(min(self.poke_interval, pause))
                run = self._find(run.dag_id, run.run_id)
        finally:
            self._awaited = None
        if not (self.deferrable and _is_true(self.wait_for_completion)):
            return None
        found: dict[str, Any] = {
            "dag_id": run.dag_id,
            "run_ids": [run.run_id],
            run.run_id: run.state,
        }
        found["execution_dates"] = (
            [timezone.convert_to_utc(run.logical_date)] if run.logical_date else None
        )
        return self.execute_complete(context, event=(_AIRFLOWS_TRIGGER, found))

    def execute_complete(self, context: Context, event: Any = None) -> Any:
        """Runs when a deferrable one has waited, or a subclass resumes from a trigger."""
        found = event[1]
        for run_id in found["run_ids"]:
            if found[run_id] not in self.allowed_states:
                raise AirflowException(f"Run {run_id} of {found['dag_id']} is {found[run_id]}.")

    def _restore_from_0_1(self, carried: str) -> None:
        self._awaited = json.loads(carried)

    def _trigger(self) -> RunInfo:
        if self.fail_when_dag_is_paused:
            status = current.supervisor().ask(DescribeDag(self.trigger_dag_id))
            if status and status.paused:
                raise AirflowException(f"The DAG {self.trigger_dag_id!r} is paused.")
        try:
            request = self._request()
            run = current.supervisor().ask(request)
        except NotFound as error:
            raise DagNotFound(str(error)) from None
        except Conflict as error:
            if _is_true(self.skip_when_already_exists):
                raise AirflowSkipException(str(error)) from None
            is_final = current.dialect() is Dialect.AIRFLOW_3
            failure = AirflowFailException if is_final else DagRunAlreadyExists
            raise failure(f"{error} Set reset_dag_run=True to run it again.") from None
        if self.conf and json.loads(run.conf) != json.loads(request.conf):
            self.log.warning("A run that is reset keeps the conf that it had.")
        self.log.info("Started run %s of %s.", run.run_id, run.dag_id)
        return run

    def _request(self) -> TriggerRun:
        date = _moment("logical_date", self.logical_date)
        run_after = _moment("run_after", self.run_after)
        undated = self._may_be_undated and self.logical_date is None and _is_surely_airflow_3()
        run_id = str(self.trigger_run_id) if self.trigger_run_id else None
        if date:
            # One date is one run, whichever type of run has it, and under whichever id.
            taken = FindRuns(dag_ids=(self.trigger_dag_id,), logical_dates=(date,), limit=1)
            existing = current.supervisor().ask(taken)
            run_id = existing[0].run_id if existing else run_id or f"manual__{date.isoformat()}"
        elif undated and not run_id:
            run_id = undated_run_id(
                RunType.MANUAL, run_after or timezone.utcnow(), os.urandom(4).hex()
            )
        conf, reset, note = self._conf_text(), self.reset_dag_run, self.note and str(self.note)
        return TriggerRun(self.trigger_dag_id, run_id, date, conf, reset, undated, run_after, note)

    def _conf_text(self) -> str:
        try:
            conf = json.loads(self.conf) if self.conf and isinstance(self.conf, str) else self.conf
            conf = {**(conf or {})}
            if self.openlineage_inject_parent_info:
                conf = with_lineage_parent(conf)
            return json.dumps(conf, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise AirflowException(f"conf must be a JSON object: {error}.") from None

    def _find(self, dag_id: str, run_id: str) -> RunInfo:
        runs = current.supervisor().ask(FindRuns(dag_ids=(dag_id,), run_ids=(run_id,)))
        if not runs:
            raise DagRunNotFound(f"Run {run_id} of {dag_id} was deleted while this task waited.")
        return runs[0]

    def _has_ended(self, run: RunInfo) -> bool:
        if run.state in self.failed_states:
            raise AirflowException(f"Run {run.run_id} of {run.dag_id} is {run.state}.")
        self.log.info("Run %s of %s is %s.", run.run_id, run.dag_id, run.state)
        return run.state in self.allowed_states


def _moment(name: str, given: object) -> datetime | None:
    if not isinstance(given, datetime | str | None):
        raise TypeError(f"{name} must be a datetime or text, not {given!r}.")
    return timezone.plain_utc(given) if given else None


def _is_surely_airflow_3() -> bool:
    job = current.attempt()
    return job.source.dialect.is_surely_3 if job else current.dialect() is Dialect.AIRFLOW_3


def _run_states(states: Iterable[str]) -> list[RunState]:
    try:
        return [RunState(state) for state in states]
    except ValueError as error:
        raise ValueError(f"{error}. A run is one of: {', '.join(RunState)}.") from None


def _is_true(flag: object) -> bool:
    """Read a flag that a template may have turned into text, such as "False"."""
    return str(flag).strip().lower() not in ("", "0", "false", "none")
