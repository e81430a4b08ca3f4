"""A cancelled run still runs the teardowns that it owes."""

import pytest
from support.specs import dag, task
from support.stored import install

from orchestrator.core.run_commands.rules import Cancel, Clear, Mark, Selection
from orchestrator.core.runs.states import Ending, RunState, TaskState
from orchestrator.core.spec.dag import Fixed
from orchestrator.store.runs import runs

TEARDOWN = {"rule": "all_done_setup_success", "is_teardown": True}


def scope(name="", *above, **options):
    up, work, down = f"up{name}", f"work{name}", f"down{name}"
    return (
        task(up, *above, is_setup=True, **options),
        task(work, up, **options),
        task(down, up, work, **TEARDOWN, **options),
    )


def working(desk, *tasks, **options):
    """A run whose first setup has succeeded, and the claim of what follows."""
    install(desk.db, dag(*(tasks or scope()), **options))
    run = desk.trigger(1)
    desk.end(desk.claim())
    return run, desk.claim()


def ending(desk, run):
    desk.settle()
    stored = runs.by_pk(desk.db, run.pk)
    return stored.info.state, stored.reason


@pytest.mark.parametrize("restart", [False, True])
def test_the_teardown_starts_once_the_work_is_dead_and_the_run_then_fails(desk, restart):
    run, work = working(desk)
    result = desk.command(run, Cancel())
    assert (result.tasks, result.teardowns) == (("work",), ("down",))
    if restart:
        desk.restart()
    assert desk.claim() is None
    desk.end(work)
    down = desk.claim()
    if restart:
        desk.restart()
    assert down.task.task_id == "down" and desk.state(run) is RunState.RUNNING
    desk.end(down)
    assert ending(desk, run) == (RunState.FAILED, "cancelled by someone")
    assert desk.states(run) == {"up": "success", "work": "failed", "down": "success"}


def test_a_setup_that_had_begun_is_torn_down_and_one_that_had_not_is_not(desk):
    install(desk.db, dag(*scope("1"), *scope("2", "work1")))
    run, up = desk.trigger(1), desk.claim()
    assert desk.command(run, Cancel()).teardowns == ("down1",)
    desk.end(up)
    desk.end(desk.claim())
    assert desk.claim() is None
    assert [name for name, state in desk.states(run).items() if state != "failed"] == ["down1"]


def test_a_run_that_has_not_begun_ends_at_once(desk):
    install(desk.db, dag(*scope(), task("alone", "work", **TEARDOWN)))
    run = desk.trigger(1)
    assert desk.command(run, Cancel()).teardowns == ()
    assert ending(desk, run) == (RunState.FAILED, "cancelled by someone")


def test_in_a_mapped_group_only_the_indexes_that_were_set_up_are_torn_down(desk):
    install(desk.db, dag(*scope(mapped_by="g"), expansions={"g": Fixed(3)}))
    run, first = desk.trigger(1), desk.claim()
    desk.command(run, Cancel())
    desk.end(first)
    down = desk.claim()
    desk.end(down)
    assert (down.task.task_id, down.task.map_index) == ("down", first.task.map_index)
    assert desk.claim() is None and desk.state(run) is RunState.FAILED


def test_a_running_teardown_outlives_the_first_cancel_and_not_the_second(desk):
    run, work = working(desk)
    desk.end(work)
    desk.claim()
    assert desk.command(run, Cancel()).tasks == () and desk.states(run)["down"] == "running"
    assert desk.command(run, Cancel()).tasks == ("down",)
    assert ending(desk, run) == (RunState.FAILED, "cancelled by someone")


def test_neither_the_timeout_nor_the_previous_run_holds_up_a_cancelled_runs_teardown(desk):
    up, work, _ = scope()
    down = task("down", "up", "work", depends_on_past=True, **TEARDOWN)
    earlier, claim = working(desk, up, work, down, run_timeout=60)
    desk.command(earlier, Cancel())
    desk.end(claim)
    desk.let_a_day_pass()
    desk.end(desk.claim(), Ending.FAILED)
    assert ending(desk, earlier)[1] == "cancelled by someone, and the teardown down failed"
    later = desk.trigger(2)
    desk.end(desk.claim())
    desk.command(later, Cancel())
    assert desk.claim().task.task_id == "down"


def test_clearing_the_teardown_keeps_the_cancel_and_clearing_the_work_lifts_it(desk):
    run, work = working(desk)
    desk.command(run, Cancel())
    desk.end(work)
    desk.end(desk.claim(), Ending.FAILED)
    desk.settle()
    desk.command(run, Clear(Selection("down")))
    desk.end(desk.claim())
    assert ending(desk, run) == (RunState.FAILED, "cancelled by someone")
    desk.command(run, Clear(Selection(only_failed=True)))
    while claim := desk.claim():
        desk.end(claim)
    assert ending(desk, run) == (RunState.SUCCESS, None)


@pytest.mark.parametrize("name", ["work", None])
@pytest.mark.parametrize("state", [TaskState.FAILED, TaskState.SUCCESS])
def test_after_a_mark_the_teardown_runs_too_and_waits_for_the_dead(desk, name, state):
    run, work = working(desk)
    assert desk.command(run, Mark(Selection(name), state)).released == ("down",)
    assert desk.claim() is None
    desk.end(work)
    assert desk.claim().task.task_id == "down"


def test_a_timeout_names_the_teardown_that_it_skips(desk):
    run, _ = working(desk, run_timeout=60)
    desk.let_a_day_pass()
    assert ending(desk, run)[1].endswith("before the teardown down ended")
