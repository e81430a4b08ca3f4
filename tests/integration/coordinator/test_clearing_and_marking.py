"""Clearing and marking in the middle of a run, also onto newer code."""

import random
import secrets

import pytest
from support.specs import dag, random_dag, task
from support.stepped_side_work import treat_as_large
from support.stored import install

from orchestrator.coordinator.run_lifecycle import RunLifecycle
from orchestrator.core.run_commands.commands import Clear, Mark, Selection
from orchestrator.core.spec.dag import RetryPolicy, TriggerRule
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.mapping import Fixed
from orchestrator.core.states import FINAL_STATES, OPEN_RUN_STATES, Ending, RunState, TaskState
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import pools
from orchestrator.store.runs import instances, runs

PATIENT = {"retry": RetryPolicy(1, delay=3600)}


def submit(stepped, *specs):
    """Returns the version of the first."""
    install(stepped.db, *specs, digest=secrets.token_hex(4))
    return dags.get(stepped.db, specs[0].dag_id).dag_version_id


def finish(stepped):
    """Returns what ran, in order."""
    names = []
    while claim := stepped.claim():
        names.append((claim.task.task_id, claim.task.map_index))
        stepped.end(claim)
    return names


@pytest.mark.parametrize("ending", [None, Ending.FAILED, Ending.RESCHEDULE])
@pytest.mark.parametrize("ends_later", [False, True])
def test_what_is_queued_or_asleep_waits_for_a_cleared_task_above_it(stepped, ending, ends_later):
    submit(stepped, dag(task("above"), task("below", "above", **PATIENT)))
    run = stepped.trigger(1)
    stepped.end(stepped.claim())
    below = stepped.claim() if ending else stepped.settle()
    if below and not ends_later:
        stepped.end(below, ending, delay=60)
    stepped.command(run, Clear(Selection("above")))
    above = stepped.claim()
    if below and ends_later:
        stepped.end(below, ending, delay=60)
    stepped.let_a_day_pass()
    assert above.task.task_id == "above" and stepped.claim() is None
    stepped.end(above)
    assert finish(stepped) == [("below", -1)] and stepped.state(run) is RunState.SUCCESS


def test_a_sensor_between_pokes_follows_a_mark_above_it_at_once(stepped):
    submit(stepped, dag(task("approve"), task("sensor", "approve")))
    run = stepped.trigger(1)
    stepped.end(stepped.claim())
    stepped.end(stepped.claim(), Ending.RESCHEDULE, delay=3600)
    stepped.command(run, Mark(Selection("approve"), TaskState.FAILED))
    assert (
        stepped.states(run)["sensor"] == "upstream_failed" and stepped.state(run) is RunState.FAILED
    )


@pytest.mark.parametrize(
    "command", [Clear(Selection("above")), Mark(Selection("above"), TaskState.FAILED)]
)
def test_a_retry_that_is_still_due_keeps_its_delay(stepped, command):
    submit(stepped, dag(task("above"), task("below", "above", rule="all_done", **PATIENT)))
    run = stepped.trigger(1)
    stepped.end(stepped.claim())
    stepped.end(stepped.claim(), Ending.FAILED)
    stepped.command(run, command)
    assert ("below", -1) not in finish(stepped)
    stepped.let_a_day_pass()
    assert finish(stepped) == [("below", -1)]


def test_a_waiting_task_that_newer_code_maps_does_not_go_on_with_its_old_try(stepped):
    submit(stepped, dag(task("t")))
    run = stepped.trigger(1)
    stepped.end(stepped.claim(), Ending.RESCHEDULE, delay=60, carry="old")
    newer = submit(stepped, dag(task("t", mapped_by="t"), expansions={"t": Fixed(1)}))
    stepped.command(run, Clear(Selection(only_failed=True), newer))
    stepped.let_a_day_pass()
    claim = stepped.claim()
    assert (claim.task.map_index, claim.task.tries, claim.carried) == (0, 2, None)


def test_a_ready_task_waits_for_the_upstream_that_newer_code_gives_it(stepped):
    submit(stepped, dag(task("load", pool="missing")))
    run = stepped.trigger(1)
    stepped.settle()
    newer = submit(stepped, dag(task("clean"), task("load", "clean")))
    stepped.command(run, Clear(Selection(only_failed=True), newer))
    clean = stepped.claim()
    assert clean.task.task_id == "clean" and stepped.claim() is None


def test_an_attempt_keeps_its_pool_when_its_run_moves_to_newer_code(stepped):
    pools.put(stepped.db, pools.Pool("one", 1, None))
    other = dag(task("waiting", pool="one"), dag_id="other")
    submit(stepped, dag(task("long", pool="one")), other)
    run, long = stepped.trigger(1), stepped.claim()
    stepped.trigger(1, "other")
    stepped.command(
        run, Clear(Selection(only_failed=True), submit(stepped, dag(task("long")), other))
    )
    assert stepped.claim() is None
    stepped.end(long)
    assert finish(stepped) == [("waiting", -1)]


