"""A command is stored once, and its result is seen, whatever the database does meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from support.command import wait_for
from support.specs import dag, task
from support.stored import install

from orchestrator.core.errors import Unreachable
from orchestrator.core.run_commands.commands import Cancel
from orchestrator.services.runs import triggering
from orchestrator.services.runs.commands import CommandRefused, RunDeleted, Written, submit_and_wait
from orchestrator.services.runs.triggering import RunRequest
from orchestrator.store.db import tables
from orchestrator.store.runs import commands

DONE = commands.Result(tasks=("t",))


class FlakyDatabase:
    """Each transaction meets the next of `faults`, and each read the next of `before_reads`."""

    def __init__(self, database, faults=(), before_reads=()):
        self._database, self._faults, self._before_reads = database, [*faults], [*before_reads]

    @contextmanager
    def transaction(self, **options):
        fault = self._faults.pop(0) if self._faults else None
        with self._database.transaction(**options) as db:
            yield db
            if fault == "rolled back":
                raise Unreachable(fault)
        if fault == "reply lost":
            raise Unreachable(fault)

    @contextmanager
    def connect(self):
        with self._database.connect() as db:
            if self._before_reads:
                self._before_reads.pop(0)(db)
            yield db


@pytest.fixture
def run(database):
    with database.transaction() as db:
        install(db, dag(task("t")))
        return triggering.trigger(db, "test", RunRequest(run_id="first"))


def cancelling(run):
    return lambda db: Written(run.pk, commands.add(db, run.pk, Cancel(), "someone"))


def answer(result):
    return lambda db: commands.set_result(
        db, db.scalar(sa.select(tables.coordination.commands.c.id)), result
    )


def outage(db):
    raise Unreachable("away")


def count(database, table):
    with database.connect() as db:
        return db.scalar(sa.select(sa.func.count()).select_from(table))


@pytest.mark.parametrize(
    "faults", [[], ["rolled back"], ["reply lost"], ["rolled back", "reply lost", "reply lost"]]
)
def test_a_command_is_stored_once_and_its_result_is_seen_through_outages(database, run, faults):
    flaky = FlakyDatabase(database, faults, [outage, lambda db: None, answer(DONE)])
    applied = submit_and_wait(flaky, cancelling(run), 30)
    assert (applied.run.pk, applied.effects) == (run.pk, DONE)
    assert count(database, tables.coordination.commands) == 1


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_repeat_waits_for_a_commit_that_is_still_under_way(database, run):
    def commit_once_the_repeat_waits(slow, db):
        blocked = sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted")
        try:
            wait_for(lambda: db.scalar(blocked), "the repeat to wait", 10)
        finally:
            slow.__exit__(None, None, None)

    class SlowCommit:
        connect, committer = staticmethod(database.connect), None

        @contextmanager
        def transaction(self, **options):
            if self.committer:
                with database.transaction(**options) as db:
                    yield db
                return
            slow = database.transaction(**options)
            yield (db := slow.__enter__())
            self.committer = threading.Thread(target=commit_once_the_repeat_waits, args=(slow, db))
            self.committer.start()
            raise Unreachable("no answer")

    submit_and_wait(slow_commit := SlowCommit(), cancelling(run), 0.2)
    slow_commit.committer.join()
    assert count(database, tables.coordination.commands) == 1


def test_a_refusal_is_raised_with_its_reason(database, run):
    flaky = FlakyDatabase(database, before_reads=[answer(commands.Result(refusal="No."))])
    with pytest.raises(CommandRefused, match="No"):
        submit_and_wait(flaky, cancelling(run), 30)


def test_the_wait_ends_when_the_run_is_deleted(database, run):
    flaky = FlakyDatabase(
        database, before_reads=[lambda db: db.execute(sa.delete(tables.history.runs))]
    )
    with pytest.raises(RunDeleted):
        submit_and_wait(flaky, cancelling(run), 30)


def test_without_a_coordinator_the_wait_ends_and_the_command_stays(database, run):
    assert submit_and_wait(database, cancelling(run), 0.1) is None
    assert count(database, tables.coordination.commands) == 1


def test_only_a_few_commands_wait_while_no_coordinator_leads(database, run):
    with ThreadPoolExecutor(12) as threads:
        calls = [threads.submit(submit_and_wait, database, cancelling(run), 60) for _ in range(12)]
        wait_for(lambda: sum(call.done() for call in calls) == 4)
        with database.connect() as db:
            for command_id in db.scalars(sa.select(tables.coordination.commands.c.id)).all():
                commands.set_result(db, command_id, DONE)
    assert sum(call.result() is not None for call in calls) == 8
