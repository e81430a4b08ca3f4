import random
from itertools import product

import pytest
from support.specs import DATE, dag, task

from orchestrator.core.lint.checks import lint
from orchestrator.core.reporting.run_summary import summarise
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.spec.dag import TriggerRule
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import RunState, RunType, TaskState

WAITS_FOR_TROUBLE = {"all_failed", "one_failed", "all_skipped"}
STARTS_EARLY = {"always", "one_success", "one_done"}


CHOOSES_ONE = b'BranchPythonOperator(task_id=name, python_callable=lambda: f"t{n}")'


def warned(spec, code):
    warnings = lint([spec], CHOOSES_ONE, DATE).warnings
    return {warning.task_id for warning in warnings if warning.code == code}


def play(graph, choices, failing=None):
    machine = RunMachine(graph, DATE, RunType.MANUAL)
    while ready := machine.take_ready():
        for instance in ready:
            if chosen := choices.get(instance.task_id):
                followed = {*chosen.split()} | graph.descendants(chosen.split())
                instance.skips = tuple(set(graph.children[instance.task_id]) - followed)
            failed = instance.task_id == failing
            machine.observe(instance, TaskState.FAILED if failed else TaskState.SUCCESS)
    return machine


def every_run(graph):
    branches = [t for t in graph.tasks if graph.tasks[t].skips and graph.children[t]]
    for chosen in product(*(graph.children[branch] for branch in branches)):
        yield play(graph, dict(zip(branches, chosen, strict=True)))


def random_graph(rng, branching, rules):
    tasks = []
    for number in range(rng.randint(3, 10)):
        earlier = [t.task_id for t in tasks]
        upstream = rng.sample(earlier, min(len(earlier), rng.choice([1, 1, 2, 2, 3])))
        skips = "branch" if rng.random() < branching * (3 if number == 0 else 1) else None
        rule = rng.choice([*rules, *["all_success"] * 16])
        if rule in STARTS_EARLY and any(t.skips for t in tasks if t.task_id in upstream):
            rule = "all_success"  # or it would race the branch, and one run would prove nothing
        tasks.append(task(f"t{number}", *upstream, rule=rule, skips=skips, line=1))
    return Graph(dag(*tasks))


def test_skipped_join_is_raised_exactly_when_running_every_choice_shows_it():
    rules = sorted(TriggerRule)
    with_warning = 0
    for seed in range(1500):
        graph = random_graph(random.Random(seed), 0.3, rules)
        ran = {
            i.task_id for run in every_run(graph) for i in run.instances() if i.state == "success"
        }
        shown = {
            name
            for name, spec in graph.tasks.items()
            if name not in ran
            and ran >= set(spec.upstream)
            and spec.trigger_rule not in WAITS_FOR_TROUBLE
        }
        assert warned(graph.spec, "skipped-join") == shown, f"seed {seed}"
        with_warning += bool(shown)
    assert 100 < with_warning < 1400


def test_masked_failure_is_raised_exactly_when_one_failure_leaves_the_run_green():
    rules = sorted(set(TriggerRule) - WAITS_FOR_TROUBLE)
    with_warning = 0
    for seed in range(500):
        graph = random_graph(random.Random(seed), 0, rules)
        shown = any(play(graph, {}, name).result() is RunState.SUCCESS for name in graph.tasks)
        assert bool(warned(graph.spec, "masked-failure")) == shown, f"seed {seed}"
        with_warning += shown
    assert 50 < with_warning < 450


def diamonds(count, last_rule):
    tasks = [task("join0")]
    for n in range(1, count + 1):
        rule = last_rule if n == count else "none_failed_min_one_success"
        tasks += [
            task(f"choose{n}", f"join{n - 1}", skips="branch", line=1),
            task(f"left{n}", f"choose{n}"),
            task(f"right{n}", f"choose{n}"),
            task(f"join{n}", f"left{n}", f"right{n}", rule=rule),
        ]
    return dag(*tasks)


def test_one_bad_join_is_found_below_250_branches():
    assert warned(diamonds(250, "all_success"), "skipped-join") == {"join250"}


@pytest.mark.parametrize("rule", ["none_failed_min_one_success", "none_failed", "one_success"])
def test_a_mended_join_gets_no_warning(rule):
    assert lint([diamonds(2, rule)], CHOOSES_ONE, DATE).warnings == []


def test_a_green_run_names_a_skipped_join_but_not_the_path_that_was_not_chosen():
    spec = diamonds(1, "all_success")
    graph = Graph(dag(*spec.tasks, task("in_one_arm", "right1", "join0")))
    run = play(graph, {"choose1": "left1"})
    assert (run.result(), summarise(run)) == ("success", "the join join1 was skipped")
    assert summarise(play(Graph(diamonds(1, "none_failed")), {"choose1": "left1"})) is None


def test_a_run_whose_branch_chose_several_tasks_is_not_flagged_for_a_join_of_others():
    arms = (task(name, "choose") for name in "abc")
    graph = Graph(dag(task("choose", skips="branch"), *arms, task("bc", "b", "c")))
    assert summarise(play(graph, {"choose": "a b"})) is None
    assert summarise(play(graph, {"choose": "b"})) == "the join bc was skipped"
