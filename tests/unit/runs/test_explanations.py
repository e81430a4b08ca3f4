import pytest
from support.specs import DATE, dag, task

from orchestrator.core.records import RunInfo
from orchestrator.core.reporting.explain import ClusterSnapshot, Explainer
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.scheduling.slot_limits import Limit, WorkerSlots, cluster_sizes
from orchestrator.core.spec.dag import RetryPolicy
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.mapping import Fixed
from orchestrator.core.states import RunState, RunType, TaskState

SIZES = cluster_sizes([WorkerSlots(("default",), 4)], {("small", None): 1})
HEALTHY = ClusterSnapshot(1, SIZES, {}, has_leader=True, running_runs=1, max_active_runs=1)
ROUTES = (
    task("choose", skips="branch"),
    task("full", "choose"),
    task("part", "choose"),
    task("join", "full", "part"),
    task("report", "join"),
    task("after_full", "full", "choose"),
)


def stored(name, state, **more):
    return Instance(name, state=TaskState(state), **more)


def explain(name, tasks, *known, run_state=RunState.RUNNING, **around):
    graph = Graph(dag(*tasks, expansions={t.mapped_by: Fixed(2) for t in tasks if t.mapped_by}))
    instances = {i.name: i for i in RunMachine(graph, DATE, RunType.MANUAL, known).instances()}
    dates = dict.fromkeys(("logical_date", "interval_start", "interval_end", "run_after"), DATE)
    run = RunInfo(dag_id="d", run_id="r", run_type=RunType.MANUAL, state=run_state, **dates)
    explainer = Explainer(graph, run, instances.values(), HEALTHY._replace(**around))
    return " ".join(explainer.explain(instances[name]))


def test_a_queue_that_no_worker_could_serve_is_not_offered_as_a_flag():
    said = explain("a", [task("a", queue="sales/default")], stored("a", "scheduled"))
    assert "no worker can serve" in said and "--queues" not in said


def test_a_task_below_a_skipped_join_is_told_which_task_to_mend():
    chose = stored("choose", "success", skips=("full", "after_full"))
    assert explain("report", ROUTES, chose).endswith(
        "full was skipped because choose chose part. "
        "To run join after either path, give it the rule none_failed_min_one_success."
    )


def test_a_task_of_the_path_not_chosen_is_told_to_mend_nothing():
    chose = stored("choose", "success", skips=("full", "after_full"))
    assert (
        explain("after_full", ROUTES, chose) == "after_full was skipped because choose chose part."
    )


def test_a_long_trail_is_cut_short_and_ends_at_the_failure():
    chain = [task("t0"), *(task(f"t{n}", f"t{n - 1}") for n in range(1, 50))]
    text = explain("t49", chain, stored("t0", "failed", reason="KeyError: 'x'", tries=1))
    assert "through 45 more tasks" in text
    assert text.endswith(
        "and t0 failed: KeyError: 'x'. "
        "To debug it on your machine: orchestrator tasks replay d r t0 "
        "Once it is mended: orchestrator tasks clear d r t0 --downstream"
    )


@pytest.mark.parametrize(
    ("options", "state", "around", "words"),
    [
        ({"pool": "small"}, {}, {"used": {Limit("pool", "small"): 1}}, "the pool 'small' is full"),
        ({}, {}, {"used": {Limit("dag", "test", 1): 16}}, "max_active_tasks of 16"),
        ({"queue": "gpu"}, {}, {}, "no worker serves the queue 'gpu'"),
        ({"queue": "gpu"}, {"state": "queued"}, {}, "queued, but no worker serves the queue 'gpu'"),
        ({}, {"state": "queued"}, {}, "a worker of the queue 'default' has a free slot"),
        ({}, {}, {"has_leader": False}, "no coordinator is running"),
        ({}, {"held": True}, {}, "its previous try has not died yet"),
        ({}, {}, {"run_state": RunState.QUEUED}, "max_active_runs of 1"),
        ({}, {}, {"run_state": RunState.QUEUED, "has_leader": False}, "no coordinator is running"),
        (
            {"retry": RetryPolicy(2, delay=60)},
            {"state": "up_for_retry", "tries": 1, "max_tries": 2, "reason": "OSError"},
            {},
            "starts try 2 of 3 at 2024-03-05 00:01:00 UTC. Try 1 failed: OSError",
        ),
        ({}, {"state": "up_for_reschedule", "delay": 30}, {}, "pokes again at 2024-03-05 00:00:30"),
        ({}, {"state": "deferred", "reason": "it waits for FileTrigger"}, {}, "FileTrigger"),
        (
            {"depends_on_past": True},
            {
                "state": "pending",
                "reason": "a failed in the previous run",
            },
            {},
            "in the previous run",
        ),
    ],
)
def test_every_kind_of_waiting_is_named_for_the_task_and_for_those_below(
    options, state, around, words
):
    for asked in ("a", "b"):
        waiting = stored("a", **{"state": "scheduled"} | state)
        assert words in explain(asked, [task("a", **options), task("b", "a")], waiting, **around)


def test_the_way_out_for_one_index_leaves_the_others_alone():
    known = (stored("each", "success", map_index=0), stored("each", "failed", map_index=1))
    text = explain("each[1]", [task("each", mapped_by="each")], *known)
    assert text.endswith("orchestrator tasks clear d r 'each[1]' --downstream")


def test_a_task_that_has_ended_does_not_wait_for_its_run_to_start_again():
    tasks, done = (task("first"), task("second", "first")), stored("first", "success")
    assert explain("first", tasks, done, run_state=RunState.QUEUED) == "first succeeded."
    assert "waits for its run" in explain("second", tasks, done, run_state=RunState.QUEUED)


@pytest.mark.parametrize(
    ("newer", "command"),
    [
        ("load", "tasks clear d r load --downstream --latest"),
        ("renamed", "runs rerun d r --latest"),
    ],
)
def test_the_way_out_of_a_failure_leads_to_newer_code(newer, command):
    code = Graph(dag(task(newer)))
    told = explain("load", (task("load"),), stored("load", "failed"), newer_code=code)
    assert "There is newer code" in told and told.endswith(f"orchestrator {command}")


def test_a_task_that_was_left_out_of_a_clear_is_told_to_be_cleared():
    tasks = task("fetch"), task("load", "fetch"), task("report", "load")
    left_out = stored("load", "upstream_failed", reason="… and fetch failed", cause="fetch")
    said = explain("report", tasks, stored("fetch", "success"), left_out)
    assert "load was not cleared with it" in said and "fetch failed" not in said
    assert said.endswith("To run it: orchestrator tasks clear d r load --downstream")


def test_a_task_is_blamed_on_the_parent_that_is_still_failed():
    tasks = task("one"), task("two"), task("load", "one", "two")
    left_out = stored("load", "upstream_failed", reason="… and one failed", cause="one")
    said = explain("load", tasks, stored("one", "success"), stored("two", "failed"), left_out)
    assert "two failed" in said and "one failed" not in said
