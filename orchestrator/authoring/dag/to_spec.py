"""Converts a `DAG` into its `DagSpec`: the plain data that the cluster works from."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from inspect import cleandoc
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.assets.declared import alias_groups, asset_specs
from orchestrator.authoring.assets.definitions import outlet_uris
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.config.timezone import plain_utc
from orchestrator.authoring.dag.access_control import rights_by_role
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.dag.deadlines import as_alerts
from orchestrator.authoring.dag.details import describe
from orchestrator.authoring.graph.task_graph import errors_at_line
from orchestrator.authoring.params import ParamsDict
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.tasks.arguments import CHECKS, flag, time_limit, whole_number
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.mapped_operator import MappedOperator
from orchestrator.core.errors import BadInput
from orchestrator.core.spec import dag as spec
from orchestrator.core.spec.dag import DagSpec, Dialect, DialectChoice, TaskSpec
from orchestrator.core.spec.params import check_conf
from orchestrator.core.spec.schedule import Schedule
from orchestrator.core.states import RunType

_FLAGS = ("catchup", "fail_fast", "is_paused_upon_creation", "render_template_as_native_obj")


def to_spec(dag: DAG, file: str, choice: DialectChoice) -> DagSpec:
    """Check a DAG that a file has finished building, and return its spec."""
    with current.using(dialect=dag.dialect), errors_at_line(dag._line):
        dag.start_date, dag.end_date  # noqa: B018  (a fault in these is the DAG's, not a task's)
        for name in _FLAGS:
            flag(name, getattr(dag, name))
        for task in dag.tasks:
            with errors_at_line(task._line):
                _check_again(task)
        dag.validate()
        tasks = tuple(map(_task_spec, dag.tasks))
        schedule = _schedule(dag, dag.dialect)
        _check_schedule(dag, schedule)
        timeout = time_limit("dagrun_timeout", dag.dagrun_timeout)
        return DagSpec(
            dag_id=str(dag.dag_id),
            file=file,
            dialect=choice,
            tasks=tasks,
            groups=tuple(_group_specs(dag)),
            expansions={
                node.node_id or "": node._expansion.length()
                for node in dict.fromkeys(task._mapped_by() for task in dag.tasks)
                if node and node._expansion
            },
            edge_labels=tuple(
                spec.EdgeLabel(*edge, str(text)) for edge, text in dag._edge_labels.items()
            ),
            params=dag.params.to_specs(),
            assets=asset_specs(dag),
            asset_aliases=alias_groups(dag),
            schedule=schedule,
            other_schedule=_other_schedule(dag) if choice.guessed else None,
            starts_paused=_starts_paused(dag),
            max_active_runs=whole_number("max_active_runs", dag.max_active_runs, least=0),
            max_active_tasks=whole_number("max_active_tasks", dag.max_active_tasks, least=0),
            max_consecutive_failed_runs=whole_number(
                "max_consecutive_failed_dag_runs", dag.max_consecutive_failed_dag_runs, least=0
            ),
            run_timeout=timeout.total_seconds() if timeout else None,
            allowed_run_types=_allowed_run_types(dag, schedule),
            deadlines=tuple(alert.to_spec() for alert in as_alerts(dag.deadline) or ()),
            fail_fast=bool(dag.fail_fast),
            has_success_callback=dag.has_on_success_callback,
            has_failure_callback=dag.has_on_failure_callback,
            has_overrides=any(map(_has_strategy, dag.tasks)),
            access_control=rights_by_role(dag.access_control),
            line=dag._line,
            display_name=_text(dag.dag_display_name != dag.dag_id and dag.dag_display_name),
            description=_text(dag.description),
            doc=_document(dag.doc_md, dag),
            tags=tuple(sorted({str(tag) for tag in dag.tags or ()})),
            details=describe(dag),
        )


def _check_again(task: BaseOperator) -> None:
    """Check a task's arguments again, as a file may set them after it has made the operator."""
    if isinstance(task, MappedOperator):
        task.apply_partial_kwargs()
        for name in ("resources", "executor_config"):
            for value in task.values_by_index(name):
                CHECKS[name](name, value)
    for name in CHECKS.keys() & vars(task).keys():
        setattr(task, name, CHECKS[name](name, getattr(task, name)))
    task.set_xcomargs_dependencies()
    if task._params:
        ParamsDict(task._params).dump()  # if they have schemas, the validator becomes a library