def test_a_task_can_be_mapped_then_plain_then_mapped_again(stepped):
    mapped, plain = dag(task("t", mapped_by="t"), expansions={"t": Fixed(2)}), dag(task("t"))
    submit(stepped, mapped)
    run = stepped.trigger(1)
    finish(stepped)
    for spec, indexes in [(plain, [-1]), (mapped, [0, 1])] * 2:
        stepped.command(run, Clear(Selection(), submit(stepped, spec)))
        assert [index for _, index in finish(stepped)] == indexes
        assert stepped.state(run) is RunState.SUCCESS


def test_clearing_one_index_of_a_group_takes_only_its_own_setup_and_teardown(stepped):
    tasks = (
        task("up", is_setup=True, mapped_by="g"),
        task("use", "up", mapped_by="g"),
        task("down", "up", "use", rule="all_done_setup_success", is_teardown=True, mapped_by="g"),
    )
    submit(stepped, dag(*tasks, expansions={"g": Fixed(3)}))
    run = stepped.trigger(1)
    finish(stepped)
    stepped.command(run, Clear(Selection("use", map_index=1)))
    assert finish(stepped) == [("up", 1), ("use", 1), ("down", 1)]


def test_a_run_that_turns_green_says_what_its_timeout_left_out(stepped):
    submit(stepped, dag(task("slow"), task("after", "slow"), run_timeout=60))
    run = stepped.trigger(1)
    stepped.settle()
    stepped.let_a_day_pass()
    stepped.command(run, Clear(Selection("slow")))
    finish(stepped)
    ended = runs.by_pk(stepped.db, run.pk)
    assert ended.info.state is RunState.SUCCESS and "skipped after" in ended.reason


def test_a_fault_that_follows_a_command_fails_its_run_and_holds_up_no_other(stepped, monkeypatch):
    submit(stepped, dag(task("t")))
    broken = stepped.trigger(1)
    finish(stepped)
    end_if_done = RunLifecycle.end_if_done

    def stumble(self, db, run, outbox):
        assert run.pk != broken.pk or run.machine is None, "a fault of ours"
        end_if_done(self, db, run, outbox)

    monkeypatch.setattr(RunLifecycle, "end_if_done", stumble)
    sound = stepped.trigger(2)
    assert "a fault of ours" in stepped.command(broken, Clear()).refusal
    finish(stepped)
    assert (stepped.state(broken), stepped.state(sound)) == (RunState.FAILED, RunState.SUCCESS)


class Meddler:
    """Works on one run, and changes its course and its code at random."""

    def __init__(self, stepped, rng):
        self.stepped, self.rng, self.claims = stepped, rng, []
        self.specs = [random_dag(rng, 4) for _ in range(3)]
        submit(stepped, self.specs[0])
        self.run = stepped.trigger(1)

    def graph(self):
        return Graph(
            dags.spec(self.stepped.db, runs.by_pk(self.stepped.db, self.run.pk).dag_version_id)
        )

    def start(self):
        if claim := self.stepped.claim():
            self.claims.append(claim)
            spec = self.graph().tasks[claim.task.task_id]
            assert (spec.mapped_by is None) == (claim.task.map_index == -1)
            if spec.trigger_rule is TriggerRule.ALL_SUCCESS:
                above = instances.of_run(self.stepped.db, self.run.pk, [*spec.upstream, ""])
                assert {i.state for i in above} <= {TaskState.SUCCESS, TaskState.REMOVED}
        return claim

    def end(self, endings=(*[Ending.SUCCESS] * 4, Ending.FAILED, Ending.RESCHEDULE)):
        if self.claims:
            claim = self.claims.pop(self.rng.randrange(len(self.claims)))
            self.stepped.end(
                claim, self.rng.choice(endings), length=self.rng.randint(0, 2), delay=5
            )

    def command(self):
        rng, graph, version = self.rng, self.graph(), None
        if rng.random() < 0.5:
            graph = Graph(rng.choice(self.specs))
            version = submit(self.stepped, graph.spec)
        chosen = Selection(rng.choice([None, *graph.tasks]), downstream=rng.random() < 0.5)
        mark = Mark(chosen, rng.choice([TaskState.SUCCESS, TaskState.FAILED]))
        command = Clear(chosen, version) if version or rng.random() < 0.6 else mark
        assert self.stepped.command(self.run, command).refusal is None

    def let_it_end(self):
        for _ in range(100):
            if self.stepped.state(self.run) not in OPEN_RUN_STATES and not self.claims:
                return
            self.stepped.let_a_day_pass()
            self.start()
            self.end([Ending.SUCCESS])
        raise AssertionError(f"it never ends: {self.stepped.states(self.run)}")


@pytest.mark.parametrize("seed", range(60))
def test_whatever_people_do_nothing_starts_against_its_rule_and_the_run_ends(
    stepped, caplog, monkeypatch, seed
):
    if seed % 4 == 3:
        treat_as_large(monkeypatch, 1)
        stepped.work_beside_steps()
    meddler = Meddler(stepped, rng := random.Random(seed))
    steps = (
        [meddler.start] * 4 + [meddler.end] * 3 + [meddler.command] * 2 + [stepped.let_a_day_pass]
    )
    for _ in range(60):
        rng.choice(steps)()
    meddler.let_it_end()
    assert set(stepped.states(meddler.run).values()) <= FINAL_STATES
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
