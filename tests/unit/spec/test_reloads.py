"""What differs at every load is no change, and hides none."""

import random
from datetime import timedelta

import pytest
from msgspec.structs import replace
from support.specs import DATE, dag, random_dag, task

from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.reloads import by_id, without_volatile_changes
from orchestrator.core.spec.schedule import Schedule
from orchestrator.core.states import RunType, TaskState


def loaded_at(spec, seconds):
    now = DATE + timedelta(seconds=seconds)
    tasks = tuple(replace(each, start_date=now) for each in spec.tasks)
    return by_id([replace(spec, tasks=tasks, schedule=Schedule(start_date=now), doc=f"at {now}")])


@pytest.mark.parametrize("seed", range(50))
def test_the_result_is_the_new_graph_as_if_it_had_been_loaded_with_the_known_one(seed):
    rng = random.Random(seed)
    old = random_dag(rng)
    new = rng.choice([old, random_dag(rng)])
    result = without_volatile_changes(loaded_at(old, 0), loaded_at(new, 60), loaded_at(new, 61))
    assert by_id(result) == loaded_at(new, 0)


def test_ids_that_never_repeat_stay_as_they_are_until_a_lasting_one_is_added():
    def load(*ids):
        return by_id([dag(*map(task, ids))])

    (known,) = without_volatile_changes({}, load("a", "at_1"), load("a", "at_2"))
    assert known.ids_vary
    assert without_volatile_changes(by_id([known]), load("a", "at_3"), load("a", "at_4")) == [known]
    (grown,) = without_volatile_changes(
        by_id([known]), load("a", "b", "at_5"), load("a", "b", "at_6")
    )
    assert len(grown.tasks) == 3


def test_a_scheduled_run_skips_nothing_when_the_dags_start_has_moved_past_it():
    (spec,) = loaded_at(dag(task("only")), 3600).values()
    (only,) = RunMachine(Graph(spec), DATE, RunType.SCHEDULED).instances()
    assert only.state is TaskState.SCHEDULED
