"""Tasks that decide which of the tasks after them are skipped."""

from collections.abc import Iterable
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.core.errors import did_you_mean
from orchestrator.core.records import UNMAPPED
from orchestrator.core.spec.dag import Dialect


class SkipMixin:
    """Lets an operator skip other tasks. The skips take effect if its own task succeeds."""

    def skip(self, *args: Any, tasks: Iterable[Any] | None = None, **named: Any) -> None:
        """Skip tasks. Airflow 2 passes (dag_run, execution_date, tasks), and 3 (ti, tasks)."""
        if tasks is None:
            tasks = args[2] if len(args) > 2 else args[1]
        ti = named.get("ti") or current.get_current_context()["ti"]
        _skip_tasks(ti, [task.task_id for task in tasks or ()])

    def skip_all_except(self, ti: Any, branch_task_ids: str | Iterable[str] | None) -> None:
        """Skip the direct children that are neither chosen nor after a chosen task."""
        followed = set()
        for task in _chosen_tasks(ti.task, branch_task_ids):
            followed |= {task.task_id} | task.get_flat_relative_ids()
        _skip_tasks(ti, ti.task.downstream_task_ids - followed)


class BranchMixIn(SkipMixin):
    """Lets an operator follow some of its children, and skip the others."""

    skips: Any = "branch"

    def do_branch(self, context: Any, branches_to_execute: str | Iterable[str] | None) -> Any:
        chosen: Any = branches_to_execute
        if isinstance(chosen, Iterable) and not isinstance(chosen, str | list | tuple | set):
            chosen = list(chosen)
        task_log.info("Following %s", chosen)
        self.skip_all_except(context["ti"], chosen)
        return result_of_skipping(context["ti"], chosen)


class BaseBranchOperator(BranchMixIn, BaseOperator):
    """The base of branches. A subclass returns the ids to follow from `choose_branch`."""

    def choose_branch(self, context: Any) -> str | Iterable[str] | None:
        raise NotImplementedError(f"{self.task_type} has no choose_branch() method.")

    def execute(self, context: Any) -> Any:
        return self.do_branch(context, self.choose_branch(context))


def ends_by_skipping(ti: Any) -> bool:
    """Whether skipping others leaves the task without a result and without `post_execute`.

    That is so for an unmapped task in Airflow 3.
    """
    return (
        current.dialect() is Dialect.AIRFLOW_3
        and bool(ti.tasks_to_skip)
        and ti.map_index == UNMAPPED
    )


def result_of_skipping(ti: Any, result: Any) -> Any:
    return None if ends_by_skipping(ti) else result


def _skip_tasks(ti: Any, task_ids: Iterable[str]) -> None:
    if ids := sorted(task_ids):
        task_log.info("Skipping %s", ", ".join(ids))
        ti.skip_on_success(ids)


def _chosen_tasks(branch: BaseOperator, chosen: Any) -> list[BaseOperator]:
    """The tasks that a branch has named. A group stands for its first tasks."""
    if chosen is None:
        return []
    names = chosen if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    dag, tasks = branch.dag, []
    for name in names:
        if not isinstance(name, str):
            raise AirflowException(
                f"A branch must return a task id, a list of them or None, not {name!r:.60}."
            )
        if name in dag.task_group_dict:
            tasks += dag.task_group_dict[name].roots
        elif name in dag.task_dict:
            tasks.append(dag.task_dict[name])
        else:
            in_a_group = [id for id in branch.downstream_task_ids if id.endswith(f".{name}")]
            hint = did_you_mean(in_a_group[0] if in_a_group else name, dag.task_dict)
            raise AirflowException(f"The branch chose {name!r}, which is no task's id.{hint}")
    return tasks
