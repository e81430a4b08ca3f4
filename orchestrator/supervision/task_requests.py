"""Answering what user code asks for, on a cluster, under `run` and under `dag.test()` alike.

User code needs no credentials of its own, and each secret that it is given is noted for masking.
"""

import logging
import os
from collections.abc import Callable, Iterable
from functools import cache, partial

import msgspec
from msgspec.structs import replace

from orchestrator.core.connections.sensitive_values import environment_secrets, variable_secrets
from orchestrator.core.errors import BadInput, NotFound, OrchestratorError
from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.core.validation import parse_conf
from orchestrator.process.channel import as_json
from orchestrator.protocol import questions
from orchestrator.protocol.cluster.attempts import Claim, RunRecord
from orchestrator.protocol.cluster.task_data import (
    Read,
    ReadQuestion,
    StartRun,
    UnstorableValue,
    WriteVariable,
    WriteXCom,
)
from orchestrator.protocol.questions import Answer, AnyQuestion, Refusal
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.log_masking import Masker, is_in_json
from orchestrator.supervision.value_masking import masked_conf, masked_xcom

log = logging.getLogger(__name__)

_SHORTEST_INHERITED_SECRET = 10


class TaskRequestHandler:
    """Answers the questions of one process of user code."""

    def __init__(
        self,
        cluster: ClusterClient,
        run: RunRecord | None = None,
        claim: Claim | None = None,
        *,
        actor: str | None = None,
    ) -> None:
        """A task has a run and a claim, a callback only a run, and a file that is loading neither.

        `actor` lets code that is in no run trigger runs all the same, under that name.
        """
        self._cluster, self._run, self._claim = cluster, run, claim
        self._actor = f"{run.info.dag_id}/{run.info.run_id}" if run else actor
        self.masker = Masker()
        self.secrets: set[str] = set()
        self.variables_read: dict[str, str | None] = {}  # the revision of each
        self.variables_written: set[str] = set()
        self.hide([*_inherited_secrets(), *(run.secrets if run else ())])

    def hide(self, secrets: Iterable[str]) -> None:
        """Mask these from now on."""
        if new := set(secrets) - self.secrets:
            self.secrets |= new
            self.masker.add(new)

    def answer(self, question: AnyQuestion) -> object:
        """Raises an OrchestratorError to refuse."""
        match question:
            case questions.Mask(secrets):
                self.hide(secrets)
            case questions.Redact(text):
                return self.masker.hide(text)
            case questions.CountItems(task_id):
                return len(self._cluster.mapped_input(self._own_run(), task_id).items)
            case questions.PullItem(task_id, position):
                return self._pull_item(task_id, position)
            case questions.PushXCom(key, value):
                masked = masked_xcom(self.masker, key, value)
                self._cluster.call(WriteXCom(self._claim, key, value, masked))
            case questions.SetVariable():
                self._set_variable(question)
            case questions.TriggerRun():
                return self._trigger_run(question)
            case questions.FindTasks():
                return self._find_tasks(question)
            case questions.TriggerNews():
                raise BadInput("A worker cannot answer TriggerNews.")
            case _:
                return self._read(question)
        return None

    def _read(self, question: ReadQuestion) -> object:
        if isinstance(question, questions.FindAssetEvents) and question.key is None:
            self._own_run()
        run = self._run
        request = Read(question, run.pk, run.info.logical_date) if run else Read(question)
        answer = self._cluster.call(request)
        self.hide(answer.secrets)
        if isinstance(question, questions.GetVariable):
            self.variables_read.setdefault(question.key, answer.revision)
        return answer.value

    def _find_tasks(self, question: questions.FindTasks) -> list[TaskInfo]:
        link = partial(self._cluster.log_url, question.dag_id, question.run_id)
        found = msgspec.convert(self._read(question), list[TaskInfo])
        return [replace(task, log_url=link(task)) for task in found]

    def _pull_item(self, task_id: str, position: int) -> str:
        result = self._cluster.mapped_input(self._own_run(), task_id)
        if position >= len(result.items):
            raise NotFound(f"The result of {task_id!r} has no item {position}.")
        item = result.items[position]
        self.hide(secret for secret in result.secrets if is_in_json(secret, item))
        return item

    def _set_variable(self, change: questions.SetVariable) -> None:
        self.variables_written.add(change.key)
        if change.value is not None:
            self.hide(variable_secrets(change.key, change.value))
        if change.description:
            change = replace(change, description=self.masker.hide(change.description))
        self._cluster.call(WriteVariable(self._claim, change, reload_readers=bool(self._run)))

    def _trigger_run(self, trigger: questions.TriggerRun) -> RunInfo:
        if self._actor is None:
            raise _not_in_a_task()
        masked = masked_conf(self.masker, parse_conf(trigger.conf))
        return self._cluster.call_once(StartRun(self._claim, trigger, masked, self._actor))

    def _own_run(self) -> RunRecord:
        if self._run is None:
            raise _not_in_a_task()
        return self._run


def reply_to(question: AnyQuestion, answer: Callable[[AnyQuestion], object]) -> Answer | Refusal:
    """Make the reply that user code gets: what `answer` returns, or a refusal if it raises."""
    kind = type(question).__name__
    try:
        return Answer(msgspec.Raw(as_json(answer(question))))
    except UnstorableValue as error:
        cause = str(error)
    except OrchestratorError as error:
        return refusal_of(error)
    except Exception as error:
        log.exception("Answering %s failed.", kind)
        cause = str(error).strip().partition("\n")[0]
    return Refusal("BadInput", f"The worker cannot serve the request {kind}: {cause}")


def refusal_of(error: OrchestratorError) -> Refusal:
    return Refusal(type(error).__name__, str(error))  # type: ignore[arg-type]


def refuse_argument(kind: str, error: msgspec.ValidationError) -> Refusal:
    return Refusal("BadInput", f"The request {kind} has a wrong argument: {error}")


def _not_in_a_task() -> BadInput:
    return BadInput("That is possible only inside a task, not while a file is loading.")


@cache
def _inherited_secrets() -> frozenset[str]:
    """The secrets in this process's environment, which any command can print without asking.

    Short ones are often plain words, such as "postgres", and are hidden only once they are fetched.
    """
    found = environment_secrets(os.environ)
    return frozenset(text for text in found if len(text) >= _SHORTEST_INHERITED_SECRET)
