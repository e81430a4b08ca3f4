"""What a pause holds, and what a person can still start."""

import pytest
from support.specs import dag, task
from support.stored import install

from orchestrator.core.run_commands.rules import Clear, Mark, Selection
from orchestrator.core.runs.states import Ending, RunState, TaskState
from orchestrator.core.spec.dag import Fixed, RetryPolicy
from orchestrator.services.runs import triggering
from orchestrator.store.bundles import dags
from orchestrator.store.runs import attempts

CHAIN = (task("first"), task("second", "first"))


def switch(desk, *, paused):
    dags.set_paused(desk.db, "test", paused)
    desk.settle()


def test_a_running_task_finishes_and_the_next_starts_only_after_the_pause(desk):
    install(desk.db, dag(*CHAIN))
    run = desk.trigger(1)
    first = desk.claim()
    switch(desk, paused=True)
    desk.end(first)
    assert desk.claim() is None
    assert desk.states(run) == {"first": "success", "second": "pending"}
    switch(desk, paused=False)
    assert desk.claim().task.task_id == "second"


def test_a_message_that_is_on_its_way_starts_nothing_even_with_no_coordinator(desk):
    install(desk.db, dag(*CHAIN))
    run = desk.trigger(1)
    desk.settle()
    (sent,) = desk.messages
    dags.set_paused(desk.db, "test", True)
    who = {"claim": "c", "worker_id": "w:1", "worker": "w"}
    assert attempts.claim(desk.db, sent.instance_id, sent.token, **who) is None
    assert desk.states(run)["first"] == "scheduled"
    switch(desk, paused=False)
    assert desk.claim().task.tries == 1


def test_neither_a_retry_nor_an_empty_task_nor_the_timeout_happens_meanwhile(desk):
    retried = task("retried", retry=RetryPolicy(1, delay=0))
    tasks = (retried, task("first"), task("empty", "first", is_empty=True))
    install(desk.db, dag(*tasks, run_timeout=3600))
    run = desk.trigger(1)
    claims = [desk.claim(), desk.claim()]
    switch(desk, paused=True)
    for claim in claims:
        desk.end(claim, Ending.FAILED if claim.task.task_id == "retried" else Ending.SUCCESS)
    desk.let_a_day_pass()
    assert desk.claim() is None
    assert desk.states(run) == {"retried": "up_for_retry", "first": "success", "empty": "pending"}


def test_a_run_whose_last_task_was_running_ends(desk):
    install(desk.db, dag(task("only")))
    run = desk.trigger(1)
    only = desk.claim()
    switch(desk, paused=True)
    desk.end(only)
    desk.settle()
    assert desk.state(run) is RunState.SUCCESS


def test_what_a_person_triggers_afterwards_runs_until_the_next_pause(desk):
    install(desk.db, dag(*CHAIN))
    held = desk.trigger(1)
    switch(desk, paused=True)
    later = desk.trigger(2)
    claim = desk.claim()
    assert claim.run_pk == later.pk and desk.state(held) is RunState.QUEUED
    switch(desk, paused=True)
    desk.end(claim)
    assert desk.claim() is None


def test_what_a_task_triggers_or_resets_waits(desk):
    install(desk.db, dag(task("only")))
    ended = desk.trigger(1)
    desk.end(desk.claim())
    desk.settle()
    triggering.reset(desk.db, ended, "parent")
    made = triggering.trigger(desk.db, "test", "by_task", by_task=True)
    assert desk.claim() is None
    switch(desk, paused=False)
    assert {desk.claim().run_pk, desk.claim().run_pk} == {ended.pk, made.pk}


@pytest.mark.parametrize(
    ("command", "starts"),
    [(Clear(Selection("first")), "first"), (Mark(Selection("first"), TaskState.SUCCESS), None)],
)
def test_a_clear_lets_a_held_run_go_on_and_a_mark_does_not(desk, command, starts):
    install(desk.db, dag(*CHAIN))
    run = desk.trigger(1)
    desk.settle()
    switch(desk, paused=True)
    desk.command(run, command)
    claim = desk.claim()
    assert (claim and claim.task.task_id) == starts


def test_a_clear_lets_go_only_the_cleared_task_and_what_lies_below_it(desk):
    install(desk.db, dag(*CHAIN, task("notify"), task("notified", "notify")))
    run = desk.trigger(1)
    claims = [desk.claim(), desk.claim()]
    switch(desk, paused=True)
    for claim in claims:
        desk.end(claim, Ending.FAILED if claim.task.task_id == "notify" else Ending.SUCCESS)
    desk.command(run, Clear(Selection("notify", downstream=True)))
    for expected in ("notify", "notified"):
        claim = desk.claim()
        assert claim.task.task_id == expected
        desk.end(claim)
    assert desk.claim() is None and desk.states(run)["second"] == "pending"


@pytest.mark.parametrize(("carry", "goes_on"), [("so far", True), (None, False)])
def test_a_task_that_gave_its_slot_back_unasked_is_running_and_so_finishes(desk, carry, goes_on):
    install(desk.db, dag(task("sensor")))
    desk.trigger(1)
    poke = desk.claim()
    switch(desk, paused=True)
    desk.end(poke, Ending.RESCHEDULE, carry=carry)
    desk.let_a_day_pass()
    assert (desk.claim() is not None) == goes_on


def test_clearing_one_index_lets_no_other_go(desk):
    spec = dag(task("drop", mapped_by="drop"), expansions={"drop": Fixed(3)}, max_active_tasks=1)
    install(desk.db, spec)
    run = desk.trigger(1)
    first = desk.claim()
    switch(desk, paused=True)
    desk.end(first, Ending.FAILED)
    desk.command(run, Clear(Selection("drop", first.task.map_index)))
    again = desk.claim()
    desk.end(again)
    assert again.instance_id == first.instance_id and desk.claim() is None