def _sla(task: BaseOperator) -> float | None:
    if (
        task.sla
        and current.dialect() is Dialect.AIRFLOW_2
        and conf.getboolean("core", "check_slas")
    ):
        return (time_limit("sla", task.sla) or timedelta()).total_seconds()
    return None


def _task_spec(task: BaseOperator) -> TaskSpec:
    mapped_by = task._mapped_by()
    ignores_first = task.ignore_first_depends_on_past
    with errors_at_line(task._line):
        return TaskSpec(
            task_id=str(task.task_id),
            operator=task.operator_name,
            task_type=_text(task.task_type != task.operator_name and task.task_type),
            upstream=tuple(sorted(map(str, task.upstream_task_ids))),
            trigger_rule=spec.TriggerRule(task.trigger_rule),
            retry=_retry_policy(task),
            group=task.task_group.group_id if task.task_group else None,
            mapped_by=mapped_by.node_id if mapped_by else None,
            is_setup=bool(task.is_setup),
            is_teardown=bool(task.is_teardown),
            on_failure_fail_dagrun=bool(task.on_failure_fail_dagrun),
            is_empty=_is_empty(task),
            waits_in_slot=bool(task.waits_in_slot),
            reports_failure=bool(
                task.on_failure_callback
                or task.on_retry_callback
                or (task.email and (task.email_on_failure or task.email_on_retry))
            ),
            skips=task.skips,
            marker=task._marker,
            waits_for_dag=None if task._marker else _other_dag(task, "external_dag_id"),
            waits_for_tasks=None if task._marker else _awaited_tasks(task),
            triggers_dag=_other_dag(task, "trigger_dag_id"),
            queue=task.queue,
            pool=task.pool,
            pool_slots=task.pool_slots,
            priority_weight=task.priority_weight,
            weight_rule=spec.WeightRule.ABSOLUTE
            if _has_strategy(task)
            else spec.WeightRule(task.weight_rule),
            max_active_per_dag=task.max_active_tis_per_dag,
            max_active_per_run=task.max_active_tis_per_dagrun,
            depends_on_past=bool(task.depends_on_past or task.wait_for_downstream),
            wait_for_downstream=bool(task.wait_for_downstream),
            ignore_first_depends_on_past=(
                current.dialect() is Dialect.AIRFLOW_2
                if ignores_first is None
                else bool(ignores_first)
            ),
            start_date=_plain(task.start_date),
            end_date=_plain(task.end_date),
            sla=_sla(task),
            line=task._line,
            owner=str(task.owner),
            display_name=_text(task._display_name),
            doc=_document(task.doc_md, task.dag),
            plain_docs={
                name: cleandoc(str(text))
                for name in ("doc", "doc_rst", "doc_yaml", "doc_json")
                if (text := getattr(task, name))
            },
            outlets=outlet_uris(task.outlets),
        )


def _other_dag(task: BaseOperator, argument: str) -> str | None:
    """The DAG that an argument names, by which users' own sensors and triggers are found too."""
    given = task.partial_kwargs if isinstance(task, MappedOperator) else vars(task)
    return str(dag_id) if isinstance(dag_id := given.get(argument), str) else None


def _awaited_tasks(task: BaseOperator) -> tuple[str, ...] | None:
    if isinstance(task, MappedOperator) or not _other_dag(task, "external_dag_id"):
        return None
    given = vars(task)
    one = given.get("external_task_id") or given.get("external_task_group_id")
    names = [one] if one else given.get("external_task_ids") or ()
    if isinstance(names, list | tuple | set) and all(
        isinstance(name, str) and "{" not in name for name in names
    ):
        return tuple(sorted(map(str, names)))
    return None


