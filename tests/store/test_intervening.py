"""Clearing and marking in the middle of a run, also onto newer code."""

import random
import secrets

import pytest
from support.specs import dag, random_dag, task
from support.stored import install

from orchestrator.coordinator.run_lifecycle import RunLifecycle
from orchestrator.core.run_commands.rules import Clear, Mark, Selection
from orchestrator.core.runs.states import FINAL_STATES, OPEN_RUN_STATES, Ending, RunState, TaskState
from orchestrator.core.spec.dag import Fixed, RetryPolicy, TriggerRule
from orchestrator.core.spec.graph import Graph
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import pools
from orchestrator.store.runs import instances, runs

PATIENT = {"retry": RetryPolicy(1, delay=3600)}


def submit(desk, *specs):
    """Returns the version of the first."""
    install(desk.db, *specs, digest=secrets.token_hex(4))
    return dags.get(desk.db, specs[0].dag_id).dag_version_id


def finish(desk):
    """Returns what ran, in order."""
    names = []
    while claim := desk.claim():
        names.append((claim.task.task_id, claim.task.map_index))
        desk.end(claim)
    return names


@pytest.mark.parametrize("ending", [None, Ending.FAILED, Ending.RESCHEDULE])
@pytest.mark.parametrize("ends_later", [False, True])
def test_what_is_queued_or_asleep_waits_for_a_cleared_task_above_it(desk, ending, ends_later):
    submit(desk, dag(task("above"), task("below", "above", **PATIENT)))
    run = desk.trigger(1)
    desk.end(desk.claim())
    below = desk.claim() if ending else desk.settle()
    if below and not ends_later:
        desk.end(below, ending, delay=60)
    desk.command(run, Clear(Selection("above")))
    above = desk.claim()
    if below and ends_later:
        desk.end(below, ending, delay=60)
    desk.let_a_day_pass()
    assert above.task.task_id == "above" and desk.claim() is None
    desk.end(above)
    assert finish(desk) == [("below", -1)] and desk.state(run) is RunState.SUCCESS


def test_a_sensor_between_pokes_follows_a_mark_above_it_at_once(desk):
    submit(desk, dag(task("approve"), task("sensor", "approve")))
    run = desk.trigger(1)
    desk.end(desk.claim())
    desk.end(desk.claim(), Ending.RESCHEDULE, delay=3600)
    desk.command(run, Mark(Selection("approve"), TaskState.FAILED))
    assert desk.states(run)["sensor"] == "upstream_failed" and desk.state(run) is RunState.FAILED


@pytest.mark.parametrize(
    "command", [Clear(Selection("above")), Mark(Selection("above"), TaskState.FAILED)]
)
def test_a_retry_that_is_still_due_keeps_its_delay(desk, command):
    submit(desk, dag(task("above"), task("below", "above", rule="all_done", **PATIENT)))
    run = desk.trigger(1)
    desk.end(desk.claim())
    desk.end(desk.claim(), Ending.FAILED)
    desk.command(run, command)
    assert ("below", -1) not in finish(desk)
    desk.let_a_day_pass()
    assert finish(desk) == [("below", -1)]


def test_a_waiting_task_that_newer_code_maps_does_not_go_on_with_its_old_try(desk):
    submit(desk, dag(task("t")))
    run = desk.trigger(1)
    desk.end(desk.claim(), Ending.RESCHEDULE, delay=60, carry="old")
    newer = submit(desk, dag(task("t", mapped_by="t"), expansions={"t": Fixed(1)}))
    desk.command(run, Clear(Selection(only_failed=True), newer))
    desk.let_a_day_pass()
    claim = desk.claim()
    assert (claim.task.map_index, claim.task.tries, claim.carried) == (0, 2, None)


def test_a_ready_task_waits_for_the_upstream_that_newer_code_gives_it(desk):
    submit(desk, dag(task("load", pool="missing")))
    run = desk.trigger(1)
    desk.settle()
    newer = submit(desk, dag(task("clean"), task("load", "clean")))
    desk.command(run, Clear(Selection(only_failed=True), newer))
    clean = desk.claim()
    assert clean.task.task_id == "clean" and desk.claim() is None


def test_an_attempt_keeps_its_pool_when_its_run_moves_to_newer_code(desk):
    pools.put(desk.db, pools.Pool("one", 1, None))
    other = dag(task("waiting", pool="one"), dag_id="other")
    submit(desk, dag(task("long", pool="one")), other)
    run, long = desk.trigger(1), desk.claim()
    desk.trigger(1, "other")
    desk.command(run, Clear(Selection(only_failed=True), submit(desk, dag(task("long")), other)))
    assert desk.claim() is None
    desk.end(long)
    assert finish(desk) == [("waiting", -1)]


