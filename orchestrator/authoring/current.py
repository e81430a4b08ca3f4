"""What user code in this process is running under: a supervisor, a dialect, perhaps a task.

The supervisor answers its questions, such as for a Variable or an XCom. On a cluster that is the
worker which started the process. The dialect is the version of Airflow that the file follows.
"""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar, cast

from orchestrator.authoring.exceptions import NoContext
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol import questions
from orchestrator.protocol.jobs import Attempt, Mode
from orchestrator.protocol.notices import Notice
from orchestrator.protocol.questions import Question, Supervisor

T = TypeVar("T")
# A mapping. Users who override a method annotate it as a dict, or as Airflow's class.
Context: TypeAlias = Any

_FINDS_NOTHING = (
    questions.GetVariable,
    questions.GetConnection,
    questions.DescribeDag,
    questions.Mask,
)
_FINDS_NO_ROWS = (
    questions.PullXComs,
    questions.FindRuns,
    questions.FindTasks,
    questions.FindAssetEvents,
    questions.ListVariableKeys,
)


class NoSupervisor:
    """The supervisor outside any job: it finds nothing, and can store nothing."""

    def ask(self, question: Question[T]) -> T:
        if isinstance(question, _FINDS_NOTHING):
            return cast(T, None)
        if isinstance(question, questions.Redact):
            return cast(T, question.text)
        if isinstance(question, _FINDS_NO_ROWS):
            return cast(T, [])
        raise BadInput(f"{type(question).__name__} works only in a task or under dag.test().")

    def tell(self, notice: Notice) -> None:
        pass


class _State:
    """The values that the functions below return, with their defaults."""

    supervisor: Supervisor = NoSupervisor()
    dialect: Dialect = Dialect.AIRFLOW_2
    attempt: Attempt | None = None
    context: MutableMapping[str, Any] | None = None
    # Whether to note lines and check calls while a file loads. An attempt saves the time.
    inspecting: bool = True
    # Whether the file reads the outside, and so may load differently, or not at all, next time.
    file_may_change: bool = False


_state = _State()


def supervisor() -> Supervisor:
    return _state.supervisor


def redacted(text: str) -> str:
    """Hide the secrets that this process has been given, in text such as an email's."""
    return _state.supervisor.ask(questions.Redact(text))


def dialect() -> Dialect:
    """The dialect of the file being loaded or run."""
    return _state.dialect


def attempt() -> Attempt | None:
    """The job being run, if it is an attempt of a task."""
    return _state.attempt


def is_replay() -> bool:
    """Whether the task is being replayed, of which nothing outside it may hear."""
    return _state.attempt is not None and _state.attempt.mode is Mode.REPLAY


def task_instance() -> Any:
    """The running task's `ti`, whatever the task has since put in its context."""
    lazy = getattr(_state.context, "_lazy_values", None)
    return None if lazy is None else lazy.ti


def inspecting() -> bool:
    return _state.inspecting


def file_may_change() -> bool:
    return _state.file_may_change


def get_current_context() -> MutableMapping[str, Any]:
    if _state.context is None:
        raise NoContext("There is no context: get_current_context() works only in a task.")
    return _state.context


def update(**values: Any) -> None:
    """Set any attribute of `_State`."""
    vars(_state).update(values)


@contextmanager
def using(**values: Any) -> Iterator[None]:
    """Set attributes of `_State` until the block ends."""
    before = {name: getattr(_state, name) for name in values}
    update(**values)
    try:
        yield
    finally:
        update(**before)
