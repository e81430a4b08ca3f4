"""A cancelled run still runs the teardowns that it owes."""

import pytest
from support.specs import dag, task
from support.stored import install

from orchestrator.core.run_commands.commands import Cancel, Clear, Mark, Selection
from orchestrator.core.spec.mapping import Fixed
from orchestrator.core.states import Ending, RunState, TaskState
from orchestrator.store.runs import runs

TEARDOWN = {"rule": "all_done_setup_success", "is_teardown": True}


def scope(name="", *above, **options):
    up, work, down = f"up{name}", f"work{name}", f"down{name}"
    return (
        task(up, *above, is_setup=True, **options),
        task(work, up, **options),
        task(down, up, work, **TEARDOWN, **options),
    )


def working(stepped, *tasks, **options):
    """A run whose first setup has succeeded, and the claim of what follows."""
    install(stepped.db, dag(*(tasks or scope()), **options))
    run = stepped.trigger(1)
    stepped.end(stepped.claim())
    return run, stepped.claim()


def ending(stepped, run):
    stepped.settle()
    stored = runs.by_pk(stepped.db, run.pk)
    return stored.info.state, stored.reason


@pytest.mark.parametrize("restart", [False, True])
def test_the_teardown_starts_once_the_work_is_dead_and_the_run_then_fails(stepped, restart):
    run, work = working(stepped)
    result = stepped.command(run, Cancel())
    assert (result.tasks, result.teardowns) == (("work",), ("down",))
    if restart:
        stepped.restart()
    assert stepped.claim() is None
    stepped.end(work)
    down = stepped.claim()
    if restart:
        stepped.restart()
    assert down.task.task_id == "down" and stepped.state(run) is RunState.RUNNING
    stepped.end(down)
    assert ending(stepped, run) == (RunState.FAILED, "cancelled by someone")
    assert stepped.states(run) == {"up": "success", "work": "failed", "down": "success"}


def test_a_setup_that_had_begun_is_torn_down_and_one_that_had_not_is_not(stepped):
    install(stepped.db, dag(*scope("1"), *scope("2", "work1")))
    run, up = stepped.trigger(1), stepped.claim()
    assert stepped.command(run, Cancel()).teardowns == ("down1",)
    stepped.end(up)
    stepped.end(stepped.claim())
    assert stepped.claim() is None
    assert [name for name, state in stepped.states(run).items() if state != "failed"] == ["down1"]


def test_a_run_that_has_not_begun_ends_at_once(stepped):
    install(stepped.db, dag(*scope(), task("alone", "work", **TEARDOWN)))
    run = stepped.trigger(1)
    assert stepped.command(run, Cancel()).teardowns == ()
    assert ending(stepped, run) == (RunState.FAILED, "cancelled by someone")


def test_in_a_mapped_group_only_the_indexes_that_were_set_up_are_torn_down(stepped):
    install(stepped.db, dag(*scope(mapped_by="g"), expansions={"g": Fixed(3)}))
    run, first = stepped.trigger(1), stepped.claim()
    stepped.command(run, Cancel())
    stepped.end(first)
    down = stepped.claim()
    stepped.end(down)
    assert (down.task.task_id, down.task.map_index) == ("down", first.task.map_index)
    assert stepped.claim() is None and stepped.state(run) is RunState.FAILED


def test_a_running_teardown_outlives_the_first_cancel_and_not_the_second(stepped):
    run, work = working(stepped)
    stepped.end(work)
    stepped.claim()
    assert stepped.command(run, Cancel()).tasks == () and stepped.states(run)["down"] == "running"
    assert stepped.command(run, Cancel()).tasks == ("down",)
    assert ending(stepped, run) == (RunState.FAILED, "cancelled by someone")


def test_neither_the_timeout_nor_the_previous_run_holds_up_a_cancelled_runs_teardown(stepped):
    up, work, _ = scope()
    down = task("down", "up", "work", depends_on_past=True, **TEARDOWN)
    earlier, claim = working(stepped, up, work, down, run_timeout=60)
    stepped.command(earlier, Cancel())
    stepped.end(claim)
    stepped.let_a_day_pass()
    stepped.end(stepped.claim(), Ending.FAILED)
    assert ending(stepped, earlier)[1] == "cancelled by someone, and the teardown down failed"
    later = stepped.trigger(2)
    stepped.end(stepped.claim())
    stepped.command(later, Cancel())
    assert stepped.claim().task.task_id == "down"


def test_clearing_the_teardown_keeps_the_cancel_and_clearing_the_work_lifts_it(stepped):
    run, work = working(stepped)
    stepped.command(run, Cancel())
    stepped.end(work)
    stepped.end(stepped.claim(), Ending.FAILED)
    stepped.settle()
    stepped.command(run, Clear(Selection("down")))
    stepped.end(stepped.claim())
    assert ending(stepped, run) == (RunState.FAILED, "cancelled by someone")
    stepped.command(run, Clear(Selection(only_failed=True)))
    while claim := stepped.claim():
        stepped.end(claim)
    assert ending(stepped, run) == (RunState.SUCCESS, None)


@pytest.mark.parametrize("name", ["work", None])
@pytest.mark.parametrize("state", [TaskState.FAILED, TaskState.SUCCESS])
def test_after_a_mark_the_teardown_runs_too_and_waits_for_the_dead(stepped, name, state):
    run, work = working(stepped)
    assert stepped.command(run, Mark(Selection(name), state)).released == ("down",)
    assert stepped.claim() is None
    stepped.end(work)
    assert stepped.claim().task.task_id == "down"


def test_a_timeout_names_the_teardown_that_it_skips(stepped):
    run, _ = working(stepped, run_timeout=60)
    stepped.let_a_day_pass()
    assert ending(stepped, run)[1].endswith("before the teardown down ended")