def _has_strategy(task: BaseOperator) -> bool:
    return not isinstance(task.weight_rule, str)


def _retry_policy(task: BaseOperator) -> spec.RetryPolicy:
    backoff = task.retry_exponential_backoff
    doubles = backoff is True or (backoff and current.dialect() is Dialect.AIRFLOW_2)
    return spec.RetryPolicy(
        task.retries,
        max(0.0, task.retry_delay.total_seconds()),
        2.0 if doubles else float(backoff or 0),
        task.max_retry_delay.total_seconds() if task.max_retry_delay else None,
    )


def _is_empty(task: BaseOperator) -> bool:
    """Whether the task can succeed without running on a worker."""
    return bool(task.inherits_from_empty_operator) and not (
        task.on_execute_callback or task.on_success_callback or task.outlets or task.inlets
    )


def _group_specs(dag: DAG) -> Iterator[spec.GroupSpec]:
    for group_id, group in dag.task_group_dict.items():
        parent = group.parent_group.group_id if group.parent_group else None
        tooltip, doc = _text(group.tooltip) or "", _document(group.doc_md, dag)
        yield spec.GroupSpec(group_id, str(group.label), parent, tooltip, doc)


def _schedule(dag: DAG, dialect: Dialect) -> Schedule:
    earliest, latest, _ = dag._time_restriction
    return dag._as_schedule(dialect, earliest, latest)


def _other_schedule(dag: DAG) -> Schedule:
    """The schedule that the DAG would have in the other dialect, for when ours is a guess."""
    (other,) = set(Dialect) - {dag.dialect}
    return _schedule(dag, other)


def _check_schedule(dag: DAG, schedule: Schedule) -> None:
    if dag._schedule is NOTSET:
        return
    if schedule.timetable or schedule.assets:
        _check_defaults(dag)
    if schedule.timetable is None or not dag.timetable.can_be_scheduled:
        return
    has_start = dag.start_date or dag.default_args.get("start_date")
    if not has_start and (schedule.catchup or dag.dialect is Dialect.AIRFLOW_2):
        raise ValueError(f"DAG {dag.dag_id!r} has a schedule, so it needs a start_date.")
    if (most := dag.timetable.active_runs_limit) is not None and int(dag.max_active_runs) > most:
        raise ValueError(
            f"DAG {dag.dag_id!r} runs by {schedule.summary}, so it needs max_active_runs={most}."
        )


def _allowed_run_types(dag: DAG, schedule: Schedule) -> tuple[str, ...]:
    allowed = tuple(sorted(map(str, dag.allowed_run_types or ())))
    needed = {RunType.SCHEDULED: schedule.timetable, RunType.ASSET_TRIGGERED: schedule.assets}
    for run_type in [each for each in needed if needed[each]] or [RunType.MANUAL]:
        if allowed and run_type not in allowed:
            raise ValueError(f"With its schedule, allowed_run_types must include {run_type.name}.")
    return allowed


def _check_defaults(dag: DAG) -> None:
    try:
        check_conf(dag.params.to_specs(), {})
    except BadInput as error:
        raise ValueError(
            f"DAG {dag.dag_id!r} has a schedule, so each param needs a valid default. {error}"
        ) from None


def _starts_paused(dag: DAG) -> bool:
    if dag.is_paused_upon_creation is None:
        return bool(conf.getboolean("core", "dags_are_paused_at_creation"))
    return bool(dag.is_paused_upon_creation)


def _document(text: Any, dag: DAG) -> str | None:
    if isinstance(text, str) and (content := dag.get_doc_md(text)) != text:
        return content
    return _text(text and cleandoc(str(text)))


def _text(value: Any) -> str | None:
    return str(value) if value else None


def _plain(moment: datetime | None) -> datetime | None:
    return moment and plain_utc(moment)
