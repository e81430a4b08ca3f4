"""What Airflow lets code ask of an operator, beyond its arguments and its relatives."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any

from orchestrator.authoring.attributes import INTERNAL, overridable_property, unsupported_attributes
from orchestrator.authoring.config.timezone import utcnow
from orchestrator.authoring.context.callables import parameters_of
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.extensions import plugins

if TYPE_CHECKING:
    from orchestrator.authoring.context.task_instance import TaskInstance


def _has(name: str) -> overridable_property[bool]:
    return overridable_property(lambda task: bool(getattr(task, name)))


@unsupported_attributes(
    "task",
    {
        "Use dag.test(), or call its execute().": "run",
        "Use `orchestrator tasks clear`.": "clear",
        "Use a sensor or a short circuit.": "deps",
        "Use ti.map_index, or the length of the list.": (
            "get_mapped_ti_count get_parse_time_mapped_ti_count"
        ),
        "Wait for a person with a sensor.": "resume_with_input",
        INTERNAL: (
            "HIDE_ATTRS_FROM_UI deserialization_allowed_class_fields expand_mapped_task "
            "expand_start_from_trigger expand_start_trigger_args get_serialized_fields "
            "serialize_for_task_group unmap update_relative"
        ),
    },
)
class OperatorQueries:
    """The part of `BaseOperator` that only users' code and providers ask for."""

    subdag = None
    is_async = returns_dag_result = supports_lineage = False
    overwrite_rtif_after_execution = False

    has_retry_policy = _has("retry_policy")
    has_on_execute_callback = _has("on_execute_callback")
    has_on_success_callback = _has("on_success_callback")
    has_on_failure_callback = _has("on_failure_callback")
    has_on_retry_callback = _has("on_retry_callback")
    has_on_skipped_callback = _has("on_skipped_callback")
    inherits_from_skipmixin = overridable_property(lambda task: hasattr(task, "skip_all_except"))
    task_concurrency = overridable_property(lambda task: task.max_active_tis_per_dag)
    default_args = overridable_property(lambda task: dict(task._default_args or {}))

    @overridable_property
    def operator_extra_link_dict(self: Any) -> dict[str, Any]:
        """Its own links by name, and those that plugins have for its class, which win."""
        offered = (link for plugin in plugins.in_use() for link in plugin.operator_extra_links)
        theirs = (link for link in offered if self.operator_class in (link.operators or ()))
        return {link.name: link for link in (*self.operator_extra_links, *theirs)}

    @overridable_property
    def global_operator_extra_link_dict(self: Any) -> dict[str, Any]:
        links = (link for plugin in plugins.in_use() for link in plugin.global_operator_extra_links)
        return {link.name: link for link in links}

    @overridable_property
    def extra_links(self: Any) -> list[str]:
        return sorted({*self.operator_extra_link_dict, *self.global_operator_extra_link_dict})

    def get_extra_links(self: Any, ti: TaskInstance, link_name: str) -> Any:
        links = self.global_operator_extra_link_dict | self.operator_extra_link_dict
        if (link := links.get(link_name)) is None:
            return None
        positional, by_keyword, _ = parameters_of(link.get_link)
        if len(positional) > 1 and "ti_key" not in (*positional, *by_keyword):  # before Airflow 2.3
            return link.get_link(self, ti.logical_date)
        return link.get_link(self, ti_key=ti.key)

    def get_inlet_defs(self: Any) -> Any:
        return self.inlets

    def get_outlet_defs(self: Any) -> Any:
        return self.outlets

    def get_needs_expansion(self: Any) -> bool:
        return self._mapped_by() is not None

    def iter_mapped_task_groups(self: Any) -> Iterator[Any]:
        return self.task_group.iter_mapped_task_groups() if self.task_group else iter(())

    def iter_mapped_dependants(self: Any) -> Iterator[Any]:
        """The tasks and groups that are mapped over its result."""
        for node in dict.fromkeys(task._mapped_by() for task in self.downstream_list):
            if node and self.task_id in node._expansion.producers():
                yield node

    def get_task_instances(
        self: Any,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        session: Any = None,
    ) -> list[TaskInstance]:
        dates: Any = {"logical_start_date": start_date, "logical_end_date": end_date or utcnow()}
        runs = DagRun.find(self.dag_id, **dates)
        return [ti for run in runs for ti in run._instances(self.task_id)]

    def dry_run(self: Any) -> None:
        for name in self.template_fields:
            if (value := getattr(self, name)) and isinstance(value, str):
                self.log.info("%s: %s", name, value)
