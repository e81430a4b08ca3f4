"""Runs that are too large for a step: here those with more than ten task instances."""

import threading
from collections import Counter
from contextlib import closing

import pytest
import sqlalchemy as sa
from support.command import wait_for
from support.specs import dag, task
from support.stepped_coordinator import WORKER, SteppedCoordinator
from support.stepped_side_work import treat_as_large
from support.stored import install

from orchestrator.coordinator import engine
from orchestrator.core.run_commands.commands import Cancel, Clear, Mark, Selection
from orchestrator.core.spec.mapping import Fixed, ResultOf
from orchestrator.core.states import Ending, RunState, TaskState
from orchestrator.protocol.cluster.heartbeats import WorkerStatus
from orchestrator.store import schema
from orchestrator.store.cluster import pools, workers
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.runs import commands, instances, runs

MANY = 32
SMALL = dag(task("t"), dag_id="small")


def mapped(each=None, **options):
    tasks = task("list"), task("each", "list", mapped_by="each", **each or {}), task("sum", "each")
    return dag(*tasks, expansions={"each": ResultOf("list")}, **options)


def tally(stepped, run):
    return Counter(f"{i.task_id} {i.state}" for i in instances.load(stepped.db, run.pk))


def finish(stepped):
    """Run all that can be run, and return the tasks in their order."""
    ran = []
    while claim := stepped.claim():
        ran.append(claim.task.task_id)
        stepped.end(claim, length=MANY)
    return ran


@pytest.fixture
def large(stepped, monkeypatch):
    treat_as_large(monkeypatch, 10)
    stepped.work_beside_steps()
    return stepped


def expanded(stepped, spec, day=1):
    install(stepped.db, spec, SMALL)
    run = stepped.trigger(day)
    stepped.end(stepped.claim(), length=MANY)
    stepped.settle()
    return run


class OnPostgres(SteppedCoordinator):
    """With real threads, which wait after their second write for as long as `go` is unset."""

    def __init__(self, database, side):
        super().__init__()
        self.database, self.side = database, side
        self.go, self.is_half_way, self._writes = threading.Event(), threading.Event(), 0
        self.go.set()
        sa.event.listen(side.engine, "after_cursor_execute", self._after_statement)

    def _after_statement(self, _db, _cursor, statement, *_):
        if not (self.go.is_set() or statement.startswith("SELECT")):
            self._writes += 1
            if self._writes == 2:
                self.is_half_way.set()
                self.go.wait()

    def stop_half_way(self):
        self.go.clear()
        wait_for(lambda: [self.run_once()] and self.is_half_way.is_set())

    def settle(self):
        def rests():
            return self.run_once() > 0.5 or (self.is_half_way.is_set() and not self.go.is_set())

        for _ in range(5):
            wait_for(lambda: any(rests() for _ in range(10)))


@pytest.fixture
def real(empty_url, monkeypatch):
    monkeypatch.setattr(engine, "INSTANCES_PER_STEP", 10)
    own, side = Postgres(empty_url, pool_size=2), Postgres(empty_url, pool_size=3)
    with closing(own), closing(side):
        schema.migrate(own)
        real = OnPostgres(own, side)
        with own.connect() as real.db:
            real.restart()
            workers.beat(real.db, WORKER, WorkerStatus.CONSUMING, 1)
            yield real
            real.go.set()


def test_half_an_expansion_holds_up_no_other_dag_and_dies_with_its_leader(real):
    install(real.db, mapped(), SMALL)
    run = real.trigger(1)
    real.end(real.claim(), length=MANY)
    real.stop_half_way()
    small = real.trigger(1, "small")
    assert finish(real) == ["t"] and real.state(small) is RunState.SUCCESS
    assert tally(real, run) == {"list success": 1, "each pending": 1, "sum pending": 1}

    deposed = real.run_once
    real.restart()
    real.run_once()
    deposed()
    real.go.set()
    assert finish(real) == ["each"] * MANY + ["sum"]


def test_half_a_clear_is_never_seen_and_the_next_leader_applies_it_whole(real):
    run = expanded(real, mapped())
    real.command(run, Mark(Selection(), TaskState.SUCCESS))
    before = tally(real, run)
    command_id = commands.add(real.db, run.pk, Clear(Selection("each", downstream=True)), "me")
    real.stop_half_way()
    real.trigger(1, "small")
    assert finish(real) == ["t"] and tally(real, run) == before
    assert not runs.delete_ended(real.db, [run.pk])

    deposed = real.run_once
    real.restart()
    real.run_once()
    real.go.set()
    deposed()
    assert finish(real) == ["each"] * MANY + ["sum"]
    assert len(commands.result(real.db, command_id).tasks) == MANY + 1


