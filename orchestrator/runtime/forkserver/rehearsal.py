"""Making attempts cheaper, by running made-up ones in the fork server before any fork.

Python specialises code and fills its caches as it runs. In a fork, each such write copies a page.
`docs/performance.md` says what this saves.
"""

import io
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import UTC, datetime

import msgspec

from orchestrator.authoring import current
from orchestrator.authoring.context import xcom_backends
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.extensions import plugins
from orchestrator.core.records import UNMAPPED, RunInfo, TaskInfo
from orchestrator.core.spec.dag import Dialect, DialectChoice
from orchestrator.core.states import RunState, RunType, TaskState
from orchestrator.operators.decorators.task import task
from orchestrator.operators.python.operators import PythonOperator
from orchestrator.process import usage
from orchestrator.process.channel import frame
from orchestrator.process.environment import environment_restored
from orchestrator.process.supervisor_client import SupervisorClient
from orchestrator.protocol.jobs import Attempt, Source
from orchestrator.protocol.notices import Started
from orchestrator.protocol.questions import Answer
from orchestrator.runtime import jobs
from orchestrator.runtime.loading import loader

_ROUNDS = 6
_MAPPED = "mapped"
_AN_ITEM = frame(Answer(msgspec.Raw(b'"1"')))
_SOURCE = Source("", "", DialectChoice(Dialect.AIRFLOW_3, ""))


def rehearse() -> None:
    """Run each common kind of task a few times, and leave no trace that an attempt could see."""
    on_terminate = signal.getsignal(signal.SIGTERM)
    now = datetime.now(UTC)
    with (
        environment_restored(),
        # A bad setting, which the file that needs it will report; or a question with no answer.
        suppress(AirflowException, EOFError),
        current.using(supervisor=None, dialect=current.dialect(), attempt=None, inspecting=False),
        redirect_stdout(io.StringIO()),
        _without_plugins(),
    ):
        for _ in range(_ROUNDS):
            loader.shared[_SOURCE.root, _SOURCE.file] = [_build(now)]
            for task_id in ("classic", "decorated", _MAPPED):
                ours, theirs = socket.socketpair()
                with ours, theirs:
                    # The job, the supervisor's address, and the answer that a mapped task needs.
                    ours.sendall(frame(_attempt(task_id, now)) + frame("nowhere") + _AN_ITEM)
                    ours.shutdown(socket.SHUT_WR)  # or any other question would wait for ever
                    jobs.run_linked_job(link := SupervisorClient(theirs))
                    link.tell(Started(0, usage.own_peak()))
                    link.say_goodbye(usage.own())
    loader.shared.clear()
    signal.signal(signal.SIGTERM, on_terminate)


@contextmanager
def _without_plugins() -> Iterator[None]:
    """No listener may hear of these tasks, and no backend store their results."""
    os.environ.pop(xcom_backends.SETTING, None)
    any_installed, plugins.ANY_INSTALLED = plugins.ANY_INSTALLED, False
    try:
        yield
    finally:
        plugins.ANY_INSTALLED = any_installed


def _build(now: datetime) -> DAG:
    def wrap(text: str, ti: object = None) -> list[str]:
        return [text]

    # With the installation's default user, the fork server itself would switch to it.
    with DAG("rehearsal", start_date=now, default_args={"retries": 1, "run_as_user": None}) as dag:
        classic = PythonOperator(task_id="classic", python_callable=wrap, op_args=["{{ ds }}"])
        decorated = task(lambda number: number, task_id="decorated")(1)
        classic >> [decorated] >> task(wrap, task_id=_MAPPED).expand(text=task(wrap)(""))
    return dag


def _attempt(task_id: str, now: datetime) -> Attempt:
    run = RunInfo(
        dag_id="rehearsal",
        run_id="rehearsal",
        run_type=RunType.MANUAL,
        state=RunState.RUNNING,
        logical_date=now,
        interval_start=now,
        interval_end=now,
        run_after=now,
    )
    info = TaskInfo(
        task_id=task_id,
        map_index=0 if task_id == _MAPPED else UNMAPPED,
        state=TaskState.RUNNING,
        tries=1,
        max_tries=0,
        started_at=now,
    )
    return Attempt(source=_SOURCE, run=run, task=info, now=now)
