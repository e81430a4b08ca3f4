"""A trigger's row, on both databases."""

import pytest
from support.specs import DATE, dag, task
from support.stored import install

from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.states import Ending, TaskState
from orchestrator.protocol.cluster.attempts import Handover
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity, WorkerStatus
from orchestrator.protocol.cluster.triggers import TriggerContents
from orchestrator.protocol.deferral import Deferral, Fired, Firing, Resumption
from orchestrator.protocol.notices import Outcome
from orchestrator.services.runs import triggering
from orchestrator.services.runs.triggering import RunRequest
from orchestrator.store import events
from orchestrator.store.cluster import jobs, workers
from orchestrator.store.runs import attempts, instances, triggers
from orchestrator.store.secrets import cipher

KEY = cipher.new_key()
QUEUES = ("default",)
HANDOVER = Handover(Resumption("go_on", "{}", Fired(Firing.EVENT, "1")), [])
FIRED = triggers.seal_handover(cipher.Cipher(KEY), HANDOVER)
DEFERRAL = Deferral(
    name="Gate",
    class_path="gates.Gate",
    arguments="{}",
    method="go_on",
    kwargs="{}",
    seconds=600,
    queue="default",
    dialect=Dialect.AIRFLOW_3,
)


@pytest.fixture
def db(database):
    with database.connect() as connection:
        install(connection, dag(task("only")))
        for name in "ab":
            me = WorkerIdentity(name, name, "host", QUEUES, 1, 30)
            workers.beat(connection, me, WorkerStatus.CONSUMING, 1)
        yield connection


@pytest.fixture
def deferred(db):
    run = triggering.trigger(db, "test", RunRequest(run_id="first"))
    instance = Instance("only", state=TaskState.QUEUED, token="token")
    instances.save(db, run.pk, [instance], DATE)
    claim = attempts.claim(db, instance.id, "token", claim="c", worker_id="a", worker="a")
    attempts.report(db, claim, Outcome(Ending.DEFERRED))
    triggers.add(db, cipher.Cipher(KEY), instance.id, TriggerContents(DEFERRAL, []))
    events.drain(db)
    return instances.read(db, [instance.id])[0]


def state(db, instance):
    return instances.read(db, [instance.id])[0].state


def test_one_worker_of_its_queue_gets_it_and_wakes_the_task_once(db, deferred):
    assert not triggers.claim(db, "b", ("other",), "x")
    (held,) = triggers.claim(db, "a", QUEUES, "y")
    assert 590 < held.seconds_left <= 600
    assert [each.id for each in triggers.claim(db, "a", QUEUES, "y")] == [held.id]
    assert not triggers.claim(db, "b", QUEUES, "z")
    assert (
        triggers.finish(db, "a", held.key, FIRED),
        triggers.finish(db, "a", held.key, FIRED),
    ) == (True, False)
    assert (state(db, deferred), len(events.drain(db))) == (TaskState.UP_FOR_RESCHEDULE, 1)


def test_a_worker_that_was_given_up_can_neither_fire_nor_claim_it(db, deferred):
    (stale,) = triggers.claim(db, "a", QUEUES, "x")
    workers.remove(db, "a")
    assert jobs.free_orphans(db) and jobs.outlook(db, "b", QUEUES, None) == (False, True)
    assert not triggers.claim(db, "a", QUEUES, "y")
    assert triggers.claim(db, "b", QUEUES, "z")
    assert not triggers.finish(db, "a", stale.key, FIRED)
    assert state(db, deferred) is TaskState.DEFERRED


def test_it_cannot_wake_a_later_try_of_its_task(db, deferred):
    (held,) = triggers.claim(db, "a", QUEUES, "x")
    later = Instance("only", state=TaskState.DEFERRED, token="later", id=deferred.id)
    instances.save(db, deferred.run_pk, [later], DATE)
    assert triggers.held_by(db, "a") == [(held.key, False)]
    triggers.finish(db, "a", held.key, FIRED)
    assert (state(db, deferred), events.drain(db)) == (TaskState.DEFERRED, [])


def test_rotating_the_key_covers_it(db, deferred):
    newer = cipher.new_key()
    cipher.reseal(db, cipher.Cipher(f"{newer},{KEY}"))
    (held,) = triggers.claim(db, "a", QUEUES, "x")
    assert held.open(cipher.Cipher(newer)).deferral == DEFERRAL


def test_rotating_the_key_covers_its_event(db, deferred):
    triggers.finish(db, "a", triggers.claim(db, "a", QUEUES, "x")[0].key, FIRED)
    newer = cipher.new_key()
    cipher.reseal(db, cipher.Cipher(f"{newer},{KEY}"))
    again = Instance("only", state=TaskState.QUEUED, token="t", id=deferred.id, reschedules=1)
    instances.save(db, deferred.run_pk, [again], DATE)
    claim = attempts.claim(db, deferred.id, "t", claim="d", worker_id="a", worker="a")
    assert (
        triggers.open_handover(cipher.Cipher(newer), attempts.sealed_handover(db, claim))
        == HANDOVER
    )
