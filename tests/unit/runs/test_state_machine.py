import copy
import random
from datetime import timedelta

import pytest
from support.specs import DATE, dag, random_dag, task

from orchestrator.core import limits
from orchestrator.core.run_commands import rules
from orchestrator.core.run_commands.commands import Selection
from orchestrator.core.runs import trigger_rules
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.spec.dag import WeightRule
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.mapping import Combined, Fixed, ResultOf
from orchestrator.core.states import FINAL_STATES, RunState, RunType, TaskState

SUCCESS, FAILED, SKIPPED = TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED


def start(spec, run_type=RunType.MANUAL, instances=()):
    return RunMachine(Graph(spec), DATE, run_type, instances)


def states(machine):
    return {instance.name: instance.state for instance in machine.instances()}


def finish(machine, name, state=SUCCESS, length=1):
    (instance,) = (i for i in machine.instances() if i.name == name)
    assert instance.state is TaskState.SCHEDULED
    instance.length = length
    machine.observe(instance, state)


def play(seed, *, rebuild):
    rng = random.Random(seed)
    spec = random_dag(rng, 12)
    machine = start(spec)
    while ready := sorted(n for n, state in states(machine).items() if state == "scheduled"):
        assert machine.result() is None
        name = rng.choice(ready)
        instance = next(i for i in machine.instances() if i.name == name)
        if machine.graph.tasks[instance.task_id].skips:
            children = machine.graph.children[instance.task_id]
            instance.skips = tuple(child for child in children if rng.random() < 0.5)
        finish(machine, name, rng.choice([SUCCESS] * 5 + [FAILED, SKIPPED]), rng.randint(0, 3))
        if rebuild:
            machine = start(spec, instances=copy.deepcopy(list(machine.instances())))
            assert not machine.take_changed(), "the machine had left something undecided"
    return machine


def test_every_run_ends_and_can_be_rebuilt_from_its_instances_at_any_point():
    for seed in range(600):
        machine = play(seed, rebuild=False)
        assert set(states(machine).values()) <= FINAL_STATES, seed
        assert machine.result() is not None, seed
        assert states(play(seed, rebuild=True)) == states(machine), seed


def test_the_work_for_a_wide_mapping_grows_with_its_width_and_no_faster(monkeypatch):
    decisions = []
    decide = trigger_rules.decide
    monkeypatch.setattr(trigger_rules, "decide", lambda *a: decisions.append(1) or decide(*a))
    spec = dag(
        task("a", mapped_by="a"),
        task("b", "a", mapped_by="b"),
        expansions={"a": Fixed(2000), "b": Fixed(2000)},
    )
    machine = start(spec)
    while ready := machine.take_ready():
        for instance in ready:
            machine.observe(instance, SUCCESS)
    assert machine.result() is RunState.SUCCESS
    assert len(decisions) < 5 * 4000


def test_a_mapping_past_the_limit_fails_with_the_limit_and_makes_no_instances():
    square = Combined("product", (ResultOf("a"), ResultOf("a")))
    machine = start(dag(task("a"), task("b", "a", mapped_by="b"), expansions={"b": square}))
    finish(machine, "a", length=10_000)
    _, b = machine.instances()
    assert b.state is FAILED and f"{limits.MAP_LENGTH:,}" in b.reason


@pytest.mark.parametrize(
    ("length", "wanted"),
    [
        (3, ["scheduled"] * 3),
        (1, ["scheduled", "removed"]),
        (0, ["skipped", "removed"]),
    ],
)
def test_a_cleared_mapping_takes_the_length_of_its_new_input(length, wanted):
    spec = dag(task("a"), task("b", "a", mapped_by="b"), expansions={"b": ResultOf("a")})
    machine = start(spec)
    for name in ("a", "b[0]", "b[1]"):
        finish(machine, name, length=2)
    instances = list(machine.instances())
    for instance in rules.to_clear(machine.graph, instances, Selection("a", downstream=True)):
        rules.reset(instance, machine.graph)
    machine = start(spec, instances=instances)
    finish(machine, "a", length=length)
    assert list(states(machine).values())[1:] == wanted


