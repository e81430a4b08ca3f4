"""The service that answers workers: batches, and reports whose answer was lost."""

from typing import get_args

import msgspec
import pytest
from support.specs import dag, task
from support.stepped_coordinator import WORKER
from support.stored import install

from orchestrator.core.errors import Conflict
from orchestrator.core.run_commands.commands import Cancel
from orchestrator.core.states import Ending
from orchestrator.protocol.cluster.attempts import ReportOutcome
from orchestrator.protocol.cluster.heartbeats import Beat, WorkerStatus
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.cluster.task_data import (
    Read,
    StartRun,
    UserCodeRequest,
    WriteVariable,
    WriteXCom,
)
from orchestrator.protocol.notices import Outcome
from orchestrator.protocol.questions import GetVariable, SetVariable
from orchestrator.services.workers.service import HANDLERS, WorkerService
from orchestrator.store.secrets.cipher import Cipher, new_key

REQUESTS = {*Request.__subclasses__(), *UserCodeRequest.__subclasses__()} - {UserCodeRequest}


def report_of(claim, ending):
    return ReportOutcome(
        claim=claim,
        outcome=Outcome(ending, "why" if ending is Ending.FAILED else None),
        died=False,
        release=True,
        cut_short=False,
        rendered=None,
        masked_xcoms={},
        secrets=[],
    )


def test_every_request_has_a_handler_and_a_form_in_json():
    assert {*HANDLERS, StartRun} == REQUESTS
    for kind in REQUESTS:
        (answer,) = get_args(kind.__orig_bases__[0])
        assert msgspec.json.schema(tuple[kind, answer])  # which refuses a class of any other kind


def test_a_batch_is_answered_in_order_and_commits_whole_or_not_at_all(database):
    send = WorkerService(database, Cipher(new_key())).send
    read = Read(GetVariable("size"))

    def write(value):
        return WriteVariable(None, SetVariable("size", value), reload_readers=False)

    _, _, answer = send([Beat(WORKER, WorkerStatus.CONSUMING, 1), write("1"), read])
    assert answer.value == "1"
    with pytest.raises(Conflict):
        send([write("2"), WriteXCom(None, "key", "1", None)])
    assert send([read])[0].value == "1"


@pytest.mark.parametrize("ending", [Ending.SUCCESS, Ending.FAILED, Ending.RESCHEDULE])
@pytest.mark.parametrize("is_cancelled", [False, True])
def test_a_repeated_report_gets_the_answer_that_the_first_got(stepped, ending, is_cancelled):
    send = WorkerService(stepped.database, Cipher(new_key())).send
    install(stepped.db, dag(task("only")))
    run = stepped.trigger(1)
    report = report_of(stepped.claim(), ending)
    if is_cancelled:
        stepped.command(run, Cancel())
    assert [send([report]), send([report])] == [[not is_cancelled]] * 2