def test_attempts_report_and_free_their_slots_while_their_run_is_being_cancelled(real):
    pools.put(real.db, pools.Pool("two", 2, None))
    run = expanded(real, mapped({"pool": "two"}))
    install(real.db, dag(task("t", pool="two"), dag_id="other"), name="other")
    first, second = real.claim(), real.claim()
    real.trigger(1, "other")
    commands.add(real.db, run.pk, Cancel(), "me")
    real.stop_half_way()
    assert finish(real) == []
    real.end(first)
    assert finish(real) == ["t"]
    real.go.set()
    real.settle()
    real.end(second)
    assert tally(real, run) == {"list success": 1, "each failed": MANY, "sum failed": 1}
    assert real.state(run) is RunState.FAILED


def test_a_new_leader_counts_the_slots_of_a_run_that_it_has_yet_to_load(large):
    pools.put(large.db, pools.Pool("one", 1, None))
    expanded(large, mapped({"pool": "one"}))
    install(large.db, dag(task("t", pool="one"), dag_id="other"), name="other")
    claim = large.claim()
    large.trigger(1, "other")
    large.restart()
    assert large.claim() is None
    large.end(claim)
    assert Counter(finish(large)) == {"t": 1, "each": MANY - 1, "sum": 1}


def test_fail_fast_outlasts_the_leader_that_had_no_time_to_apply_it(large):
    run = expanded(large, mapped(fail_fast=True))
    large.end(large.claim(), Ending.FAILED)
    large.run_once()
    large.restart()
    assert finish(large) == []
    assert tally(large, run)["each skipped"] == MANY - 1


def test_fail_fast_is_dropped_if_a_clear_that_came_first_takes_the_failure_away(large):
    run = expanded(large, mapped(fail_fast=True))
    claim = large.claim()
    commands.add(large.db, run.pk, Clear(Selection("each")), "me")
    large.run_once()
    large.end(claim, Ending.FAILED)
    assert finish(large) == ["each"] * MANY + ["sum"]


def test_a_large_run_times_out(large):
    run = expanded(large, mapped(run_timeout=60))
    large.let_a_day_pass()
    assert large.state(run) is RunState.FAILED and tally(large, run)["each skipped"] == MANY


def test_a_later_run_that_is_cleared_with_a_large_one_waits_for_its_past(large):
    install(large.db, mapped({"depends_on_past": True}))
    first, second = large.trigger(1), large.trigger(2)
    finish(large)
    for run in (second, first):
        commands.add(large.db, run.pk, Clear(Selection("each")), "me")
    order = []
    while claim := large.claim():
        order.append(claim.run_pk)
        large.end(claim)
    assert order == [first.pk] * MANY + [second.pk] * MANY


def test_what_follows_for_many_instances_at_once_is_spread_over_steps(large):
    tasks = task("first"), task("each", "first", mapped_by="each"), task("sum", "each")
    install(large.db, dag(*tasks, expansions={"each": Fixed(MANY)}))
    run = large.trigger(1)
    large.end(large.claim(), Ending.FAILED)
    large.run_once()
    assert 0 < tally(large, run)["each upstream_failed"] <= 20
    large.restart()
    large.settle()
    assert tally(large, run)["each upstream_failed"] == MANY
    assert large.state(run) is RunState.FAILED


def test_many_commands_are_spread_over_steps_and_another_dags_is_not_last(stepped):
    install(stepped.db, dag(task("t"), max_active_runs=0), SMALL)
    many = [commands.add(stepped.db, stepped.trigger(day).pk, Cancel(), "me") for day in range(40)]
    other = commands.add(stepped.db, stepped.trigger(1, "small").pk, Cancel(), "me")
    stepped.run_once()
    assert commands.result(stepped.db, other) and not commands.result(stepped.db, many[-1])
    stepped.restart()
    stepped.settle()
    assert not commands.list_pending(stepped.db)


def test_a_large_run_is_deleted_in_short_statements_and_wholly_or_not_at_all(stepped, monkeypatch):
    monkeypatch.setattr(runs, "_DELETED_AT_ONCE", 10)
    run = expanded(stepped, mapped())
    stepped.command(run, Cancel())
    deleted = []

    @sa.event.listens_for(stepped.database.engine, "after_cursor_execute")
    def count(_db, cursor, statement, *_):
        if statement.startswith("DELETE FROM task_instances"):
            deleted.append(cursor.rowcount)
            assert len(deleted) != 3, "cut short"

    with pytest.raises(AssertionError, match="cut short"), stepped.database.transaction() as db:
        runs.delete_ended(db, [run.pk])
    assert tally(stepped, run).total() == MANY + 2
    with stepped.database.transaction() as db:
        assert runs.delete_ended(db, [run.pk]) == 1
    assert max(deleted) == 10 and sum(deleted[3:]) == MANY + 2
