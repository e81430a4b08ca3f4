"""The terms on which a run can be asked for, and when such a run starts."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta

import pytest
from support.command import wait_for
from support.specs import DATE, dag, task
from support.stored import install

from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.run_commands.commands import Mark, Selection
from orchestrator.core.spec.deadlines import DeadlineSpec, Reference
from orchestrator.core.spec.schedule import Interval
from orchestrator.core.states import TaskState
from orchestrator.services.runs import triggering
from orchestrator.services.runs.triggering import Dated, RunRequest
from orchestrator.store import schema
from orchestrator.store.bundles import dags
from orchestrator.store.db.columns import current_time
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.runs import deadlines

HOUR = timedelta(hours=1)
LOCK_WAITS = "SELECT count(*) FROM pg_locks WHERE NOT granted"


def trigger(db, **terms):
    return triggering.trigger(db, "test", RunRequest(**terms))


@pytest.mark.parametrize("date", ["run_after", "logical_date"])
def test_a_run_waits_for_a_date_only_if_asked_to_and_holds_up_no_other(stepped, date):
    install(stepped.db, dag(task("t", is_empty=True), max_active_runs=1))
    soon = current_time(stepped.db) + HOUR
    waiting = trigger(stepped.db, waits_for_dates=True, **{date: soon})
    eager = trigger(stepped.db, **{date: soon + HOUR})
    stepped.settle()
    assert (stepped.state(waiting), stepped.state(eager)) == ("queued", "success")
    stepped.restart()
    stepped.let_a_day_pass()
    assert stepped.state(waiting) == "success"


def test_a_run_waits_for_the_end_of_a_pause_only_if_asked_to(stepped):
    install(stepped.db, dag(task("t", is_empty=True)))
    dags.set_paused(stepped.db, "test", True)
    waiting, eager = trigger(stepped.db, waits_while_paused=True), trigger(stepped.db)
    stepped.settle()
    assert (stepped.state(waiting), stepped.state(eager)) == ("queued", "success")
    dags.set_paused(stepped.db, "test", False)
    stepped.settle()
    assert stepped.state(waiting) == "success"


def test_queued_runs_start_by_their_date_or_else_by_run_after(stepped):
    install(stepped.db, dag(task("t"), max_active_runs=1))
    last = trigger(stepped.db, logical_date=DATE + HOUR)
    middle = trigger(stepped.db, logical_date=Dated.NEVER, run_after=DATE)
    first = trigger(stepped.db, logical_date=DATE - HOUR)
    for run in (first, middle, last):
        claim = stepped.claim()
        assert claim.run_pk == run.pk
        stepped.end(claim)


@pytest.mark.parametrize(("dialect", "has_date"), [(2, True), (3, False)])
def test_a_null_date_is_the_present_where_the_dag_needs_one(stepped, dialect, has_date):
    install(stepped.db, dag(task("t"), dialect=dialect))
    given = Interval(DATE, DATE + HOUR)
    info = trigger(stepped.db, logical_date=Dated.IF_NEEDED, interval=given).info
    assert (bool(info.logical_date), info.interval) == (has_date, given if has_date else None)


def test_an_interval_cannot_end_before_it_starts(stepped):
    install(stepped.db, dag(task("t")))
    with pytest.raises(BadInput, match="ends before"):
        trigger(stepped.db, interval=Interval(DATE + HOUR, DATE))


def test_a_deadline_that_counts_from_the_logical_date_needs_one(stepped):
    alerts = tuple(DeadlineSpec(at, 60, at) for at in (Reference.LOGICAL_DATE, Reference.QUEUED_AT))
    install(stepped.db, dag(task("t"), deadlines=alerts))
    run = trigger(stepped.db, logical_date=Dated.NEVER)
    assert [each.name for each in deadlines.of_run(stepped.db, run.pk)] == ["queued_at"]


def test_a_date_may_be_repeated_unless_it_is_to_be_unique(stepped):
    install(stepped.db, dag(task("t")))
    assert trigger(stepped.db, logical_date=DATE).pk != trigger(stepped.db, logical_date=DATE).pk
    with pytest.raises(Conflict, match="already has a run for 2024-03-05"):
        trigger(stepped.db, logical_date=DATE, date_is_unique=True)


def test_of_two_that_race_for_a_unique_date_one_is_refused(empty_url):
    def ask(db):
        return trigger(db, logical_date=DATE, date_is_unique=True)

    def compete():
        with database.transaction() as db:
            ask(db)

    database = Postgres(empty_url, pool_size=2, timeouts=False)
    with closing(database), ThreadPoolExecutor() as pool:
        schema.migrate(database)
        with database.transaction() as db:
            install(db, dag(task("t")))
        with database.transaction() as db:
            ask(db)
            rival = pool.submit(compete)
            wait_for(lambda: db.exec_driver_sql(LOCK_WAITS).scalar(), "the rival to wait")
        assert isinstance(rival.exception(), Conflict)


def test_a_run_with_nothing_left_to_run_ends_without_waiting_for_room(stepped):
    install(stepped.db, dag(task("first"), task("second", "first"), max_active_runs=1))
    busy, queued = stepped.trigger(1), stepped.trigger(2)

    def mark(name, state):
        stepped.command(queued, Mark(Selection(name), state))
        return stepped.state(queued)

    assert mark("first", TaskState.SUCCESS) == "queued"
    assert mark("first", TaskState.FAILED) == "failed"
    assert mark(None, TaskState.SUCCESS) == "success"
    assert stepped.state(busy) == "running"
