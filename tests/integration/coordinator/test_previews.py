"""A command does what its preview listed, in its own run and through markers, or nothing."""

import secrets

import pytest
from msgspec.structs import asdict, replace
from support.specs import DATE, dag, task
from support.stored import install

from orchestrator.core.run_commands.commands import Cancel, Clear, LinkedRun, Mark, Selection
from orchestrator.core.spec.dag import ExternalMarker
from orchestrator.core.spec.mapping import Fixed
from orchestrator.core.states import Ending, RunState, TaskState
from orchestrator.protocol.notices import Rendered
from orchestrator.services.runs.command_plans import STALE, Plan
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.runs import attempts


def submit(stepped, *specs):
    install(stepped.db, *specs, digest=secrets.token_hex(4))
    return dags.get(stepped.db, specs[0].dag_id).dag_version_id


def finish(stepped, failing=()):
    """Returns the ids of what ran."""
    names = []
    while claim := stepped.claim():
        names.append(claim.task.task_id)
        stepped.end(claim, Ending.FAILED if claim.task.task_id in failing else Ending.SUCCESS)
    return names


def preview(stepped, run, command):
    """Its effects, and the command that agrees to them."""
    stepped.settle()
    plan = Plan(stepped.db, GraphCache(), run.pk, DATE)
    return plan.work_out(command, "someone"), replace(command, preview=plan.digest)


def carry_out(stepped, run, command):
    effects, agreed = preview(stepped, run, command)
    assert asdict(stepped.command(run, agreed)) == asdict(effects) | {"refusal": None}
    return effects


def test_tasks_that_newer_code_adds_renames_or_unmaps_are_listed(stepped):
    wide = task("wide", mapped_by="wide")
    submit(stepped, dag(task("a"), task("old", "a"), wide, expansions={"wide": Fixed(2)}))
    run = stepped.trigger(1)
    finish(stepped)
    newer = submit(stepped, dag(task("a"), task("new", "a"), task("apart"), task("wide")))
    effects = carry_out(stepped, run, Clear(Selection("a"), newer))
    assert effects.added == ("new", "apart", "wide")
    assert sorted(effects.removed) == ["old", "wide[0]", "wide[1]"]
    assert sorted(finish(stepped)) == sorted(effects.tasks)


def test_a_mark_lists_what_it_sets_going_and_not_what_stays_ruled_out(stepped):
    below = (task("next", "a"), task("last", "next"), task("both", "a", "b"))
    submit(stepped, dag(task("a"), task("b"), *below))
    run = stepped.trigger(1)
    finish(stepped, failing=("a", "b"))
    effects = carry_out(stepped, run, Mark(Selection("a"), TaskState.SUCCESS))
    assert list(effects.released) == finish(stepped) == ["next", "last"]


def test_a_task_that_fails_after_the_preview_makes_it_stale(stepped):
    submit(stepped, dag(task("a"), task("b")))
    run, first, second = stepped.trigger(1), stepped.claim(), stepped.claim()
    stepped.end(first, Ending.FAILED)
    _, agreed = preview(stepped, run, Clear(Selection(only_failed=True)))
    stepped.end(second, Ending.FAILED)
    assert stepped.command(run, agreed).refusal == STALE
    assert stepped.claim() is None and stepped.state(run) is RunState.FAILED


def test_a_submission_after_the_preview_makes_it_stale(stepped):
    submit(stepped, dag(task("a")))
    run = stepped.trigger(1)
    _, agreed = preview(
        stepped, run, Clear(Selection(), submit(stepped, dag(task("a", owner="x"))))
    )
    newest = submit(stepped, dag(task("a", owner="y")))
    assert stepped.command(run, replace(agreed, dag_version=newest)).refusal == STALE


def test_of_two_people_who_cancel_at_once_neither_stops_the_teardowns(stepped):
    down = task("down", "up", rule="all_done_setup_success", is_teardown=True)
    submit(stepped, dag(task("up", is_setup=True), down))
    run, _ = stepped.trigger(1), stepped.claim()
    _, agreed = preview(stepped, run, Cancel())
    assert [stepped.command(run, agreed).refusal for _ in range(2)] == [None, STALE]


def linked(dag_id, target=None, **options):
    marker = target and ExternalMarker(target, "wait", **options)
    return dag(
        task("before"), task("wait", "before"), task("end", "wait", marker=marker), dag_id=dag_id
    )


def all_run(stepped, *specs, days=(1,)):
    submit(stepped, *specs)
    first, *_ = [stepped.trigger(day, spec.dag_id) for spec in specs for day in days]
    finish(stepped)
    return first


def test_a_marker_clears_its_task_with_all_below_and_so_on_round_a_cycle(stepped):
    run = all_run(stepped, linked("a", "b"), linked("b", "c"), linked("c", "b"), days=(1, 2))
    effects = carry_out(stepped, run, Clear(Selection("end")))
    assert effects.linked == tuple(LinkedRun(name, "day1", ("wait", "end")) for name in "bc")
    assert sorted(finish(stepped)) == ["end"] * 3 + ["wait"] * 2


def test_what_a_person_clears_through_a_marker_runs_though_its_dag_is_paused(stepped):
    run = all_run(stepped, linked("a", "b"), linked("b"))
    for paused in (False, True):
        dags.set_paused(stepped.db, "b", paused)
    stepped.command(run, Clear(Selection("end")))
    assert sorted(finish(stepped)) == ["end", "end", "wait"]


def test_markers_that_lead_deeper_than_the_first_allows_clear_nothing(stepped):
    run = all_run(stepped, linked("a", "b", recursion_depth=1), linked("b", "c"), linked("c"))
    assert "recursion_depth of 1" in stepped.command(run, Clear(Selection("end"))).refusal
    assert finish(stepped) == []


def test_a_rerun_of_what_failed_leaves_what_succeeded_beyond_a_marker(stepped):
    submit(stepped, linked("a", "b"), linked("b"))
    run, _ = stepped.trigger(1, "a"), stepped.trigger(1, "b")
    finish(stepped, failing=["end"])
    effects = carry_out(stepped, run, Clear(Selection(only_failed=True)))
    assert effects.linked == (LinkedRun("b", "day1", ("end",)),)


@pytest.mark.parametrize(
    ("date", "run_id"),
    [("{{ logical_date.isoformat() }}", "day1"), ("2024-03-07T00:00:00+00:00", "day2")],
)
def test_a_markers_plain_date_needs_no_rendering(stepped, date, run_id):
    run = all_run(stepped, linked("a", "b", logical_date=date), linked("b"), days=(1, 2))
    assert [found.run_id for found in carry_out(stepped, run, Clear()).linked] == [run_id]


def test_any_other_template_is_read_as_the_marker_rendered_it(stepped):
    marker = ExternalMarker("b", "wait", "{{ macros.ds_add(ds, 1) }}")
    submit(stepped, dag(task("end", marker=marker), dag_id="a"), linked("b"))
    stepped.trigger(2, "b")
    finish(stepped)
    run = stepped.trigger(1, "a")
    assert "has not run yet" in preview(stepped, run, Clear())[0].unfollowed[0]
    claim = stepped.claim()
    attempts.set_rendered(stepped.db, claim, Rendered({"logical_date": "2024-03-07"}, None))
    stepped.end(claim)
    assert [found.run_id for found in carry_out(stepped, run, Clear()).linked] == ["day2"]
