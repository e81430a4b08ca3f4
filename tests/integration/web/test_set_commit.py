"""A statement for a set does to each row just what the request's handler does, or nothing."""

import asyncio
import random
from contextlib import closing, suppress
from datetime import datetime
from functools import partial

import msgspec
import pytest
from support.command import wait_for
from support.specs import DATE, dag, task
from support.stored import install, manual

from orchestrator.core.permissions import Role
from orchestrator.core.runs.instance import Instance
from orchestrator.core.states import Ending, RunState, TaskState
from orchestrator.protocol.cluster.attempts import ClaimAttempt, MaskedValue, ReportOutcome
from orchestrator.protocol.cluster.heartbeats import Beat, WorkerIdentity, WorkerStatus
from orchestrator.protocol.cluster.holds import AttemptHold
from orchestrator.protocol.notices import Outcome, Rendered, Usage
from orchestrator.services.runs import triggering
from orchestrator.services.workers import in_sets
from orchestrator.services.workers.handlers import OpenStore, Sender
from orchestrator.services.workers.service import HANDLERS
from orchestrator.store import schema
from orchestrator.store.access import tokens
from orchestrator.store.cluster import workers
from orchestrator.store.db import loop_connection
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.runs import attempts, instances, runs
from orchestrator.store.secrets.cipher import Cipher, new_key
from orchestrator.web.gateway.set_commit import SetCommit
from orchestrator.web.threads import Threads, settle

SENDERS = [Sender("shared:1", 1), Sender("other:1", 1), Sender("own:2", 2, "own")]
GIVEN_UP = Sender("gone:1", 1)
ODD_TEXT = 'it\'s 100% \\ "odd" $1 é\n😀'
TABLES = ("task_instances", "attempts", "xcoms", "log_chunks", "events", "workers")
TASKS = 12


class Rollback(Exception):
    pass


def identity(sender, queues=("default",)):
    return WorkerIdentity(sender.worker_id, "name", "host", queues, 4, 30)