def test_a_task_can_be_mapped_then_plain_then_mapped_again(desk):
    mapped, plain = dag(task("t", mapped_by="t"), expansions={"t": Fixed(2)}), dag(task("t"))
    submit(desk, mapped)
    run = desk.trigger(1)
    finish(desk)
    for spec, indexes in [(plain, [-1]), (mapped, [0, 1])] * 2:
        desk.command(run, Clear(Selection(), submit(desk, spec)))
        assert [index for _, index in finish(desk)] == indexes
        assert desk.state(run) is RunState.SUCCESS


def test_clearing_one_index_of_a_group_takes_only_its_own_setup_and_teardown(desk):
    tasks = (
        task("up", is_setup=True, mapped_by="g"),
        task("use", "up", mapped_by="g"),
        task("down", "up", "use", rule="all_done_setup_success", is_teardown=True, mapped_by="g"),
    )
    submit(desk, dag(*tasks, expansions={"g": Fixed(3)}))
    run = desk.trigger(1)
    finish(desk)
    desk.command(run, Clear(Selection("use", map_index=1)))
    assert finish(desk) == [("up", 1), ("use", 1), ("down", 1)]


def test_a_run_that_turns_green_says_what_its_timeout_left_out(desk):
    submit(desk, dag(task("slow"), task("after", "slow"), run_timeout=60))
    run = desk.trigger(1)
    desk.settle()
    desk.let_a_day_pass()
    desk.command(run, Clear(Selection("slow")))
    finish(desk)
    ended = runs.by_pk(desk.db, run.pk)
    assert ended.info.state is RunState.SUCCESS and "skipped after" in ended.reason


def test_a_fault_that_follows_a_command_fails_its_run_and_holds_up_no_other(desk, monkeypatch):
    submit(desk, dag(task("t")))
    broken = desk.trigger(1)
    finish(desk)
    end_if_done = RunLifecycle.end_if_done

    def stumble(self, db, run, outbox):
        assert run.pk != broken.pk or run.machine is None, "a fault of ours"
        end_if_done(self, db, run, outbox)

    monkeypatch.setattr(RunLifecycle, "end_if_done", stumble)
    sound = desk.trigger(2)
    assert "a fault of ours" in desk.command(broken, Clear()).refusal
    finish(desk)
    assert (desk.state(broken), desk.state(sound)) == (RunState.FAILED, RunState.SUCCESS)


class Meddler:
    """Works on one run, and changes its course and its code at random."""

    def __init__(self, desk, rng):
        self.desk, self.rng, self.claims = desk, rng, []
        self.specs = [random_dag(rng, 4) for _ in range(3)]
        submit(desk, self.specs[0])
        self.run = desk.trigger(1)

    def graph(self):
        return Graph(dags.spec(self.desk.db, runs.by_pk(self.desk.db, self.run.pk).dag_version_id))

    def start(self):
        if claim := self.desk.claim():
            self.claims.append(claim)
            spec = self.graph().tasks[claim.task.task_id]
            assert (spec.mapped_by is None) == (claim.task.map_index == -1)
            if spec.trigger_rule is TriggerRule.ALL_SUCCESS:
                above = instances.load(self.desk.db, self.run.pk, [*spec.upstream, ""])
                assert {i.state for i in above} <= {TaskState.SUCCESS, TaskState.REMOVED}
        return claim

    def end(self, endings=(*[Ending.SUCCESS] * 4, Ending.FAILED, Ending.RESCHEDULE)):
        if self.claims:
            claim = self.claims.pop(self.rng.randrange(len(self.claims)))
            self.desk.end(claim, self.rng.choice(endings), length=self.rng.randint(0, 2), delay=5)

    def command(self):
        rng, graph, version = self.rng, self.graph(), None
        if rng.random() < 0.5:
            graph = Graph(rng.choice(self.specs))
            version = submit(self.desk, graph.spec)
        chosen = Selection(rng.choice([None, *graph.tasks]), downstream=rng.random() < 0.5)
        mark = Mark(chosen, rng.choice([TaskState.SUCCESS, TaskState.FAILED]))
        command = Clear(chosen, version) if version or rng.random() < 0.6 else mark
        assert self.desk.command(self.run, command).refusal is None

    def let_it_end(self):
        for _ in range(100):
            if self.desk.state(self.run) not in OPEN_RUN_STATES and not self.claims:
                return
            self.desk.let_a_day_pass()
            self.start()
            self.end([Ending.SUCCESS])
        raise AssertionError(f"it never ends: {self.desk.states(self.run)}")


@pytest.mark.parametrize("seed", range(60))
def test_whatever_people_do_nothing_starts_against_its_rule_and_the_run_ends(desk, caplog, seed):
    meddler = Meddler(desk, rng := random.Random(seed))
    steps = [meddler.start] * 4 + [meddler.end] * 3 + [meddler.command] * 2 + [desk.let_a_day_pass]
    for _ in range(60):
        rng.choice(steps)()
    meddler.let_it_end()
    assert set(desk.states(meddler.run).values()) <= FINAL_STATES
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
