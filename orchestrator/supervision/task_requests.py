"""Answers what user code asks, so that it needs no credentials of its own."""

import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.connections.sensitive_values import secrets_of, variable_secrets
from orchestrator.core.errors import BadInput, Conflict, NotFound, Unreachable
from orchestrator.core.inputs import parse_conf, run_id_for
from orchestrator.core.records import AssetEvent, RunInfo, TaskInfo
from orchestrator.core.states import RunType
from orchestrator.protocol import questions
from orchestrator.services.bundles import load_requests
from orchestrator.services.runs import triggering
from orchestrator.store.access import audit
from orchestrator.store.bundles import dags
from orchestrator.store.db.database import OUTAGE_RETRY_SECONDS, retry_on_outage
from orchestrator.store.runs import assets, attempts, commands, instances, runs, xcoms
from orchestrator.store.secrets import connections, variables
from orchestrator.supervision.cluster_client import Result
from orchestrator.supervision.log_masking import Masker, is_in_json
from orchestrator.supervision.value_masking import masked_conf, masked_xcom
from workers.context import Site


class Desk:
    def __init__(
        self, site: Site, run: runs.Run | None = None, claim: attempts.Claim | None = None
    ) -> None:
        """Without a run, it serves a file that is being loaded."""
        self._site, self._run, self._claim = site, run, claim
        self.masker = Masker()
        self.secrets: set[str] = set()
        self.variables_read: dict[str, str | None] = {}  # the revision of each
        self.variables_written: set[str] = set()
        self.hide([*site.inherited_secrets, *(run.secrets if run else ())])

    def answer(self, question: questions.AnyQuestion) -> object:
        match question:
            case questions.Mask(secrets):
                self.hide(secrets)
                return None
            case questions.Redact(text):
                return self.masker.hide(text)
            case questions.CountItems(task_id):
                return len(self._items(task_id).items)
            case questions.PullItem(task_id, position):
                items, inside = self._items(task_id)
                if position >= len(items):
                    raise NotFound(f"The result of {task_id!r} has no item {position}.")
                self.hide(secret for secret in inside if is_in_json(secret, items[position]))
                return items[position]
            case questions.TriggerRun():
                return self._trigger(question)
            case questions.SetVariable() | questions.PushXCom():
                return retry_on_outage(lambda: self._write(question))
            case questions.DescribeDag(dag_id) if self._run:
                self._site.expect_dag(dag_id)
        return retry_on_outage(lambda: self._read(question))

    def hide(self, secrets: Iterable[str]) -> None:
        if new := set(secrets) - self.secrets:
            self.secrets |= new
            self.masker.add(new)

    def _read(self, question: questions.AnyQuestion) -> object:
        with self._site.database.connect() as db:
            match question:
                case questions.GetVariable(key):
                    return self._variable(db, key)
                case questions.GetConnection(conn_id):
                    if record := connections.get(db, self._site.cipher, conn_id):
                        self.hide(secrets_of(record))
                    return record
                case questions.PullXComs():
                    date = self._run.info.logical_date if self._run else datetime.now(UTC)
                    values, secrets = xcoms.pull(db, question, date)
                    self.hide(secrets)
                    return values
                case questions.FindRuns():
                    found = runs.find(db, question)
                    self.hide(secret for run in found for secret in run.secrets)
                    return [run.info for run in found]
                case questions.FindTasks(dag_id, run_id, task_ids):
                    run = runs.lookup(db, dag_id, run_id)
                    return self._tasks(db, run, task_ids) if run else []
                case questions.DescribeDag(dag_id):
                    dag = dags.lookup(db, dag_id)
                    if dag is None or not dag.present:
                        return None
                    return questions.DagStatus(dags.spec(db, dag.dag_version_id), dag.paused)
                case questions.FindAssetEvents(key):
                    return self._asset_events(db, key)
        raise BadInput(f"A worker cannot answer {type(question).__name__}.")

    def _tasks(self, db: sa.Connection, run: runs.Run, ids: tuple[str, ...]) -> list[TaskInfo]:
        found = map(instances.to_info_for_user_code, instances.of_run(db, run.pk, ids))
        return [replace(task, log_url=self._site.log_url(run.info, task)) for task in found]

    def _asset_events(self, db: sa.Connection, key: str | None) -> list[AssetEvent]:
        found = assets.of_run(db, self._own_run().pk) if key is None else assets.with_key(db, key)
        self.hide(secret for event in found for secret in event.update.secrets)
        return found

    def _variable(self, db: sa.Connection, key: str) -> str | None:
        variable = variables.get(db, self._site.cipher, key)
        self.variables_read.setdefault(key, variable.revision if variable else None)
        if variable is None:
            return None
        self.hide(variable_secrets(key, variable.value))
        return variable.value

    def _write(self, question: questions.SetVariable | questions.PushXCom) -> None:
        with self._site.database.transaction() as db:
            if isinstance(question, questions.PushXCom):
                if self._claim is None or not attempts.is_wanted(db, self._claim):
                    raise Conflict("Only a task that is still running can push an XCom.")
                masked = masked_xcom(self.masker, question.key, question.value)
                xcoms.put(db, self._claim.instance_id, question.key, question.value, masked)
                return
            self._refuse_if_late(db)
            key, value = question.key, question.value
            self.variables_written.add(key)
            if value is None:
                changed = variables.delete(db, [key])
            else:
                self.hide(variable_secrets(key, value))
                about = question.description and self.masker.hide(question.description)
                changed = variables.put(db, self._site.cipher, key, value, about)
            if changed and self._run:
                load_requests.reload_readers(db, [key])

    def _refuse_if_late(self, db: sa.Connection) -> None:
        """A write that waited through an outage must not land after those of the next try."""
        if self._claim and not attempts.is_held(db, self._claim):
            raise Conflict("This attempt has been given up.")

    def _own_run(self) -> runs.Run:
        if self._run is None:
            raise BadInput("That is possible only inside a task, not while a file is loading.")
        return self._run

    def _items(self, task_id: str) -> Result:
        run = self._own_run()
        return retry_on_outage(lambda: self._site.items.of(self._site.database, run, task_id))

    def _trigger(self, wish: questions.TriggerRun) -> RunInfo:
        source = self._own_run().info
        self._site.expect_dag(wish.dag_id)
        conf = parse_conf(wish.conf)
        date, masked = wish.logical_date, masked_conf(self.masker, conf)
        run_id = wish.run_id or (run_id_for(RunType.MANUAL, date) if date else None)
        actor = f"{source.dag_id}/{source.run_id}"
        written: tuple[int, int | None] | None = None  # the run, and the command that resets it

        def start() -> tuple[int, int | None]:
            nonlocal written
            with self._site.database.transaction(notify=True) as db:
                self._refuse_if_late(db)  # which also waits for an earlier commit of ours to end
                if written and _is_stored(db, *written):  # only its reply was lost
                    return written
                if wish.reset and run_id and (run := runs.lookup(db, wish.dag_id, run_id)):
                    written = run.pk, triggering.reset(db, run, actor)
                else:
                    run = triggering.trigger(db, wish.dag_id, run_id, date, conf, by_task=True)
                    written = run.pk, None
                    if masked:
                        runs.mask_conf(db, run.pk, masked)
                audit.record(db, actor, "trigger", f"{wish.dag_id}/{run.info.run_id}")
                return written

        pk, command_id = retry_on_outage(start)
        give_up_at = time.monotonic() + OUTAGE_RETRY_SECONDS
        while time.monotonic() < give_up_at:
            with suppress(Unreachable), self._site.database.connect() as db:
                result = commands.result(db, command_id) if command_id else commands.Result()
                if result and result.refusal:
                    raise BadInput(f"The run {run_id!r} could not be reset: {result.refusal}")
                if not runs.exists(db, pk):
                    raise NotFound(f"The triggered run of {wish.dag_id!r} has been deleted.")
                if result:
                    return runs.by_pk(db, pk).info
            time.sleep(0.05)
        raise Unreachable(f"No coordinator cleared the run {run_id!r} of {wish.dag_id!r}.")


def _is_stored(db: sa.Connection, run_pk: int, command_id: int | None) -> bool:
    return commands.exists(db, command_id) if command_id else runs.exists(db, run_pk)
