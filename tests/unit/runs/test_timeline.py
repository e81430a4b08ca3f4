"""Where a run's time went, also if people have cleared or marked it since."""

from datetime import timedelta

from support.specs import DATE, dag, task

from orchestrator.core.records import RunInfo
from orchestrator.core.reporting.rounds import Try
from orchestrator.core.reporting.timeline import Timeline
from orchestrator.core.spec.dag import RetryPolicy
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import RunState, RunType

RETRIED = task("a", retry=RetryPolicy(retries=1, delay=300))


def at(seconds):
    return DATE + timedelta(seconds=seconds)


def ran(name, start, end, number=1, state="success", **more):
    return Try(name, -1, number, state, "w", at(start), at(start), at(end), **more)


def timeline(spec, tries, start, end, clears=0):
    dates = dict.fromkeys(("logical_date", "interval_start", "interval_end", "run_after"), DATE)
    times = {"started_at": at(start), "ended_at": at(end), "clear_number": clears}
    ids = {"dag_id": "d", "run_id": "r", "run_type": RunType.MANUAL}
    return Timeline(
        Graph(spec), RunInfo(**ids, state=RunState.SUCCESS, **dates, **times), tries, at(end)
    )


def test_a_retry_delay_is_part_of_the_run_and_the_time_until_a_clear_is_not():
    failures = [ran("a", 0, 5, 1, "failed"), ran("a", 305, 310, 2, "failed")]
    tries = [*failures, ran("a", 370, 375, 3), ran("a", 900, 905, 4)]
    found = timeline(dag(RETRIED), tries, 900, 905, clears=2)
    assert [each.seconds for each in found.rounds] == [310, 5, 5]
    assert [found.ready_at(one) for one in tries] == [at(0), at(5), at(370), at(900)]
    assert found.offset(at(905)) == 320


def test_a_clear_or_a_mark_in_an_open_run_leaves_no_wait():
    tries = [ran("a", 0, 5, 1, "failed"), again := ran("a", 480, 485, 2)]
    assert timeline(dag(task("a")), tries, 0, 500).ready_at(again) == at(480)
    tries = [ran("a", 0, 5, 1, "failed", is_overruled=True), below := ran("b", 480, 485)]
    assert timeline(dag(task("a"), task("b", "a")), tries, 0, 500).ready_at(below) == at(480)


def test_a_task_that_only_happened_to_end_then_held_no_slot():
    tries = [first := ran("a", 0, 5), ran("other", 0, 5.01), last := ran("b", 5.02, 6)]
    spec = dag(task("a"), task("other"), task("b", "a"))
    assert timeline(spec, tries, 0, 6).critical_path().keys() == {first, last}


def test_a_retry_waits_for_its_delay_and_not_for_a_slot():
    tries = [ran("a", 0, 5, 1, "failed"), ran("other", 5, 304.9), retry := ran("a", 305, 306, 2)]
    spec = dag(RETRIED, task("other"), max_active_tasks=1)
    assert timeline(spec, tries, 0, 306).slot_holder(retry) is None


def test_the_path_waits_for_a_try_only_from_the_end_of_the_slots_holder():
    tries = [slow := ran("slow", 0, 9), quick := ran("quick", 9.1, 9.2)]
    spec = dag(task("slow"), task("quick"), max_active_tasks=1)
    assert timeline(spec, tries, 0, 10).critical_path() == {slow: at(0), quick: at(9)}
