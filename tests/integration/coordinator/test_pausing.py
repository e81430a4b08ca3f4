"""What a pause holds, and what a person can still start."""

import pytest
from support.specs import dag, task
from support.stored import install, manual

from orchestrator.core.run_commands.commands import Clear, Mark, Selection
from orchestrator.core.spec.dag import RetryPolicy
from orchestrator.core.spec.mapping import Fixed
from orchestrator.core.states import Ending, RunState, TaskState
from orchestrator.services.runs import triggering
from orchestrator.store.bundles import dags
from orchestrator.store.runs import attempts

CHAIN = (task("first"), task("second", "first"))


def switch(stepped, *, paused):
    dags.set_paused(stepped.db, "test", paused)
    stepped.settle()


def test_a_running_task_finishes_and_the_next_starts_only_after_the_pause(stepped):
    install(stepped.db, dag(*CHAIN))
    run = stepped.trigger(1)
    first = stepped.claim()
    switch(stepped, paused=True)
    stepped.end(first)
    assert stepped.claim() is None
    assert stepped.states(run) == {"first": "success", "second": "pending"}
    switch(stepped, paused=False)
    assert stepped.claim().task.task_id == "second"


def test_a_message_that_is_on_its_way_starts_nothing_even_with_no_coordinator(stepped):
    install(stepped.db, dag(*CHAIN))
    run = stepped.trigger(1)
    stepped.settle()
    (sent,) = stepped.messages
    dags.set_paused(stepped.db, "test", True)
    who = {"claim": "c", "worker_id": "w:1", "worker": "w"}
    assert attempts.claim(stepped.db, sent.instance_id, sent.token, **who) is None
    assert stepped.states(run)["first"] == "scheduled"
    switch(stepped, paused=False)
    assert stepped.claim().task.tries == 1


def test_neither_a_retry_nor_an_empty_task_nor_the_timeout_happens_meanwhile(stepped):
    retried = task("retried", retry=RetryPolicy(1, delay=0))
    tasks = (retried, task("first"), task("empty", "first", is_empty=True))
    install(stepped.db, dag(*tasks, run_timeout=3600))
    run = stepped.trigger(1)
    claims = [stepped.claim(), stepped.claim()]
    switch(stepped, paused=True)
    for claim in claims:
        stepped.end(claim, Ending.FAILED if claim.task.task_id == "retried" else Ending.SUCCESS)
    stepped.let_a_day_pass()
    assert stepped.claim() is None
    assert stepped.states(run) == {
        "retried": "up_for_retry",
        "first": "success",
        "empty": "pending",
    }


def test_a_run_whose_last_task_was_running_ends(stepped):
    install(stepped.db, dag(task("only")))
    run = stepped.trigger(1)
    only = stepped.claim()
    switch(stepped, paused=True)
    stepped.end(only)
    stepped.settle()
    assert stepped.state(run) is RunState.SUCCESS


def test_what_a_person_triggers_afterwards_runs_until_the_next_pause(stepped):
    install(stepped.db, dag(*CHAIN))
    held = stepped.trigger(1)
    switch(stepped, paused=True)
    later = stepped.trigger(2)
    claim = stepped.claim()
    assert claim.run_pk == later.pk and stepped.state(held) is RunState.QUEUED
    switch(stepped, paused=True)
    stepped.end(claim)
    assert stepped.claim() is None


def test_what_a_task_triggers_or_resets_waits(stepped):
    install(stepped.db, dag(task("only")))
    ended = stepped.trigger(1)
    stepped.end(stepped.claim())
    stepped.settle()
    triggering.reset(stepped.db, ended, "parent")
    made = triggering.trigger(stepped.db, "test", manual("by_task", by_task=True))
    assert stepped.claim() is None
    switch(stepped, paused=False)
    assert {stepped.claim().run_pk, stepped.claim().run_pk} == {ended.pk, made.pk}


@pytest.mark.parametrize(
    ("command", "starts"),
    [(Clear(Selection("first")), "first"), (Mark(Selection("first"), TaskState.SUCCESS), None)],
)
def test_a_clear_lets_a_held_run_go_on_and_a_mark_does_not(stepped, command, starts):
    install(stepped.db, dag(*CHAIN))
    run = stepped.trigger(1)
    stepped.settle()
    switch(stepped, paused=True)
    stepped.command(run, command)
    claim = stepped.claim()
    assert (claim and claim.task.task_id) == starts


def test_a_clear_lets_go_only_the_cleared_task_and_what_lies_below_it(stepped):
    install(stepped.db, dag(*CHAIN, task("notify"), task("notified", "notify")))
    run = stepped.trigger(1)
    claims = [stepped.claim(), stepped.claim()]
    switch(stepped, paused=True)
    for claim in claims:
        stepped.end(claim, Ending.FAILED if claim.task.task_id == "notify" else Ending.SUCCESS)
    stepped.command(run, Clear(Selection("notify", downstream=True)))
    for expected in ("notify", "notified"):
        claim = stepped.claim()
        assert claim.task.task_id == expected
        stepped.end(claim)
    assert stepped.claim() is None and stepped.states(run)["second"] == "pending"


@pytest.mark.parametrize(("carry", "goes_on"), [("so far", True), (None, False)])
def test_a_task_that_gave_its_slot_back_unasked_is_running_and_so_finishes(stepped, carry, goes_on):
    install(stepped.db, dag(task("sensor")))
    stepped.trigger(1)
    poke = stepped.claim()
    switch(stepped, paused=True)
    stepped.end(poke, Ending.RESCHEDULE, carry=carry)
    stepped.let_a_day_pass()
    assert (stepped.claim() is not None) == goes_on


def test_clearing_one_index_lets_no_other_go(stepped):
    spec = dag(task("drop", mapped_by="drop"), expansions={"drop": Fixed(3)}, max_active_tasks=1)
    install(stepped.db, spec)
    run = stepped.trigger(1)
    first = stepped.claim()
    switch(stepped, paused=True)
    stepped.end(first, Ending.FAILED)
    stepped.command(run, Clear(Selection("drop", first.task.map_index)))
    again = stepped.claim()
    stepped.end(again)
    assert again.instance_id == first.instance_id and stepped.claim() is None
