"""Stand-ins for Airflow's database tables and sessions.

They can be imported, for type hints and for code that only passes a session along. Methods that can
be answered without the tables work; a query raises `Unsupported`.
"""

import json
from collections.abc import Callable
from datetime import datetime
from functools import wraps
from types import SimpleNamespace
from typing import Any, NoReturn, Self

from orchestrator.airflow_compat.shims.rendered_fields import RenderedTaskInstanceFields, StoredRow
from orchestrator.authoring import current
from orchestrator.authoring.config.timezone import plain_utc
from orchestrator.authoring.context import xcom_pull
from orchestrator.authoring.context.callables import parameters_of
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.xcom_backends import Airflow2BaseXCom, configured
from orchestrator.authoring.exceptions import (
    NO_TABLES,
    NotATable,
    Unsupported,
    unsupported_function,
)
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.core.records import RETURN_KEY
from orchestrator.protocol.questions import DescribeDag, TriggerRun

NEW_SESSION: Any = None


def _refuse(what: str) -> NoReturn:
    raise Unsupported(f"{what} is not supported. {NO_TABLES}")


class Session:
    """A database session that can be passed along, and refuses every query."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        _refuse(f"session.{name}")

    def query(self, *entities: Any) -> StoredRow:
        return StoredRow() if StoredRow.is_meant_by(entities) else _refuse("session.query")

    def add(self, row: object) -> None:
        if not isinstance(row, RenderedTaskInstanceFields):
            _refuse("session.add")
        row.write()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def close(self) -> None:
        """Do nothing, since nothing can have been written."""

    commit = rollback = flush = close


create_session = Session


def provide_session(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function so that it gets a `Session` if the caller gives none."""
    positional = list(parameters_of(function)[0])

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if "session" not in positional[: len(args)]:
            kwargs.setdefault("session", Session())
        return function(*args, **kwargs)

    return call


def configure_orm(*args: Any, **kwargs: Any) -> None:
    """Do nothing. Listeners call this in the processes that they start."""


def initdb(*args: Any, **kwargs: Any) -> None:
    """Do nothing. Test suites call this first, and here they have no database to prepare."""


class _TableType(NotATable):
    """The type of a table's class, which refuses to make rows."""

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        _refuse(f"{cls.__name__}()")


class DagModel(metaclass=_TableType):
    """Airflow's table of DAGs. Only looking one up by its id works."""

    @staticmethod
    def get_dagmodel(dag_id: str, session: Any = None) -> SimpleNamespace | None:
        status = current.supervisor().ask(DescribeDag(dag_id))
        if status is None:
            return None
        return SimpleNamespace(
            dag_id=dag_id,
            is_paused=status.paused,
            is_active=True,
            description=status.spec.description,
            get_is_paused=lambda: status.paused,
        )

    get_current = get_dagmodel


class XCom(Airflow2BaseXCom, metaclass=_TableType):
    """Airflow's table of XComs, which is read and written through the backend in use."""

    @staticmethod
    def serialize_value(value: Any, **place: Any) -> Any:
        return (configured() or Airflow2BaseXCom).serialize_value(value, **place)

    @staticmethod
    def deserialize_value(result: Any) -> Any:
        return (configured() or Airflow2BaseXCom).deserialize_value(result)

    @staticmethod
    def get_one(
        execution_date: datetime | None = None,
        key: str | None = RETURN_KEY,
        task_id: str | None = None,
        dag_id: str | None = None,
        include_prior_dates: bool = False,
        session: Any = None,
        *,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> Any:
        dag_id = dag_id or current.get_current_context()["ti"].dag_id
        if run_id is None:
            runs = DagRun.find(dag_id, execution_date=execution_date or ())
            if not runs:
                return None
            run_id = runs[0].run_id
        return xcom_pull.pull(
            current.supervisor(),
            dag_id,
            run_id,
            puller=task_id or "",
            task_ids=task_id,
            key=key,
            map_indexes=NOTSET if map_index is None else map_index,
            include_prior_dates=include_prior_dates,
            default=None,
        )

    @classmethod
    def get_value(cls, *, ti_key: Any, key: str | None = None, session: Any = None) -> Any:
        return cls.get_one(
            None,
            key,
            ti_key.task_id,
            ti_key.dag_id,
            run_id=ti_key.run_id,
            map_index=ti_key.map_index,
        )


DagTag = _TableType("DagTag", (), {})
Job = _TableType("Job", (), {})
Log = _TableType("Log", (), {})
ParseImportError = _TableType("ParseImportError", (), {})
Pool = _TableType("Pool", (), {})
SlaMiss = _TableType("SlaMiss", (), {})
TaskFail = _TableType("TaskFail", (), {})
TaskReschedule = _TableType("TaskReschedule", (), {})

clear_task_instances = unsupported_function(
    "clear_task_instances()", "Use `orchestrator tasks clear`."
)


def get_last_dagrun(
    dag_id: str, session: Any = None, include_externally_triggered: bool = False
) -> DagRun | None:
    return DagRun.latest(dag_id, manual_too=include_externally_triggered)


def trigger_dag(
    dag_id: str,
    run_id: str | None = None,
    conf: dict[str, Any] | str | None = None,
    execution_date: datetime | None = None,
    replace_microseconds: bool = True,
    session: Any = None,
    *,
    logical_date: datetime | None = None,
) -> DagRun:
    execution_date = execution_date or logical_date
    if execution_date and replace_microseconds:
        execution_date = execution_date.replace(microsecond=0)
    text = conf if isinstance(conf, str) else json.dumps(conf or {})
    date = execution_date and plain_utc(execution_date)
    return DagRun.from_info(current.supervisor().ask(TriggerRun(dag_id, run_id, date, text)))


class SerializedBaseOperator:
    """The kind of operator that Airflow's scheduler has. Here listeners get the real one."""


class SerializedMappedOperator:
    """The same for a mapped task."""
