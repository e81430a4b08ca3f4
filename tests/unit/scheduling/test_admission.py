import random
from collections import Counter

import pytest
from support.specs import dag, task

from orchestrator.core.scheduling.admission import Admission, Share
from orchestrator.core.scheduling.slot_limits import (
    Sizes,
    WorkerSlots,
    cluster_sizes,
    demands_of,
    size_of,
    unmet,
    why_waiting,
)

WIDE = dag(max_active_tasks=10_000)


class Slots(Admission):
    """It enrols runs as they come, and notes which tasks overtake."""

    def __init__(self):
        super().__init__()
        self.shares, self.overtaking = {}, []

    def offer(self, run, *details, share=Share("team", "test")):  # noqa: B008
        if run not in self.shares:
            self.shares[run] = share
            self.enrol(run, share)
        super().offer(run, *details)

    def admit(self):
        admitted = list(super().admit())
        self.overtaking += [item for _, item, overtakes in admitted if overtakes]
        return [(run, item) for run, item, _ in admitted]


def new_admission(slots=4, **pools):
    made = Slots()
    made.sizes = cluster_sizes(
        [WorkerSlots(("default",), slots)], {(k, None): n for k, n in pools.items()}
    )
    return made


def offer(into, run, name, weight=1, of=("team", "test"), within=WIDE, **options):
    spec = task("t", **options)
    demands = demands_of(within, spec, run)
    into.offer(run, name, demands, weight, spec.priority_weight, share=Share(*of))


def next_starts(admission, holding, turns):
    """End the oldest task so many times, and return what is queued in their place."""
    started = []
    for _ in range(turns):
        admission.release(*holding.pop(0))
        holding += (admitted := admission.admit())
        started += [name for _, name in admitted]
    return started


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
            run = rng.randint(1, 6)
            waiting[run, item] = demands_of(spec, task("t", **options), run)
            share = Share(f"team{run % 2}", f"dag{run % 4}", run > 4)
            urgency = rng.randint(1, 3), rng.randint(1, 2)
            admission.offer(run, item, waiting[run, item], *urgency, share=share)
            if rng.random() < 0.05:
                admission.forget(gone := rng.randint(1, 6))
                admission.shares.pop(gone, None)
                waiting = {key: each for key, each in waiting.items() if key[0] != gone}
                holding = {key: each for key, each in holding.items() if key[0] != gone}
            if holding and rng.random() < 0.6:
                admission.release(*(done := rng.choice(list(holding))))
                del holding[done]
            holding |= {key: waiting.pop(key) for key in admission.admit()}
            used = Counter()
            for demand in (demand for demands in holding.values() for demand in demands):
                used[demand.limit] += demand.amount
                beyond = sum(item in admission.overtaking for _, item in holding)
                most = size_of(demand, admission.sizes) + beyond * (demand.limit.kind == "queue")
                assert used[demand.limit] <= most, seed
            assert all(unmet(demands, admission.sizes, used) for demands in waiting.values()), seed


def test_a_small_run_gets_the_next_slot_ahead_of_thousands_that_waited_longer():
    admission = new_admission()
    for number in range(5000):
        offer(admission, 1, number, weight=5000)
    first, *_ = admission.admit()
    offer(admission, 2, "small")
    admission.release(*first)
    assert list(admission.admit()) == [(2, "small")]


@pytest.mark.parametrize("of", [("other", "small"), ("team", "small"), ("team", "test")])
def test_a_task_beside_a_backfill_goes_ahead_of_the_messages_that_wait(of):
    admission = new_admission()
    for run in range(500):
        offer(admission, run, "backfilled", of=("team", "test", True))
    assert len(admission.admit()) == 6
    offer(admission, 500, "small", of=of), offer(admission, 500, "second", of=of)
    assert admission.admit() == [(500, "small")] and admission.overtaking == ["small"]


def test_a_stream_of_small_dags_cannot_keep_queued_messages_from_running():
    admission = new_admission()
    for number in range(50):
        offer(admission, 0, number)
    admission.admit()
    for run in range(1, 50):
        offer(admission, run, "small", of=("team", f"dag{run}"))
    assert len(admission.admit()) == 4  # which leaves the big run one slot in four


def test_equals_keep_their_order_and_nothing_overtakes_a_higher_priority():
    admission = new_admission()
    for run in range(20):
        offer(admission, run, run, of=("team", f"dag{run}"))
    holding = admission.admit()
    assert next_starts(admission, holding, 14) == list(range(6, 20))
    for number in range(6):
        offer(admission, 20, number, priority_weight=5)
    next_starts(admission, holding, 6)
    offer(admission, 21, "lowly", of=("team", "small"))
    assert not admission.admit() and not admission.overtaking


@pytest.mark.parametrize("priority", [1, 100])
def test_a_team_with_one_dag_gets_as_many_slots_as_one_with_many(priority):
    admission = new_admission(8)
    for number in range(200):
        offer(admission, number, "many", of=("big", f"dag{number}"), priority_weight=priority)
    holding = admission.admit()
    for number in range(200):
        offer(admission, 200, number, of=("small", "only"))
    next_starts(admission, holding, 30)
    assert Counter(run == 200 for run, _ in holding) == {True: 6, False: 6}


def test_a_team_does_not_gain_by_spreading_its_tasks_over_pools():
    admission = new_admission(8, **{f"pool{number}": 2 for number in range(10)})
    for number in range(100):
        offer(admission, 1, number, of=("big", "pooled"), pool=f"pool{number % 10}")
        offer(admission, 2, number, of=("small", "plain"))
    assert Counter(run for run, _ in admission.admit()) == {1: 6, 2: 6}


@pytest.mark.parametrize("team", ["team", "other"])
@pytest.mark.parametrize("options", [{}, {"waits_in_slot": True}])
def test_slots_held_elsewhere_do_not_count_against_a_dag_that_waits_for_a_pool(team, options):
    admission = new_admission(100, one=1)
    for run in range(1, 50):
        offer(admission, run, "backfilled", pool="one")
    holding = admission.admit()
    for number in range(20):
        offer(admission, 0, number, of=(team, "busy"))
    admission.admit()
    offer(admission, 0, "pooled", of=(team, "busy"), pool="one", **options)
    assert next_starts(admission, holding, 1) == ["pooled"]


def test_priority_decides_who_gets_a_pool_of_one_slot_also_between_teams():
    admission = new_admission(one=1)
    for number in range(3):
        offer(admission, 1, f"low{number}", pool="one", of=("a", "low"))
        offer(admission, 2, f"high{number}", pool="one", of=("b", "high"), priority_weight=2)
    assert next_starts(admission, admission.admit(), 3) == ["high1", "high2", "low0"]


class CountedSizes(Sizes):
    looks = 0

    def __init__(self, sizes):
        self.update(sizes)
        self.shared, self.slots = sizes.shared, sizes.slots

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
    admission = Slots()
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
