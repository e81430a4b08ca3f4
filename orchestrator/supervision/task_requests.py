"""Answering what user code asks for, on a cluster, under `run` and under `dag.test()` alike.

User code needs no credentials of its own, and each secret that it is given is noted for masking.
"""

import logging
import os
import time
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TypeVar, get_args

import msgspec
from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.connections.sensitive_values import environment_secrets, variable_secrets
from orchestrator.core.errors import BadInput, NotFound, OrchestratorError, Unreachable
from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.core.validation import parse_conf
from orchestrator.process.channel import as_json
from orchestrator.process.outages import OUTAGE_RETRY_SECONDS
from orchestrator.protocol import questions
from orchestrator.protocol.cluster.attempts import RunRecord
from orchestrator.protocol.cluster.holds import Hold
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import (
    ChangeRun,
    Read,
    ReadQuestion,
    StartRun,
    UnstorableValue,
    WriteApproval,
    WriteState,
    WriteVariable,
    WriteXCom,
)
from orchestrator.protocol.questions import Answer, AnyQuestion, Refusal
from orchestrator.supervision.approval_masking import masked_request
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.log_masking import Masker, is_in_json
from orchestrator.supervision.value_masking import masked_conf, masked_xcom

T = TypeVar("T")
log = logging.getLogger(__name__)

_REFUSALS = get_args(questions.ErrorName)
_SHORTEST_INHERITED_SECRET = 10
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 0.5


class TaskRequestHandler:
    """Answers the questions of one process of user code."""

    def __init__(
        self,
        cluster: ClusterClient,
        hold: Hold | None,
        run: RunRecord | None = None,
        *,
        is_test: bool = False,
    ) -> None:
        """Tasks and callbacks have a run. Outside one, only a test's own code may trigger runs."""
        self._cluster, self._hold, self._run = cluster, hold, run
        self._may_trigger = run is not None or is_test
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
            case questions.ListSecrets():
                return sorted(self.secrets)
            case questions.Redact(text):
                return self.masker.hide(text)
            case questions.CountItems(task_id):
                return len(self._cluster.mapped_input(self._own_run(), task_id).items)
            case questions.PullItem(task_id, position):
                return self._pull_item(task_id, position)
            case questions.PushXCom(key, value):
                masked = masked_xcom(self.masker, key, value)
                self._cluster.call(WriteXCom(self._hold, key, value, masked))
            case questions.SetVariable():
                self._set_variable(question)
            case questions.AskPerson(request):
                self._cluster.call(WriteApproval(self._hold, *masked_request(self.masker, request)))
            case questions.SetState():
                inside = self.masker.found_in_json(question.value or "")
                self._cluster.call(WriteState(self._hold, question, inside))
            case questions.TriggerRun():
                return self._trigger_run(question)
            case questions.MarkTasks() | questions.CancelRun():
                if not self._may_trigger:
                    raise _not_in_a_task()
                self._once_applied(ChangeRun(self._hold, question), question.dag_id)
            case questions.FindTasks():
                return self._find_tasks(question)
            case questions.TriggerNews() | questions.WatchedAssets() | questions.WatcherEvent():
                raise BadInput(f"A worker cannot answer {type(question).__name__}.")
            case _:
                return self._read(question)
        return None

    def _read(self, question: ReadQuestion) -> object:
        if isinstance(question, questions.FindAssetEvents) and question.key is None:
            self._own_run()
        answer = self._cluster.call(Read(question, self._hold))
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
        self._cluster.call(WriteVariable(self._hold, change))

    def _trigger_run(self, trigger: questions.TriggerRun) -> RunInfo:
        if not self._may_trigger:
            raise _not_in_a_task()
        masked = masked_conf(self.masker, parse_conf(trigger.conf))
        if trigger.note:
            trigger = replace(trigger, note=self.masker.hide(trigger.note)[: limits.NOTE_CHARS])
        return self._once_applied(StartRun(self._hold, trigger, masked), trigger.dag_id)

    def _once_applied(self, request: Request[T | None], dag_id: str) -> T:
        deadline, pause = time.monotonic() + OUTAGE_RETRY_SECONDS, _FIRST_PAUSE_SECONDS
        while (answer := self._cluster.call(request)) is None:
            if time.monotonic() > deadline:
                raise Unreachable(f"No coordinator has changed the run of {dag_id!r}.")
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
        return answer

    def _own_run(self) -> RunRecord:
        if self._run is None:
            raise _not_in_a_task()
        return self._run


def reply_to(question: AnyQuestion, answer: Callable[[AnyQuestion], object]) -> Answer | Refusal:
    """Make the reply that user code gets: what `answer` returns, or a refusal if it raises."""
    kind = type(question).__name__
    try:
        value = answer(question)
        return Answer(value if isinstance(value, msgspec.Raw) else msgspec.Raw(as_json(value)))
    except UnstorableValue as error:
        cause = str(error)
    except OrchestratorError as error:
        return refusal_of(error)
    except Exception as error:
        log.exception("Answering %s failed.", kind)
        cause = str(error).strip().partition("\n")[0]
    return Refusal("BadInput", f"The worker cannot serve the request {kind}: {cause}")


def refusal_of(error: OrchestratorError) -> Refusal:
    known = (kind.__name__ for kind in type(error).__mro__ if kind.__name__ in _REFUSALS)
    return Refusal(next(known, "BadInput"), str(error))  # type: ignore[arg-type]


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