def test_a_setup_further_up_holds_back_even_a_task_that_runs_after_anything():
    machine = start(
        dag(
            task("setup", is_setup=True),
            task("work", "setup"),
            task("more", "work", rule="all_done"),
        )
    )
    finish(machine, "setup", FAILED)
    assert states(machine)["more"] is TaskState.UPSTREAM_FAILED


def test_a_task_whose_dates_leave_the_run_out_is_skipped_and_says_so():
    machine = start(dag(task("old"), task("new", start_date=DATE + timedelta(1))))
    old, new = machine.instances()
    assert (old.state, new.state) == (TaskState.SCHEDULED, SKIPPED)
    assert "start_date" in new.reason


def test_a_manual_run_before_the_start_date_is_no_green_run_of_nothing():
    machine = start(dag(task("only", start_date=DATE + timedelta(1))))
    assert states(machine) == {"only": TaskState.SCHEDULED}


def test_a_tasks_weight_is_the_sum_over_what_its_rule_reaches():
    for seed in range(100):
        rng = random.Random(seed)
        tasks = [
            task(
                t.task_id,
                *t.upstream,
                priority_weight=rng.randint(-2, 5),
                weight_rule=rng.choice(list(WeightRule)),
            )
            for t in random_dag(rng, 15, mapping=False).tasks
        ]
        graph = Graph(dag(*tasks))
        reach = {"downstream": graph.descendants, "upstream": graph.ancestors}
        for t in tasks:
            others = reach[t.weight_rule]([t.task_id]) if t.weight_rule in reach else ()
            total = t.priority_weight + sum(graph.tasks[o].priority_weight for o in others)
            assert graph.weights[t.task_id] == total, seed


def test_a_teardown_waits_for_work_that_a_failure_elsewhere_has_not_stopped():
    machine = start(
        dag(
            task("setup", is_setup=True),
            task("quick", "setup"),
            task("slow", "setup"),
            task("join", "quick", "slow"),
            task("teardown", "setup", "join", rule="all_done_setup_success", is_teardown=True),
        )
    )
    finish(machine, "setup")
    finish(machine, "quick", FAILED)
    assert states(machine)["teardown"] is TaskState.PENDING
    finish(machine, "slow")
    assert states(machine)["teardown"] is TaskState.SCHEDULED


@pytest.mark.parametrize("dialect", [2, 3])
def test_a_branch_skips_every_index_of_a_task_mapped_over_a_list_in_the_file(dialect):
    tasks = task("branch", skips="branch"), task("each", "branch", mapped_by="each")
    machine = start(dag(*tasks, expansions={"each": Fixed(2)}, dialect=dialect))
    next(machine.instances()).skips = ("each",)
    finish(machine, "branch")
    assert list(states(machine).values()) == [SUCCESS, SKIPPED, SKIPPED]


@pytest.mark.parametrize("dialect", [2, 3])
def test_a_branch_in_a_mapped_group_skips_its_own_index(dialect):
    tasks = task("branch", skips="branch", mapped_by="g"), task("after", "branch", mapped_by="g")
    machine = start(dag(*tasks, expansions={"g": Fixed(2)}, dialect=dialect))
    next(machine.instances()).skips = ("after",)
    finish(machine, "branch[0]")
    finish(machine, "branch[1]")
    assert list(states(machine).values())[2:] == [SKIPPED, TaskState.SCHEDULED]


def test_a_failure_that_reaches_many_instances_is_looked_for_once():
    class CountedSearches(dict):
        searches = 0

        def values(self):
            self.searches += 1
            return super().values()

    tasks = task("above", mapped_by="above"), task("below", "above", mapped_by="below")
    spec = dag(*tasks, expansions={"above": Fixed(100), "below": Fixed(100)})
    machine = RunMachine(Graph(spec), DATE, RunType.MANUAL)
    above = machine.nodes["above"].instances = CountedSearches(machine.nodes["above"].instances)
    machine.observe(above[99], TaskState.FAILED)
    assert {i.cause for i in machine.nodes["below"].instances.values()} == {"above[99]"}
    assert above.searches == 1
