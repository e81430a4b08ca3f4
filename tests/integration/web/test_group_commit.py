"""Which batches share a commit, and what one that is refused or stuck does to the others."""

import asyncio
import threading

from orchestrator.core.errors import Forbidden
from orchestrator.web.gateway.group_commit import GroupCommit
from orchestrator.web.threads import Threads


class Service:
    """Its batches are names. A commit with "bad" in it fails, and one with "stuck" waits."""

    def __init__(self):
        self.commits, self.go_on = [], threading.Event()

    def answer_together(self, batches):
        if "bad" in batches:
            raise Forbidden("bad")
        if "stuck" in batches:
            assert self.go_on.wait(60)
        self.commits.append(batches)
        return [[name.upper()] for name in batches]

    def answer(self, batch):
        return self.answer_together([batch])[0]


def answers_to(*names):
    async def send_all():
        commits = GroupCommit(service, Threads(1, "alone"))
        waiting = {name: commits.answer(name) for name in names}
        await asyncio.wait([future for name, future in waiting.items() if name != "stuck"])
        service.go_on.set()
        return await asyncio.gather(*waiting.values(), return_exceptions=True)

    service = Service()
    return asyncio.run(send_all()), service.commits


def test_what_arrives_during_a_commit_shares_the_next_and_does_not_wait_for_a_stuck_one():
    answers, commits = answers_to("stuck", "a", "b")
    assert answers == [["STUCK"], ["A"], ["B"]] and commits == [["a", "b"], ["stuck"]]


def test_only_the_batch_at_fault_is_refused():
    (first, a, bad, b), commits = answers_to("first", "a", "bad", "b")
    assert [first, a, b] == [["FIRST"], ["A"], ["B"]] and isinstance(bad, Forbidden)
    assert sorted(commits) == [["a"], ["b"], ["first"]]