def timeless(value):
    """The same, with only whether each time is the one that the test wrote."""
    if isinstance(value, dict):
        return {key: timeless(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [timeless(item) for item in value]
    return value == DATE if isinstance(value, datetime) else value


def contents(db):
    found = {}
    for table in TABLES:
        rows = [dict(row) for row in db.exec_driver_sql(f"SELECT * FROM {table}").mappings()]
        for row in rows if table in ("log_chunks", "events") else ():
            row |= {"id": None, "data": bytes(row.get("data", b""))}
        found[table] = sorted(map(timeless, rows), key=repr)
    return found


class Gateway:
    def __init__(self, database, runner):
        self.database, self._runner, threads = database, runner, Threads(1, "connecting")
        self._commits = {
            kind: SetCommit(in_sets.SetService(database, kind), threads) for kind in in_sets.KINDS
        }
        self.connect()

    def connect(self):
        async def is_ready():
            await asyncio.sleep(0.01)
            return all([commit.ensure_connected() for commit in self._commits.values()])  # noqa: C419

        wait_for(lambda: self._runner.run(is_ready()))

    def sql(self, statement, *values):
        with self.database.connect() as db:
            result = db.exec_driver_sql(statement, values or None)
            return result.all() if result.returns_rows else None

    def in_sets(self, asked):
        async def send():
            answers = [asyncio.Future() for _ in asked]
            for (sender, request), answer in zip(asked, answers, strict=True):
                self._commits[type(request)].start(sender, request, partial(settle, answer))
            return await asyncio.wait_for(asyncio.gather(*answers), 60)

        return self._runner.run(send())

    def compare(self, asked):
        """Returns how many were answered in sets, which must be all that change anything."""
        with suppress(Rollback), self.database.transaction() as db:
            opened = partial(OpenStore, db, Cipher(new_key()))
            expected = [HANDLERS[type(r)].answer(opened(sender), r) for sender, r in asked]
            stored = contents(db)
            raise Rollback
        answers = self.in_sets(asked)
        plain = partial(msgspec.to_builtins, builtin_types=[datetime])
        assert timeless(plain(answers)) == timeless(plain([each or None for each in expected]))
        with self.database.connect() as db:
            assert contents(db) == stored
        return sum(answer is not None for answer in answers)


@pytest.fixture
def gateway(empty_url, monkeypatch):
    monkeypatch.setattr(loop_connection, "_SILENCE_SECONDS", 60)
    with closing(Postgres(empty_url, pool_size=2, timeouts=False)) as database:
        schema.migrate(database)
        with database.transaction() as db:
            tokens.create(db, "own-workers", Role.WORKER, "own", None)
            for team in ("team", "own"):
                install(db, dag(task("only"), dag_id=team), team=team, name=team, digest=team)
                run = triggering.trigger(db, team, manual("r", by_task=True))
                made = [Instance("only", n, TaskState.QUEUED, token="token") for n in range(TASKS)]
                instances.save(db, run.pk, made, DATE)
            db.exec_driver_sql("UPDATE dags SET paused = false")
            for sender in SENDERS:
                workers.beat(db, identity(sender), WorkerStatus.CONSUMING, 5, team=sender.team)
        with asyncio.Runner() as runner:
            yield Gateway(database, runner)


def shuffle_rows(gateway, rng):
    """Put each task instance in some state, and give some what earlier pokes would have left."""
    gateway.sql("TRUNCATE attempts, xcoms, log_chunks, events")
    gateway.sql("UPDATE dags SET paused = %s", rng.random() < 0.3)
    for (row_id,) in gateway.sql("SELECT id FROM task_instances ORDER BY id"):
        state, is_poked = rng.choice(["queued", "running"] * 3 + ["failed"]), rng.random() < 0.3
        gateway.sql(
            "UPDATE task_instances SET state = %s, claim = %s, worker_id = %s, reschedules = %s,"
            " carried = %s, resumption = %s, claimed_version = %s, tries = 1, worker = 'w',"
            " rendered = 'old', links = 'old', started_at = %s, ended_at = NULL WHERE id = %s",
            *(state, None if state == "queued" else "held", rng.choice(SENDERS[::2]).worker_id),
            *(2 * is_poked, rng.choice([None, ""]), rng.choice([None, "sealed"])),
            *(rng.choice([None, 7]), DATE, row_id),
        )
        if is_poked:
            gateway.sql(
                "INSERT INTO attempts VALUES (%s, 1, 'up_for_reschedule', 'why', 'w', %s, %s, %s,"
                " 500, 1.5); "
                "INSERT INTO xcoms (instance_id, key, value, masked, secrets, pushed_at)"
                " VALUES (%s, 'key', '0', '0', '[]', %s);"
                "INSERT INTO log_chunks (instance_id, attempt, claim, position, data)"
                " VALUES (%s, 1, 'held', 0, 'first')",
                *(row_id, DATE, DATE, DATE, row_id, DATE, row_id),
            )
        yield row_id


def claim_of(row_id, token="token", claim="new"):
    return ClaimAttempt(row_id, token, claim, ODD_TEXT, "message")


def report_of(row_id, rng, held="held", **more):
    xcoms = rng.choice([{}, {"return_value": "1", "key": ODD_TEXT * rng.choice([1, 2000])}])
    usual = {"reason": rng.choice([None, ODD_TEXT]), "length": rng.choice([None, 3])}
    usual |= {"ending": rng.choice([Ending.SUCCESS, Ending.SKIPPED]), "xcoms": xcoms}
    return ReportOutcome(
        hold=AttemptHold(row_id, 1, held),
        outcome=Outcome(**(usual | more), skip=rng.choice([(), ("a", "b")])),
        died=rng.random() < 0.2,
        release=rng.random() < 0.7,
        cut_short=False,
        rendered=rng.choice([None, Rendered({}), Rendered({"a": "é"}, "l", {"x": "https://x"})]),
        masked_xcoms=rng.choice([{}, {"key": MaskedValue("***", [ODD_TEXT])}]),
        secrets=[],
        log=rng.choice([{}, {0: b"again", 1: bytes(range(256))}]),
        usage=rng.choice([None, Usage(100, 0.1), Usage(2**40, 1e-7)]),
    )


def test_claims_and_reports_are_fenced_and_stored_as_by_their_handlers(gateway):
    rng, claimed, reported = random.Random(0), 0, 0
    for _ in range(6):
        senders = partial(rng.choice, [*SENDERS, *SENDERS[::2], GIVEN_UP])
        ids = list(shuffle_rows(gateway, rng))
        asked = [(senders(), claim_of(n, rng.choice(["token"] * 4 + ["stale"]))) for n in ids]
        claimed += gateway.compare([*asked, (SENDERS[0], claim_of(10**6))])
        list(shuffle_rows(gateway, rng))
        gateway.sql("DELETE FROM attempts WHERE mod(instance_id, 2) = 0")
        gateway.sql("UPDATE task_instances SET claim = NULL WHERE state = 'failed'")
        asked = [(senders(), report_of(n, rng, rng.choice(["held"] * 4 + ["lost"]))) for n in ids]
        reported += gateway.compare(asked)
    assert claimed > 5 and reported > 5


def test_beats_are_answered_as_by_their_handler(gateway):
    rng = random.Random(0)
    for number in range(6, 14):
        (row_id, *_) = shuffle_rows(gateway, rng)
        holder, queue = rng.choice(SENDERS).worker_id, rng.choice(["default", "other"])
        claim = rng.choice([None, "held"])
        gateway.sql(
            "UPDATE task_instances SET token = NULL WHERE state = 'failed';"
            "UPDATE workers SET drain_requested = (id = %s); TRUNCATE jobs, triggers;"
            "INSERT INTO jobs (kind, body, tries, queue, team, claim, worker_id)"
            " VALUES ('load', '', 0, %s, %s, %s, %s);"
            "INSERT INTO triggers (instance_id, token, queue, sealed, claim, worker_id)"
            " VALUES (%s, '', 'triggers', '', %s, %s)",
            *(holder, queue, rng.choice(["own", "team"]), claim, holder),
            *(row_id, claim, claim and holder),
        )
        served = [("default",), ("other", "triggers")]
        beats = [
            Beat(identity(s, rng.choice(served)), WorkerStatus.DRAINING, number) for s in SENDERS
        ]
        assert gateway.compare(list(zip(SENDERS, beats, strict=True))) == len(SENDERS)
        gateway.sql("UPDATE task_instances SET token = 'token'")
    overtaken, unknown = (
        Beat(identity(s), WorkerStatus.CONSUMING, 1) for s in (SENDERS[0], GIVEN_UP)
    )
    in_anothers_name = Beat(identity(SENDERS[0]), WorkerStatus.CONSUMING, 99)
    asked = [(SENDERS[0], overtaken), (GIVEN_UP, unknown), (SENDERS[1], in_anothers_name)]
    assert gateway.in_sets(asked) == [None] * 3


def test_whatever_is_unusual_or_goes_wrong_is_left_to_the_handler(gateway):
    rng, shared = random.Random(0), SENDERS[0]
    first, *doubled = gateway.in_sets(
        [(shared, claim_of(n, claim=c)) for n, c in enumerate("ab", 1)]
    )
    twice = gateway.in_sets(
        [(shared, claim_of(n, claim=c)) for n, c in ((4, "c"), (3, "d"), (3, "e"))]
    )
    assert first and doubled and [each and each.claim for each in twice] == ["c", "d", None]
    for unusual in ({"ending": Ending.FAILED}, {"reason": "a\0b"}, {"length": 2**40}):
        assert gateway.in_sets([(shared, report_of(1, rng, "a", **unusual))]) == [None]
    with gateway.database.transaction() as db:
        db.exec_driver_sql("SELECT FROM task_instances WHERE id = 1 FOR UPDATE")
        assert gateway.in_sets([(shared, report_of(1, rng, "a"))]) == [None]
    ours = "datname = current_database() AND query LIKE '%%for_a_set%%' AND pid != pg_backend_pid()"
    gateway.sql(f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE {ours}")
    assert gateway.in_sets([(shared, report_of(1, rng, "a"))]) == [None]
    gateway.connect()
    with closing(gateway.database.listen()) as listener:
        listener.wait(0)
        assert gateway.in_sets([(shared, report_of(1, rng, "a"))]) == [True]
        listener.wait(3600)


def test_a_row_that_cannot_be_decoded_leaves_nobody_waiting(gateway, monkeypatch, caplog):
    def claim(*ids):
        return gateway.in_sets([(SENDERS[0], claim_of(n)) for n in ids])

    with monkeypatch.context() as patch:
        patch.setattr(attempts, "to_claim", lambda row: 1 / 0)
        assert claim(1, 2, 3) == [None] * 3
    assert all(claim(4, 5))
    gateway.sql("UPDATE task_instances SET queued_at = '10000-01-02'")  # which the driver refuses
    assert claim(6, 7, 8) == [None] * 3
    assert "ZeroDivisionError" in caplog.text and "ValueError" in caplog.text


def test_the_statement_that_counts_a_run_can_be_prepared(gateway, empty_url):
    with closing(Postgres(empty_url, prepare=True)) as database, database.connect() as db:
        for state in (RunState.SUCCESS, RunState.FAILED) * 4:
            runs.set_state(db, 1, state)
        prepared = db.exec_driver_sql("SELECT statement FROM pg_prepared_statements").scalars()
        assert any("run_tallies" in statement for statement in prepared)
