"""The real coordinator, a step at a time, with the test in the place of its workers."""

import sqlalchemy as sa
from support.specs import dag, task
from support.stepped_coordinator import WORKER
from support.stored import install

from orchestrator.core.run_commands.commands import Cancel
from orchestrator.core.spec.mapping import Fixed
from orchestrator.core.spec.schedule import Continuous, Schedule
from orchestrator.core.states import Ending, RunState
from orchestrator.protocol.notices import Outcome
from orchestrator.store import events
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import jobs, pools
from orchestrator.store.runs import attempts, commands, runs


def test_dags_that_always_have_work_do_not_keep_another_from_starting(stepped):
    endless = Schedule(Continuous())
    busy = [dag(task("t", is_empty=True), dag_id=f"a{n}", schedule=endless) for n in range(50)]
    install(stepped.db, *busy, dag(task("t", is_empty=True)))
    for spec in busy:
        dags.set_paused(stepped.db, spec.dag_id, False)
    stepped.run_once()
    run = stepped.trigger(1)
    for _ in range(4):
        stepped.run_once()
    assert stepped.state(run) is RunState.SUCCESS


def test_deleting_the_failed_run_that_another_waits_for_lets_that_one_go_on(stepped):
    install(stepped.db, dag(task("t", depends_on_past=True)))
    first, second = stepped.trigger(1), stepped.trigger(2)
    stepped.end(stepped.claim(), Ending.FAILED)
    stepped.settle()
    assert not stepped.messages
    assert runs.delete_ended(stepped.db, [first.pk]) == 1
    stepped.settle()
    assert len(stepped.messages) == 1 and stepped.claim().run_pk == second.pk


def test_a_run_that_is_deleted_as_its_last_process_ends_gives_back_its_slot(stepped):
    install(stepped.db, dag(task("t", pool="one")))
    pools.put(stepped.db, pools.Pool("one", 1, None))
    first, second = stepped.trigger(1), stepped.trigger(2)
    claim = stepped.claim()
    commands.add(stepped.db, first.pk, Cancel(), "someone")
    stepped.settle()
    stepped.end(claim)
    assert runs.delete_ended(stepped.db, [first.pk]) == 1
    stepped.settle()
    assert len(stepped.messages) == 1 and stepped.claim().run_pk == second.pk


def test_mapped_tasks_that_wait_for_the_past_are_not_rewritten_as_it_goes_on(stepped):
    mapped = task("t", mapped_by="t", depends_on_past=True)
    install(stepped.db, dag(mapped, expansions={"t": Fixed(40)}))
    first, second = stepped.trigger(1), stepped.trigger(2)
    writes = []

    @sa.event.listens_for(stepped.db.engine, "before_cursor_execute")
    def note(connection, cursor, statement, parameters, context, many):
        if statement.startswith("UPDATE task_instances"):
            writes.extend(parameters if many else [parameters])

    for _ in range(80):
        stepped.end(stepped.claim())
    stepped.settle()
    assert stepped.state(first) is stepped.state(second) is RunState.SUCCESS
    assert len(writes) < 5 * 80


def test_a_run_costs_the_same_however_many_are_queued_behind_it(stepped):
    install(stepped.db, dag(task("t"), schedule=Schedule(Continuous()), max_active_runs=1))

    def work_with(days):
        for day in days:
            stepped.trigger(day)
        dags.set_paused(stepped.db, "test", False)
        claim, steps = stepped.claim(), []
        stepped.db.connection.set_progress_handler(lambda: steps.append(1), 1)
        stepped.end(claim)
        stepped.settle()
        stepped.db.connection.set_progress_handler(None, 1)
        return len(steps)

    few = work_with(range(5))
    assert work_with(range(5, 300)) < 1.2 * few


def test_a_dead_attempt_gets_its_callbacks_though_its_run_ends_before_the_news_is_read(stepped):
    install(stepped.db, dag(task("t", reports_failure=True)))
    run, claim = stepped.trigger(1), stepped.claim()
    commands.add(stepped.db, run.pk, Cancel(), "someone")
    for _ in range(events.BATCH):
        events.add(stepped.db, events.Kind.CAPACITY)
    attempts.end(stepped.db, claim, Outcome(Ending.FAILED, "killed"), died=True)
    stepped.settle()
    owed = jobs.claim(stepped.db, ["callbacks"], WORKER.id, (), "job")
    assert owed and owed.decode().instance_id == claim.instance_id


def test_many_runs_start_over_several_steps_and_another_dag_overtakes_them(stepped):
    install(stepped.db, dag(task("t"), max_active_runs=1000), dag(task("t"), dag_id="small"))
    for day in range(120):
        stepped.trigger(day)
    stepped.run_once()
    assert 0 < len(runs.running_pks(stepped.db)) <= 50
    stepped.trigger(1, "small")
    stepped.settle()
    assert len(runs.running_pks(stepped.db)) == 121
    sent = [(message.title, message.overtakes) for message in stepped.messages]
    assert sent == [("test.t", False)] * 3 + [("small.t", True)]
