import random
from collections import Counter

import pytest
from support.specs import dag, task

from orchestrator.core.scheduling.admission import (
    Admission,
    WorkerSlots,
    cluster_sizes,
    demands_of,
    size_of,
    unmet,
    why_waiting,
)

WIDE = dag(max_active_tasks=10_000)


def admission(slots=4, **pools):
    made = Admission()
    made.sizes = cluster_sizes([WorkerSlots(("default",), slots)], pools)
    return made


def offer(into, run, name, weight=1, **options):
    spec = task("t", **options)
    into.offer(run, name, demands_of(WIDE, spec, run), weight, spec.priority_weight)


def test_no_limit_is_ever_passed_and_nothing_that_fits_is_left_waiting():
    for seed in range(150):
        rng = random.Random(seed)
        gate = admission(rng.randint(1, 6), small=rng.randint(0, 3))
        spec = dag(max_active_tasks=rng.randint(1, 5), dialect=rng.choice([2, 3]))
        waiting, holding = {}, {}
        for item in range(60):
            options = {
                "pool": rng.choice(["default_pool", "small", "missing"]),
                "pool_slots": rng.randint(1, 2),
                "max_active_per_dag": rng.choice([None, 2]),
                "waits_in_slot": rng.random() < 0.3,
            }
            run = rng.randint(1, 3)
            waiting[run, item] = demands_of(spec, task("t", **options), run)
            gate.offer(run, item, waiting[run, item], rng.randint(1, 3), 1)
            if holding and rng.random() < 0.6:
                gate.release(*(done := rng.choice(list(holding))))
                del holding[done]
            holding |= {key: waiting.pop(key) for key in gate.admit()}
            used = Counter()
            for demand in (demand for demands in holding.values() for demand in demands):
                used[demand.limit] += demand.amount
                assert used[demand.limit] <= size_of(demand, gate.sizes), seed
            assert all(unmet(demands, gate.sizes, used) for demands in waiting.values()), seed


def test_a_small_run_gets_the_next_slot_ahead_of_thousands_that_waited_longer():
    gate = admission()
    for number in range(5000):
        offer(gate, 1, number, weight=5000)
    first, *_ = gate.admit()
    offer(gate, 2, "small")
    gate.release(*first)
    assert list(gate.admit()) == [(2, "small")]


class CountedSizes(dict):
    looks = 0

    def get(self, *arguments):
        self.looks += 1
        return super().get(*arguments)


def test_runs_that_wait_for_a_full_pool_cost_the_others_nothing():
    def looks_with(runs):
        gate = admission(one=1)
        for run in range(1, runs):
            offer(gate, run, "pooled", pool="one")
        assert len(list(gate.admit())) == 1
        gate.sizes = CountedSizes(gate.sizes)
        for hop in range(5):
            offer(gate, 0, hop)
            assert list(gate.admit()) == [(0, hop)]
            gate.release(0, hop)
        return gate.sizes.looks

    assert looks_with(2000) == looks_with(50)


def test_runs_take_turns_and_a_free_slot_costs_the_same_however_many_wait():
    def looks_with(runs):
        gate = admission()
        for run in range(runs):
            offer(gate, run, "first"), offer(gate, run, "second")
        holding = list(gate.admit())
        gate.sizes = CountedSizes(gate.sizes)
        for turn in range(20):
            gate.release(*holding[turn])
            holding += gate.admit()
        assert holding == [(run, "first") for run in range(len(holding))]
        return gate.sizes.looks

    assert looks_with(2000) == looks_with(50) > 0


def test_weight_orders_a_runs_tasks_and_priority_orders_runs():
    gate = admission(100)
    offer(gate, 1, "light", weight=1)
    offer(gate, 1, "heavy", weight=9)
    offer(gate, 2, "urgent", priority_weight=5)
    assert [name for _, name in gate.admit()] == ["urgent", "heavy", "light"]


@pytest.mark.parametrize(("slots", "sensors"), [(1, 1), (2, 1), (4, 3)])
def test_sensors_leave_the_last_slot_unless_it_is_the_only_one(slots, sensors):
    gate = admission(slots)
    for number in range(10):
        offer(gate, 1, number, waits_in_slot=True)
    assert len(list(gate.admit())) == sensors


def test_sensors_of_two_queues_leave_a_slot_on_the_worker_that_serves_both():
    gate = Admission()
    gate.sizes = cluster_sizes([WorkerSlots(("a", "b"), 4), WorkerSlots(("c",), 4)], {})
    for number in range(5):
        for queue in "abc":
            offer(gate, 1, (queue, number), queue=queue, waits_in_slot=True)
    admitted = Counter(queue for _, (queue, _) in gate.admit())
    assert (admitted["a"] + admitted["b"], admitted["c"]) == (3, 3)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"queue": "gpu"}, "no worker serves the queue 'gpu'"),
        ({"pool": "typo"}, "the pool 'typo' does not exist"),
        ({"pool": "small", "pool_slots": 3}, "needs 3 slots of the pool 'small', which has 2"),
    ],
)
def test_a_task_that_can_never_start_says_why(options, words):
    demands = demands_of(WIDE, task("t", **options), 1)
    assert words in why_waiting(demands, admission(small=2).sizes, {})
