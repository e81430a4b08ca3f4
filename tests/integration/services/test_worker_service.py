"""The service that answers workers: batches, and reports whose answer was lost."""

from typing import get_args

import msgspec
import pytest
from support.specs import dag, task
from support.stepped_coordinator import WORKER
from support.stored import install

from orchestrator.core.errors import Conflict, Unreachable
from orchestrator.core.run_commands.commands import Cancel
from orchestrator.core.states import Ending
from orchestrator.protocol.cluster import wire
from orchestrator.protocol.cluster.attempts import ReportOutcome
from orchestrator.protocol.cluster.heartbeats import Beat, WorkerStatus
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import (
    Read,
    UserCodeRequest,
    WriteVariable,
    WriteXCom,
)
from orchestrator.protocol.notices import Outcome
from orchestrator.protocol.questions import GetVariable, SetVariable
from orchestrator.services.workers.handlers import Sender
from orchestrator.services.workers.service import HANDLERS, Batch, LocalCluster, WorkerService
from orchestrator.store.cluster import workers
from orchestrator.store.secrets.cipher import Cipher, new_key

REQUESTS = {*Request.__subclasses__(), *UserCodeRequest.__subclasses__()} - {UserCodeRequest}


def report_of(claim, ending):
    return ReportOutcome(
        hold=claim.hold,
        log={},
        outcome=Outcome(ending, "why" if ending is Ending.FAILED else None),
        died=False,
        release=True,
        cut_short=False,
        rendered=None,
        masked_xcoms={},
        secrets=[],
    )


def test_every_request_has_a_handler_and_a_form_in_json():
    assert HANDLERS.keys() == wire.ANSWER_TO.keys() == REQUESTS
    for kind in REQUESTS:
        (answer,) = get_args(kind.__orig_bases__[0])
        assert msgspec.json.schema(tuple[kind, answer])  # which refuses a class of any other kind


def test_a_batch_is_answered_in_order_and_commits_whole_or_not_at_all(database):
    send = LocalCluster(database, Cipher(new_key()), WORKER.id).send
    read = Read(GetVariable("size"), None)

    def write(value):
        return WriteVariable(None, SetVariable("size", value))

    _, _, answer = send([Beat(WORKER, WorkerStatus.CONSUMING, 1), write("1"), read])
    assert answer.value == "1"
    with pytest.raises(Conflict):
        send([write("2"), WriteXCom(None, "key", "1", None)])
    assert send([read])[0].value == "1"


@pytest.mark.parametrize("ending", [Ending.SUCCESS, Ending.FAILED, Ending.RESCHEDULE])
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_repeated_report_gets_the_answer_that_the_first_got(stepped, ending, is_cancelled):
    send = LocalCluster(stepped.database, Cipher(new_key()), WORKER.id).send
    install(stepped.db, dag(task("only")))
    run = stepped.trigger(1)
    report = report_of(stepped.claim(), ending)
    if is_cancelled:
        stepped.command(run, Cancel())
    assert [send([report]), send([report])] == [[not is_cancelled]] * 2


def test_a_beat_that_arrives_after_a_later_one_changes_nothing(database):
    send = LocalCluster(database, Cipher(new_key()), WORKER.id).send
    send([Beat(WORKER, WorkerStatus.DRAINING, 2)])
    send([Beat(WORKER, WorkerStatus.CONSUMING, 1)])
    with database.connect() as db:
        assert [(w.beats, w.status) for w in workers.list_all(db)] == [(2, WorkerStatus.DRAINING)]


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_the_batches_of_many_workers_share_one_transaction_and_wait_for_no_lock(database):
    service = WorkerService(database, Cipher(new_key()))
    beats = [
        Batch(Sender(name, 1), [Beat(WORKER._replace(id=name), WorkerStatus.CONSUMING, 1)])
        for name in "abc"
    ]
    service.answer_together(beats)
    with database.transaction() as db:
        assert len(set(db.exec_driver_sql("SELECT xmin::text FROM workers FOR UPDATE"))) == 1
        with pytest.raises(Unreachable, match="lock timeout"):
            service.answer_together(beats)
