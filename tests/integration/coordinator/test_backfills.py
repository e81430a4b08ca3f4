"""How the coordinator paces, repeats, pauses, cancels and completes the runs of a backfill."""

from datetime import timedelta

import pytest
from support.specs import DATE, dag, task
from support.stored import install

from orchestrator.core.errors import Conflict
from orchestrator.core.run_commands.commands import Cancel, Clear
from orchestrator.core.runs.backfills import BackfillRequest, Reprocess
from orchestrator.core.spec.schedule import CronIntervals, Schedule
from orchestrator.core.states import Ending
from orchestrator.protocol.questions import FindRuns
from orchestrator.services.runs import backfilling
from orchestrator.store.bundles import dags
from orchestrator.store.runs import backfills, instances, runs

# It has ended by the coordinator's time, so the schedule itself makes no run.
LAST = DATE + timedelta(days=99)
DAILY = Schedule(CronIntervals("0 0 * * *", "UTC"), start_date=DATE, end_date=LAST)
AIRFLOW = {"as_in_airflow": True, "max_active_runs": 1}


def daily(stepped, *tasks, **options):
    install(stepped.db, dag(*tasks or [task("t")], schedule=DAILY, **options))
    dags.set_paused(stepped.db, "test", False)


def start(stepped, first, last, **options):
    request = BackfillRequest(DATE + timedelta(days=first), DATE + timedelta(days=last), **options)
    return backfilling.start(stepped.db, "test", request, Clear(), "someone").backfill_id


def infos(stepped):
    stepped.settle()
    found = reversed(runs.find(stepped.db, FindRuns(dag_ids=("test",))))
    return {(run.info.logical_date - DATE).days: run.info for run in found}


def days(stepped, state):
    return [day for day, info in infos(stepped).items() if info.state == state]


def finish_all(stepped, ending=Ending.SUCCESS):
    """Returns the days of the runs, in the order in which their tasks ran."""
    order = []
    while claim := stepped.claim():
        order.append((runs.by_pk(stepped.db, claim.run_pk).info.logical_date - DATE).days)
        stepped.end(claim, ending)
    return order


def stored(stepped, backfill_id):
    stepped.settle()
    return backfills.lookup(stepped.db, backfill_id)


def test_a_limit_of_its_own_neither_takes_from_the_dags_nor_is_bound_by_it(stepped):
    daily(stepped, max_active_runs=1)
    made = start(stepped, 1, 5, max_active_runs=2, backwards=True)
    stepped.trigger(10), stepped.trigger(11)
    assert days(stepped, "running") == [4, 5, 10]
    stepped.restart()
    assert days(stepped, "running") == [4, 5, 10]
    assert stored(stepped, made).state == "running"
    assert [day for day in finish_all(stepped) if day < 4] == [3, 2, 1]
    assert stored(stepped, made).state == "complete"


def test_without_one_it_shares_the_dags_limit(stepped):
    daily(stepped, max_active_runs=2)
    stepped.trigger(10)
    stepped.settle()
    start(stepped, 1, 3)
    assert days(stepped, "running") == [1, 10]


@pytest.mark.parametrize("options", [{}, AIRFLOW])
def test_a_pause_holds_its_queued_runs_and_no_other(stepped, options):
    daily(stepped, max_active_runs=1)
    made = start(stepped, 1, 3, **options)
    backfills.set_paused(stepped.db, stored(stepped, made), True)
    stepped.trigger(10)
    assert finish_all(stepped) == [1, 10]
    stepped.restart()
    assert days(stepped, "queued") == [2, 3]
    backfills.set_paused(stepped.db, stored(stepped, made), False)
    assert finish_all(stepped) == [2, 3]


