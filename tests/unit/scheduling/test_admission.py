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


def new_admission(slots=4, **pools):
    made = Admission()
    made.sizes = cluster_sizes(
        [WorkerSlots(("default",), slots)], {(k, None): n for k, n in pools.items()}
    )
    return made


def offer(into, run, name, weight=1, **options):
    spec = task("t", **options)
    into.offer(run, name, demands_of(WIDE, spec, run), weight, spec.priority_weight)


def test_no_limit_is_ever_passed_and_nothing_that_fits_is_left_waiting():
    for seed in range(150):
        rng = random.Random(seed)
        admission = new_admission(rng.randint(1, 6), small=rng.randint(0, 3))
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
            admission.offer(run, item, waiting[run, item], rng.randint(1, 3), 1)
            if holding and rng.random() < 0.6:
                admission.release(*(done := rng.choice(list(holding))))
                del holding[done]
            holding |= {key: waiting.pop(key) for key in admission.admit()}
            used = Counter()
            for demand in (demand for demands in holding.values() for demand in demands):
                used[demand.limit] += demand.amount
                assert used[demand.limit] <= size_of(demand, admission.sizes), seed
            assert all(unmet(demands, admission.sizes, used) for demands in waiting.values()), seed


def test_a_small_run_gets_the_next_slot_ahead_of_thousands_that_waited_longer():
    admission = new_admission()
    for number in range(5000):
        offer(admission, 1, number, weight=5000)
    first, *_ = admission.admit()
    offer(admission, 2, "small")
    admission.release(*first)
    assert list(admission.admit()) == [(2, "small")]


class CountedSizes(dict):
    looks = 0

    def get(self, *arguments):
        self.looks += 1
        return super().get(*arguments)


def test_runs_that_wait_for_a_full_pool_cost_the_others_nothing():
    def looks_with(runs):
        admission = new_admission(one=1)
        for run in range(1, runs):
            offer(admission, run, "pooled", pool="one")
        assert len(list(admission.admit())) == 1
        admission.sizes = CountedSizes(admission.sizes)
        for hop in range(5):
            offer(admission, 0, hop)
            assert list(admission.admit()) == [(0, hop)]
            admission.release(0, hop)
        return admission.sizes.looks

    assert looks_with(2000) == looks_with(50)


def test_runs_take_turns_and_a_free_slot_costs_the_same_however_many_wait():
    def looks_with(runs):
        admission = new_admission()
        for run in range(runs):
            offer(admission, run, "first"), offer(admission, run, "second")
        holding = list(admission.admit())
        admission.sizes = CountedSizes(admission.sizes)
        for turn in range(20):
            admission.release(*holding[turn])
            holding += admission.admit()
        assert holding == [(run, "first") for run in range(len(holding))]
        return admission.sizes.looks

    assert looks_with(2000) == looks_with(50) > 0


def test_weight_orders_a_runs_tasks_and_priority_orders_runs():
    admission = new_admission(100)
    offer(admission, 1, "light", weight=1)
    offer(admission, 1, "heavy", weight=9)
    offer(admission, 2, "urgent", priority_weight=5)
    assert [name for _, name in admission.admit()] == ["urgent", "heavy", "light"]


@pytest.mark.parametrize(("slots", "sensors"), [(1, 1), (2, 1), (4, 3)])
def test_sensors_leave_the_last_slot_unless_it_is_the_only_one(slots, sensors):
    admission = new_admission(slots)
    for number in range(10):
        offer(admission, 1, number, waits_in_slot=True)
    assert len(list(admission.admit())) == sensors


def test_sensors_of_two_queues_leave_a_slot_on_the_worker_that_serves_both():
    admission = Admission()
    admission.sizes = cluster_sizes([WorkerSlots(("a", "b"), 4), WorkerSlots(("c",), 4)], {})
    for number in range(5):
        for queue in "abc":
            offer(admission, 1, (queue, number), queue=queue, waits_in_slot=True)
    admitted = Counter(queue for _, (queue, _) in admission.admit())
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
    assert words in why_waiting(demands, new_admission(small=2).sizes, {})
