"""One suite for both databases."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import sqlalchemy as sa
from support.command import wait_for
from support.specs import DATE, dag, task
from support.stored import install

from orchestrator.coordinator.scheduled_runs import make_due_runs
from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.permissions import Role
from orchestrator.core.records import AssetUpdate
from orchestrator.core.run_commands.commands import Clear
from orchestrator.core.runs.backfills import BackfillRequest
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.spec.schedule import AllOf, AssetUpdated, CronIntervals, Schedule
from orchestrator.core.states import Ending, RunState, TaskState
from orchestrator.protocol.cluster.background_jobs import LoadVersion
from orchestrator.protocol.cluster.bundles import BundleCode, VersionLoaded
from orchestrator.protocol.cluster.heartbeats import WorkerIdentity, WorkerStatus
from orchestrator.protocol.notices import Outcome
from orchestrator.protocol.questions import FindRuns
from orchestrator.protocol.transport import Outbox
from orchestrator.services.bundles import activation, load_requests
from orchestrator.services.runs import backfilling, triggering
from orchestrator.services.runs.triggering import RunRequest
from orchestrator.store import events
from orchestrator.store.access import tokens
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.cluster import jobs, leadership, workers
from orchestrator.store.db import tables
from orchestrator.store.runs import assets, attempts, instances, logs, overrides, runs, xcoms
from orchestrator.store.secrets import cipher, variables

WORKER = WorkerIdentity("w:1", "w", "host", ("default",), 2, 30)
SUCCESS = Outcome(Ending.SUCCESS, xcoms={"return_value": "1"})


@pytest.fixture
def db(database):
    with database.connect() as connection:
        install(connection, dag(task("only")))
        workers.beat(connection, WORKER, WorkerStatus.CONSUMING, 1)
        yield connection


@pytest.fixture
def queued(db):
    run = triggering.trigger(db, "test", RunRequest(run_id="first"))
    instance = Instance("only", state=TaskState.QUEUED, token="token", max_tries=1)
    instances.save(db, run.pk, [instance], DATE)
    events.drain(db)
    return instance


def claim(db, instance, key="a", token="token"):
    return attempts.claim(db, instance.id, token, claim=key, worker_id=WORKER.id, worker="w")


def stored(db, instance):
    (row,) = instances.read(db, [instance.id])
    return row


def test_a_task_that_became_ready_during_a_job_of_overrides_is_left_to_its_own_job(db):
    run = triggering.trigger(db, "test", RunRequest(run_id="first"))
    ready, late = Instance("only", 0, state=TaskState.SCHEDULED), Instance("only", 1)
    instances.save(db, run.pk, [ready, late], DATE)
    asked = {each.id: instances.to_info(stored(db, each)) for each in (ready, late)}
    late.state = TaskState.SCHEDULED
    instances.save(db, run.pk, [late], DATE)
    overrides.store(db, run.dag_version_id, asked, {})
    assert [bool(stored(db, each).overrides) for each in (ready, late)] == [True, False]


def test_one_delivery_claims_a_task_and_may_repeat_its_claim(db, queued):
    assert claim(db, queued, token="stale") is None
    assert claim(db, queued).task.tries == 1
    assert claim(db, queued, "duplicate") is None
    assert claim(db, queued).task.tries == 1


def test_a_repeated_claim_starts_nothing_if_the_task_was_cleared_in_between(db, queued):
    run_pk = claim(db, queued).run_pk
    queued.state, queued.token = TaskState.PENDING, None
    instances.save(db, run_pk, [queued], DATE)
    assert claim(db, queued) is None
    assert stored(db, queued).claim, "it may be a late copy, whose process is alive"


def test_a_worker_that_was_given_up_claims_nothing(db, queued):
    workers.remove(db, WORKER.id)
    assert claim(db, queued) is None


def test_a_worker_that_has_beaten_since_is_not_given_up(db):
    workers.beat(db, WORKER, WorkerStatus.CONSUMING, 2)
    workers.remove(db, WORKER.id, unless_beyond=1)
    assert [worker.id for worker in workers.list_all(db)] == [WORKER.id]


def test_an_outcome_reported_twice_makes_one_event(db, queued):
    held = claim(db, queued)
    assert [attempts.end(db, held, SUCCESS, died=False) for _ in range(2)] == [True, False]
    assert len(events.drain(db)) == 1
    assert xcoms.of_instance(db, queued.id) == {"return_value": "1"}


def test_a_late_worker_cannot_overwrite_the_attempt_after_its_own(db, queued):
    old = claim(db, queued)
    attempts.end(db, old, Outcome(Ending.FAILED, "worker lost"), died=True)
    assert stored(db, queued).state is TaskState.UP_FOR_RETRY
    queued.token = "second"
    instances.save(db, old.run_pk, [queued], DATE)
    claim(db, queued, "b", "second")
    assert not attempts.end(db, old, SUCCESS, died=False) and not attempts.is_wanted(db, old)
    row = stored(db, queued)
    assert (row.state, row.tries, row.claim) == (TaskState.RUNNING, 2, "b")
    assert [(a.number, a.outcome) for a in attempts.history(db, row)] == [
        (1, "failed"),
        (2, "running"),
    ]
    assert xcoms.of_instance(db, queued.id) == {}


def test_a_reschedule_and_a_claim_that_is_given_back_are_no_tries(db, queued):
    attempts.give_back(db, first := claim(db, queued))
    assert (stored(db, queued).state, stored(db, queued).tries) == (TaskState.SCHEDULED, 0)
    instances.save(db, first.run_pk, [queued], DATE)
    attempts.end(
        db, poke := claim(db, queued, "b"), Outcome(Ending.RESCHEDULE, carry="x"), died=False
    )
    instances.refresh(queued, stored(db, queued))
    instances.save(db, first.run_pk, [queued], DATE)
    again = claim(db, queued, "c")
    assert (again.task.tries, again.carried) == (1, "x")
    assert again.task.started_at == poke.task.started_at


def test_any_bytes_and_any_text_can_be_stored_and_a_repeated_chunk_is_stored_once(db, queued):
    held = claim(db, queued)
    for _ in range(2):
        logs.append(db, attempts.log_writer(held), {0: b"\0\xff", 1: b"end"})
    attempts.end(db, held, Outcome(Ending.FAILED, "a\0b\ud800"), died=False)
    assert logs.read(db, queued.id, 1).data == b"\0\xffend"
    assert stored(db, queued).reason == "a\\x00b\\ud800"


def test_the_schema_refuses_a_running_task_that_nobody_has_claimed(db, queued):
    with pytest.raises(sa.exc.IntegrityError):
        db.execute(sa.update(tables.history.instances).values(state=TaskState.RUNNING))


def test_a_deposed_leader_cannot_renew(db):
    epoch = leadership.acquire(db, "first")
    assert leadership.acquire(db, "second") is None
    long_ago = leadership.renew(db, epoch) - leadership.LEASE - timedelta(seconds=1)
    db.execute(sa.update(tables.coordination.leader).values(renewed_at=long_ago))
    assert leadership.acquire(db, "second") == epoch + 1
    assert leadership.renew(db, epoch) is None


def test_a_job_goes_to_one_worker_and_to_another_when_that_one_is_lost(db):
    jobs.add(db, LoadVersion(7))
    job = jobs.claim(db, ["load"], WORKER.id, (), "a")
    assert jobs.claim(db, ["load"], WORKER.id, (), "a") == job
    assert jobs.claim(db, ["load"], "other", (), "b") is None
    workers.remove(db, WORKER.id)
    assert jobs.free_orphans(db)
    assert jobs.claim(db, ["load"], "other", (), "b").decode() == LoadVersion(7)
    assert not jobs.finish(db, WORKER.id, job.hold)


def test_a_run_id_is_taken_once_and_only_ended_runs_are_deleted(db):
    first, second = (triggering.trigger(db, "test", RunRequest(run_id=run_id)) for run_id in "ab")
    with pytest.raises(Conflict):
        triggering.trigger(db, "test", RunRequest(run_id="a"))
    runs.set_state(db, first.pk, RunState.SUCCESS)
    assert runs.delete_ended(db, [first.pk, second.pk]) == 1
    assert [run.pk for run in runs.find(db, FindRuns())] == [second.pk]


def test_a_submission_that_finishes_loading_late_does_not_replace_a_later_one(db):
    code = BundleCode("digest", "dags", ".", None)
    slow = bundles.add_version(db, bundles.ensure(db, "team", "bundle"), code, "team")
    install(db, dag(task("newest")), digest="newest")
    activation.finish_load(db, LoadVersion(slow), VersionLoaded(LoadReport((dag(task("older")),))))
    assert bundles.version(db, slow).state == "superseded"
    assert dags.spec(db, dags.get(db, "test").dag_version_id).tasks[0].task_id == "newest"


def test_secrets_are_sealed_and_survive_a_change_of_key(db):
    old, new = cipher.new_key(), cipher.new_key()
    variables.put(db, cipher.Cipher(old), "key", "plain text", None)
    assert "plain text" not in str(db.execute(sa.select(tables.configuration.variables)).all())
    with pytest.raises(BadInput, match="another ORCHESTRATOR_SECRET_KEY"):
        variables.get(db, cipher.Cipher(new), "key")
    assert cipher.reseal(db, cipher.Cipher(f"{new},{old}")) == 1
    assert variables.get(db, cipher.Cipher(new), "key").value == "plain text"


def test_a_token_is_stored_only_as_a_hash_and_stops_when_it_expires_or_is_revoked(db):
    live = tokens.create(db, "live", Role.VIEWER, None, timedelta(days=1))
    expired = tokens.create(db, "expired", Role.ADMIN, None, timedelta(seconds=-1))
    assert live not in str(db.execute(sa.select(tables.access.tokens)).all())
    assert tokens.verify(db, live).name == "live" and tokens.verify(db, expired) is None
    tokens.revoke(db, "live")
    assert tokens.verify(db, live) is None


def test_changes_of_a_variable_share_a_reload_that_has_not_begun(database, db):
    def change():
        with database.transaction() as writer:
            load_requests.reload_readers(writer, ["cursor"])

    (bundle,) = bundles.list_all(db)
    db.execute(sa.update(tables.code.versions).values(variables_read='{"cursor": null}'))
    for _ in range(3):
        change()
    assert jobs.count(db) == 1
    jobs.claim(db, ["load"], WORKER.id, (), "a")
    change()
    assert jobs.count(db) == 2 and len(bundles.history(db, bundle.id)) == 3


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_an_outcome_is_stored_though_a_dag_that_waits_for_its_asset_is_being_deleted(
    database, db, queued
):
    waits = Schedule(assets=AssetUpdated("name:orders"))
    install(db, dag(task("t"), dag_id="consumer", schedule=waits), name="other")
    dags.set_paused(db, "consumer", False)
    outcome = Outcome(Ending.SUCCESS, assets=(AssetUpdate("orders", "orders"),))
    held, blocked = claim(db, queued), "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor() as threads:
        with database.transaction() as deleting:
            dags.delete(deleting, "consumer")
            stored = threads.submit(attempts.end, db, held, outcome, died=False)
            wait_for(lambda: deleting.exec_driver_sql(blocked).scalar())
        assert stored.result()


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_backfill_that_races_a_catch_up_makes_no_second_run_of_a_date(database, db):
    daily = Schedule(CronIntervals("0 0 * * *", "UTC"), start_date=DATE, catchup=True)
    spec = dag(task("t"), dag_id="daily", schedule=daily, max_active_runs=2)
    install(db, spec, name="other")
    dags.set_paused(db, "daily", False)
    last, blocked = DATE + timedelta(days=3), "SELECT count(*) FROM pg_locks WHERE NOT granted"
    with ThreadPoolExecutor() as threads:
        with database.transaction() as catching_up:
            make_due_runs(catching_up, dags.get(catching_up, "daily"), spec, last, Outbox())
            request = BackfillRequest(DATE, last)
            made = threads.submit(backfilling.start, db, "daily", request, Clear(), "someone")
            wait_for(lambda: made.done() or catching_up.exec_driver_sql(blocked).scalar())
        assert [date.run_id for date in made.result().dates].count(None) == 2
    assert runs.count_open(db, "daily") == len(made.result().dates)


def test_the_updates_that_wait_for_a_dag_are_known_by_key(db, queued):
    both = AllOf((AssetUpdated("name:orders"), AssetUpdated("uri:rates")))
    install(db, dag(task("t"), dag_id="consumer", schedule=Schedule(assets=both)), name="other")
    dags.set_paused(db, "consumer", False)
    outcome = Outcome(Ending.SUCCESS, assets=(AssetUpdate("orders", "orders"),))
    attempts.end(db, claim(db, queued), outcome, died=False)
    assert [assets.may_wait(db, "consumer", part.key) for part in both.parts] == [True, False]
    assert not assets.may_wait(db, "test", "name:orders")
