"""Doing once, before any fork, what each attempt would otherwise do for itself."""

import io
import os
import sys
from contextlib import redirect_stdout
from datetime import UTC, datetime
from importlib import import_module

from orchestrator.airflow_compat import absent, hook, table
from orchestrator.authoring import host, macros, timezone
from orchestrator.authoring.dag import DAG
from orchestrator.core.protocol import Attempt, RunInfo, Source, TaskInfo
from orchestrator.core.spec import Dialect, DialectChoice
from orchestrator.core.states import RunState, RunType, TaskState
from orchestrator.runtime.attempt import TaskRun

# Our operators that cost little to import. The others are among a file's libraries.
_COMMON = ("empty", "python", "branching", "decorators", "decorated", "bash", "sensors")
# What the standard library imports only when it is first needed.
_LATE_IMPORTS = ("_strptime", "encodings.idna", "encodings.utf_8_sig", "unicodedata")
_REHEARSALS = 10


def warm() -> None:
    hook.install()
    for name in (*(f"orchestrator.operators.{each}" for each in _COMMON), *_LATE_IMPORTS):
        import_module(name)
    for path, names in table.modules().items():
        module = import_module(path)
        for name, (ours, our_name) in names.items():
            is_loaded = ours in sys.modules and our_name in vars(sys.modules[ours])
            if is_loaded and not absent.instead_of_removed(path, name):
                getattr(module, name)
    moment = timezone.convert_to_utc(datetime.now(UTC))
    macros.ds_add(moment.format("YYYY-MM-DD"), 1)
    _rehearse()


def _rehearse() -> None:
    """Python specialises code as it runs it. In a fork, that would copy each page it writes to."""
    from orchestrator.operators.decorators import task
    from orchestrator.operators.python import PythonOperator

    def work(text: str, ti: object = None) -> list[str]:
        return [text]

    now = datetime.now(UTC)
    source = Source("", "", DialectChoice(Dialect.AIRFLOW_3, ""))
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
    info = TaskInfo(task_id="first", state=TaskState.RUNNING, tries=1, max_tries=0)
    environment = set(os.environ)
    with host.using(inspecting=False), redirect_stdout(io.StringIO()):
        for _ in range(_REHEARSALS):
            with DAG("rehearsal", start_date=now, default_args={"retries": 1}):
                first = PythonOperator(task_id="first", python_callable=work, op_args=["{{ ds }}"])
                first >> [task(work)("")] >> task(work).expand(text=task(work)(""))
            TaskRun(Attempt(source=source, run=run, task=info, now=now), first).run()
    for name in os.environ.keys() - environment:
        del os.environ[name]
