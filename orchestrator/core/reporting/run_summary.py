"""Words the reason of a run that has ended: what went wrong in it, which its state may hide."""

from orchestrator.core.lint.reachability import skipped_joins
from orchestrator.core.run_commands.rules import RUN_STOPPED
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.runs.task_node import TaskNode
from orchestrator.core.states import TaskState
from orchestrator.core.wording import listed


def summarise(machine: RunMachine, refresh_error: str | None = None) -> str | None:
    """Say what failed or was cut off, and which joins a branch skipped by accident."""
    failed = [i.name for i in machine.instances() if i.state is TaskState.FAILED]
    joins = [name for name, node in machine.nodes.items() if _is_half_reached(node)]
    if joins:  # and no other choice of a branch would have let them run
        lost = skipped_joins(machine.graph, machine.instances())
        joins = [name for name in joins if name in lost]
    parts = [f"{listed(failed)} failed"] if failed else []
    if not failed and (cut_off := [i.name for i in machine.instances() if i.cause == RUN_STOPPED]):
        parts.append(f"an earlier stop of the run skipped {listed(cut_off)}")
    if len(joins) == 1:
        parts.append(f"the join {joins[0]} was skipped")
    elif joins:
        parts.append(f"the joins {listed(joins)} were skipped")
    if cut_off := _skipped_for_anothers_dates(machine):
        parts.append(f"{listed(cut_off)} did not run, as a task above is outside its own dates")
    if machine.graph.spec.can_change_any_time and not machine.nodes:
        parts.append("its file found no task to make")
    if refresh_error:
        cause = refresh_error.rstrip(".")
        parts.append(f"its graph may be out of date, as its file did not load again ({cause})")
    return ", and ".join(parts) or None


def summarise_cancel(machine: RunMachine, actor: str) -> str:
    """Say who cancelled the run, and which teardowns then failed by themselves."""
    failed = [
        instance.name
        for instance in machine.instances()
        if instance.state is TaskState.FAILED and instance.token is not None
        if machine.graph.tasks[instance.task_id].is_teardown
    ]
    return f"cancelled by {actor}" + (
        f", and the teardown {listed(failed)} failed" if failed else ""
    )


def _skipped_for_anothers_dates(machine: RunMachine) -> list[str]:
    """Return the tasks that were skipped because a parent is outside its own dates.

    Airflow leaves such a task without a parent's instance, and fails the run.
    """
    dated = machine.outside_dates
    skipped = (i for i in machine.instances() if i.state is TaskState.SKIPPED) if dated else ()
    return [i.name for i in skipped if i.cause in dated and i.task_id not in dated]


def _is_half_reached(node: TaskNode) -> bool:
    """Whether the task was skipped although one path to it ran."""
    return bool(
        node.own.skipped
        and not node.own.success
        and any(parent.own.success for parent in node.parents)
        and any(parent.own.skipped for parent in node.parents)
    )
