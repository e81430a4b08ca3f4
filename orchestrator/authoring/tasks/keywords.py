"""The keyword arguments that every operator takes, as type checkers see them in `**kwargs`.

Each has the types that may be given, which `arguments.py` then checks and converts.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Required, TypedDict

if TYPE_CHECKING:
    from orchestrator.authoring.dag.dag import DAG
    from orchestrator.authoring.graph.task_group import TaskGroup

Callbacks = Callable[..., Any] | Sequence[Callable[..., Any]] | None


class SettingKeywords(TypedDict, total=False):
    """Those that `BaseOperator.__init__` does not name."""

    owner: str
    email: str | Iterable[str] | None
    email_on_retry: bool
    email_on_failure: bool
    retries: int | None
    retry_delay: timedelta | float | None
    retry_exponential_backoff: bool | float
    max_retry_delay: timedelta | float | None
    retry_policy: Any
    execution_timeout: timedelta | None
    sla: timedelta | None
    start_date: datetime | str | None
    end_date: datetime | str | None

    trigger_rule: str
    depends_on_past: bool
    ignore_first_depends_on_past: bool
    wait_for_past_depends_before_skipping: bool
    wait_for_downstream: bool

    queue: str | None
    pool: str | None
    pool_slots: int
    priority_weight: int
    weight_rule: Any
    max_active_tis_per_dag: int | None
    max_active_tis_per_dagrun: int | None
    task_concurrency: int | None
    executor: str | None
    executor_config: Mapping[str, Any] | None
    resources: Any
    run_as_user: str | None

    on_execute_callback: Callbacks
    on_success_callback: Callbacks
    on_failure_callback: Callbacks
    on_retry_callback: Callbacks
    on_skipped_callback: Callbacks
    pre_execute: Callable[..., Any] | None
    post_execute: Callable[..., Any] | None

    inlets: Any
    outlets: Any
    do_xcom_push: bool
    multiple_outputs: bool | None
    render_template_as_native_obj: bool | None
    map_index_template: str | None
    allow_nested_operators: bool
    logger_name: str | None

    task_display_name: str | None
    doc: str | None
    doc_md: str | None
    doc_json: str | None
    doc_yaml: str | None
    doc_rst: str | None


class TaskKeywords(SettingKeywords, total=False):
    """All but `task_id`, which a decorator can do without."""

    dag: "DAG | None"
    task_group: "TaskGroup | None"
    params: Mapping[str, Any] | None
    default_args: Mapping[str, Any] | None


class OperatorKeywords(TaskKeywords, total=False):
    """All those of `BaseOperator`."""

    task_id: Required[str]
