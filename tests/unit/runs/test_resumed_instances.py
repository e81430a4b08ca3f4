"""Which successes stand when a local run is resumed."""

import random

import pytest
from support.specs import DATE, dag, random_dag, task

from orchestrator.core.records import RunInfo
from orchestrator.core.run_commands.resuming import resumed
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.mapping import Fixed
from orchestrator.core.states import RunState, RunType, TaskState

RUN = RunInfo(
    dag_id="test",
    run_id="manual",
    run_type=RunType.MANUAL,
    state=RunState.FAILED,
    logical_date=DATE,
    interval_start=DATE,
    interval_end=DATE,
    run_after=DATE,
)


def play(graph, instances, failing):
    """Run to the end. What a task returns or chooses depends only on its name."""
    machine, ran = RunMachine(graph, DATE, RunType.MANUAL, instances), set()
    while ready := machine.take_ready():
        for instance in ready:
            ran.add(instance.name)
            dice, children = random.Random(instance.name), graph.children[instance.task_id]
            if failing(instance):
                machine.observe(instance, TaskState.FAILED)
                continue
            instance.length = dice.randint(0, 3)
            if graph.tasks[instance.task_id].skips:
                instance.skips = tuple(child for child in children if dice.random() < 0.5)
            machine.observe(instance, TaskState.SUCCESS)
    return list(machine.instances()), ran


def successes(instances):
    return {each.name for each in instances if each.state is TaskState.SUCCESS}


@pytest.mark.parametrize("seed", range(4))
def test_a_resumed_run_ends_as_one_in_which_nothing_failed(seed):
    rng, kept_in_all = random.Random(seed), 0
    for _ in range(200):
        graph = Graph(random_dag(rng))
        is_eager = any(t.trigger_rule.startswith(("always", "one_")) for t in graph.spec.tasks)
        if is_eager and any(each.skips for each in graph.spec.tasks):
            continue  # such a task races with a branch above it, in any run
        whole, _ = play(graph, [], lambda _: False)
        broken, _ = play(graph, [], lambda _: rng.random() < 0.25)
        kept = successes(instances := resumed(graph, RUN, broken, ()))
        ended, ran = play(graph, instances, lambda _: False)
        assert successes(ended) == successes(whole), graph.spec
        assert not kept & ran
        kept_in_all += len(kept)
    assert kept_in_all > 150


def done(task_id, index=-1, state=TaskState.SUCCESS):
    return Instance(task_id, index, state, length=1)


def test_in_a_mapped_group_only_the_failed_index_goes_again():
    tasks = task("a", mapped_by="g"), task("b", "a", mapped_by="g", rule="all_done")
    graph = Graph(dag(*tasks, expansions={"g": Fixed(2)}))
    earlier = [done("a", 0), done("a", 1, TaskState.FAILED), done("b", 0), done("b", 1)]
    assert successes(resumed(graph, RUN, earlier, ())) == {"a[0]", "b[0]"}


def test_what_lies_below_a_new_or_a_remapped_task_goes_again():
    tasks = task("a"), task("new", "a"), task("b", "new"), task("m", mapped_by="m"), task("c", "m")
    graph = Graph(dag(*tasks, expansions={"m": Fixed(2)}))
    earlier = [done("a"), done("b"), done("gone"), done("m", 0), done("c")]
    assert successes(resumed(graph, RUN, earlier, {"m"})) == {"a"}
