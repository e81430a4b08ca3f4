"""Makes the warnings about the DAGs of one file, each with its place and its fix."""

import ast
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.lint.branch_choices import Choice, Unnamed
from orchestrator.core.lint.hidden_failures import hidden_failures
from orchestrator.core.lint.names import Reader, lines_of
from orchestrator.core.lint.reachability import Reachability
from orchestrator.core.lint.source import SourceFile
from orchestrator.core.spec.dag import DagSpec, TaskSpec, TriggerRule
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.core.wording import JOIN_RULE, listed

_MANY_RUNS = 100


class Linted(NamedTuple):
    """The result of `lint`."""

    specs: tuple[DagSpec, ...]  # with what only the source shows of each task
    warnings: list[LoadWarning]


def lint(
    specs: Sequence[DagSpec], text: bytes, now: datetime, read: Reader = lambda _: None
) -> Linted:
    """Check the DAGs of one file. `text` is that file, and `read` gives those that it imports."""
    source, graphs = SourceFile(specs[0].file, text, read), [Graph(spec) for spec in specs]
    choices = {
        graph: {t.task_id: source.choices_of(t) for t in graph.spec.tasks if t.skips == "branch"}
        for graph in graphs
    }
    warnings = [*_moving_start_dates(specs, source), *_stray_choices(choices)]
    for graph in graphs:
        warnings += _lost_tasks(graph, source, choices[graph])
        warnings += _catch_up(graph.spec, now)
        warnings += _missing_dates(graph.spec, source)
    in_order = sorted(dict.fromkeys(warnings), key=lambda warning: warning.line or 0)
    return Linted(_with_source_facts(source, choices), in_order)


def _with_source_facts(
    source: SourceFile, choices: dict[Graph, dict[str, list[Choice]]]
) -> tuple[DagSpec, ...]:
    """Return the specs with each task's fingerprint, and what else a branch could choose."""
    fingerprints = iter(source.fingerprints([t for graph in choices for t in graph.spec.tasks]))

    def noted(graph: Graph, task: TaskSpec) -> TaskSpec:
        offered = choices[graph].get(task.task_id, ())
        seen = (c for c in offered if c.of not in (Unnamed.ONE, Unnamed.UNSEEN))
        chosen = {tuple(sorted(_chosen(graph, task.task_id, choice))) for choice in seen}
        combinations = tuple(sorted(ids for ids in chosen if len(ids) > 1))
        return replace(task, fingerprint=next(fingerprints), combinations=combinations)

    return tuple(
        replace(graph.spec, tasks=tuple(noted(graph, task) for task in graph.spec.tasks))
        for graph in choices
    )


def _about(graph: Graph, task_id: str, code: str, message: str, line: int | None) -> LoadWarning:
    spec = graph.spec
    return LoadWarning(code, message, spec.file, line or spec.line, spec.dag_id, task_id)


def _lost_tasks(
    graph: Graph, source: SourceFile, choices: dict[str, list[Choice]]
) -> Iterator[LoadWarning]:
    """Warn of joins that can never run, and of failures that leave the run green."""
    if not choices and all(t.trigger_rule is TriggerRule.ALL_SUCCESS for t in graph.spec.tasks):
        return
    combinations = {
        branch: [_chosen(graph, branch, choice) for choice in seen if choice.of is not Unnamed.ONE]
        for branch, seen in choices.items()
    }
    reach = Reachability(graph, combinations)
    for task_id in reach.skipped_joins():
        task = graph.tasks[task_id]
        message = (
            f"{task_id} will never run, and the run will still be green: a branch always skips "
            f"one of {listed(task.upstream)}, and the rule {task.trigger_rule} passes that on. "
            f"Give it trigger_rule='{JOIN_RULE}'."
        )
        yield _about(graph, task_id, "skipped-join", message, source.line_of(task))
    for task_id, hidden in hidden_failures(graph, reach, source.fails_on_purpose).items():
        task = graph.tasks[task_id]
        fix = f"Add a last task with the default rule directly below {listed(hidden)}"
        if task.trigger_rule is TriggerRule.ALL_DONE:
            fix += f", or make {task_id} a teardown with .as_teardown()"
        message = (
            f"{listed(hidden, 'or')} can fail while the run ends green: only the last tasks "
            f"decide a run's state, and the rule {task.trigger_rule} of {task_id} does not pass "
            f"a failure on. {fix}."
        )
        yield _about(graph, task_id, "masked-failure", message, source.line_of(task))