@pytest.mark.parametrize("options", [{}, AIRFLOW])
def test_a_cancel_fails_the_queued_runs_which_can_then_be_cleared_as_any_other(stepped, options):
    daily(stepped, max_active_runs=1)
    made = start(stepped, 1, 30, **options)
    backfills.cancel(stepped.db, stored(stepped, made), "someone")
    assert stored(stepped, made).state == "cancelled"
    assert days(stepped, "failed") == list(range(2, 31))
    stepped.command(runs.get(stepped.db, "test", infos(stepped)[7].run_id), Clear())
    assert finish_all(stepped) == [1, 7]


def test_runs_that_never_started_are_cancelled_together_just_as_each_would_be(stepped):
    def picture(day):
        run = runs.get(stepped.db, "test", infos(stepped)[day].run_id)
        tasks = [
            (i.name, i.state, i.reason, i.max_tries) for i in instances.load(stepped.db, run.pk)
        ]
        return run.info.state, run.reason, run.cancelled_by, run.revision, tasks

    tidy = task("tidy", "t", rule="all_done_setup_success", is_teardown=True)
    daily(stepped, task("t"), tidy, max_active_runs=0)
    made = start(stepped, 1, 60)
    stepped.command(runs.get(stepped.db, "test", infos(stepped)[1].run_id), Cancel())
    backfills.cancel(stepped.db, stored(stepped, made), "someone")
    assert stored(stepped, made).state == "cancelled"
    assert picture(60) == picture(1) and days(stepped, "failed") == list(range(1, 61))
    assert stepped.db.exec_driver_sql("SELECT count(*) FROM commands").scalar() == 1
    assert stepped.db.exec_driver_sql("SELECT sum(ended) FROM run_tallies").scalar() == 60


def test_runs_that_it_had_yet_to_clear_keep_their_results_after_a_cancel(stepped):
    daily(stepped)
    start(stepped, 1, 2)
    finish_all(stepped)
    made = start(stepped, 1, 2, reprocess=Reprocess.COMPLETED, **AIRFLOW)
    backfills.cancel(stepped.db, backfills.lookup(stepped.db, made), "someone")
    assert days(stepped, "success") == [1, 2]
    assert stored(stepped, made).state == "cancelled"


@pytest.mark.parametrize(
    ("reprocess", "order"),
    [(Reprocess.NONE, [1, 4]), (Reprocess.FAILED, [1, 3, 4]), (Reprocess.COMPLETED, [1, 2, 3, 4])],
)
def test_repeated_runs_take_their_turn_and_become_its_own(stepped, reprocess, order):
    daily(stepped)
    for day, ending in ((2, Ending.SUCCESS), (3, Ending.FAILED)):
        stepped.trigger(day)
        finish_all(stepped, ending)
    made = start(stepped, 1, 4, conf={"n": 1}, reprocess=reprocess, **AIRFLOW)
    assert finish_all(stepped) == order
    own = {
        day for day, i in infos(stepped).items() if (i.run_type, i.conf) == ("backfill", '{"n": 1}')
    }
    assert own == set(order)
    counts = backfills.count_states(stepped.db, [made])[made]
    assert (counts["success"], counts[None]) == (len(order), 4 - len(order))


def test_by_airflows_rules_it_is_alone_and_waits_for_a_paused_dag(stepped):
    daily(stepped)
    stepped.trigger(1)
    finish_all(stepped)
    dags.set_paused(stepped.db, "test", True)
    start(stepped, 1, 2, reprocess=Reprocess.COMPLETED, **AIRFLOW)
    with pytest.raises(Conflict, match="not complete"):
        start(stepped, 5, 6, **AIRFLOW)
    start(stepped, 3, 3)
    assert finish_all(stepped) == [3]
    dags.set_paused(stepped.db, "test", False)
    assert finish_all(stepped) == [1, 2]


def test_by_airflows_rules_only_its_first_date_ignores_the_past(stepped):
    daily(stepped, task("t", depends_on_past=True))
    stepped.trigger(1)
    finish_all(stepped, Ending.FAILED)
    start(stepped, 2, 3, reprocess=Reprocess.FAILED, as_in_airflow=True, max_active_runs=2)
    assert finish_all(stepped, Ending.FAILED) == [2]