def _members(graph: Graph, name: str) -> set[str]:
    try:
        return set(graph.members(name))
    except NotFound:
        return set()


def _chosen(graph: Graph, branch: str, choice: Choice) -> set[str]:
    """Return the children of a branch that a choice selects: all, if its ids are unknown."""
    children = set(graph.children[branch])
    if isinstance(choice.of, Unnamed):
        return children
    return {task_id for name in choice.of for task_id in _members(graph, name) & children}


def _stray_choices(choices: dict[Graph, dict[str, list[Choice]]]) -> Iterator[LoadWarning]:
    """Warn of each id that a branch returns, but that is not directly below it."""
    stray: list[tuple[Graph, str, str, int]] = []
    # One function may serve several branches, and have an answer for each.
    in_place: set[tuple[str, int]] = set()
    for graph, branches in choices.items():
        for branch, choice in ((b, c) for b, seen in branches.items() for c in seen):
            # A function of another file may have answers for DAGs that are not to be seen here.
            if isinstance(choice.of, Unnamed) or choice.line is None:
                continue
            chosen = _chosen(graph, branch, choice)
            for name in choice.of:
                members = _members(graph, name)
                if members & chosen or members & graph.descendants(chosen):
                    in_place.add((name, choice.line))
                else:
                    stray.append((graph, branch, name, choice.line))
    for graph, branch, name, line in stray:
        if (name, line) not in in_place:
            yield _about(graph, branch, "branch-target", _why_stray(graph, branch, name), line)


def _why_stray(graph: Graph, branch: str, name: str) -> str:
    children = graph.children[branch]
    below = f"Return {listed(children, 'or')}" if children else "Put a task below it"
    if _members(graph, name):
        return (
            f"{branch} returns {name!r}, which is not directly below it, so the tasks that are "
            f"will be skipped. {below}, or add {branch} >> {name}."
        )
    in_a_group = next((child for child in children if child.endswith(f".{name}")), name)
    hint = did_you_mean(in_a_group, children) or f" {below}."
    return f"{branch} returns {name!r}, which is no task's id, so it will fail.{hint}"


def _moving_start_dates(specs: Sequence[DagSpec], source: SourceFile) -> Iterator[LoadWarning]:
    for call, clock in source.moving_start_dates():
        meant = [spec for spec in specs if spec.line in lines_of(call)] or specs
        message = (
            f"start_date comes from {ast.unparse(clock)}, so it moves each time the file is "
            "loaded, and runs are missed or never come due. "
            "Use a fixed date, such as datetime(2025, 1, 1)."
        )
        dag_id = meant[0].dag_id if len(meant) == 1 else None
        line = (clock if source.holds(clock) else call).lineno
        yield LoadWarning("moving-start-date", message, specs[0].file, line, dag_id)


def _missing_dates(spec: DagSpec, source: SourceFile) -> Iterator[LoadWarning]:
    """Warn of the tasks that need a date which the runs that assets start do not have."""
    if not (spec.schedule.assets and spec.dialect.is_surely_3):
        return
    for task in spec.tasks:
        if name := source.date_needed_by(task):
            message = (
                f"{task.task_id} needs {name}, so it will fail when assets start the run: in "
                "Airflow 3 that has no logical date. Use dag_run.run_after, as in "
                "{{ dag_run.run_after | ds }}."
            )
            line = source.line_of(task)
            yield LoadWarning(
                "no-logical-date", message, spec.file, line, spec.dag_id, task.task_id
            )


def _catch_up(spec: DagSpec, now: datetime) -> Iterator[LoadWarning]:
    """Warn if the DAG will catch up on very many runs when it is first unpaused."""
    schedule = spec.schedule
    if not (schedule.catchup and schedule.timetable and schedule.start_date):
        return
    from orchestrator.core.scheduling.timetables import runs_between

    end = min(now, schedule.end_date or now)
    first = list(islice(runs_between(schedule, schedule.start_date, end), _MANY_RUNS + 1))
    if len(first) <= _MANY_RUNS:
        return
    start = first[0].logical_date
    estimate = _MANY_RUNS * (end - start) / (first[-1].logical_date - start)
    message = (
        f"When it is first unpaused, {spec.dag_id} will catch up on about "
        f"{float(f'{estimate:.2g}'):,.0f} runs, from {start:%Y-%m-%d} on. "
        "Set catchup=False or a later start_date; `dags backfill` runs old dates on request."
    )
    yield LoadWarning("large-catchup", message, spec.file, spec.line, spec.dag_id)
