"""Committing together the claims, reports and beats that arrived during the commit before."""

import asyncio
from collections import deque
from functools import partial
from typing import Any, NamedTuple

from orchestrator.services.workers.service import Batch, WorkerService
from orchestrator.web.gateway.threads import Threads

GROUPS_AT_ONCE = 2
_LARGEST_GROUP = 64
# A commit that takes longer is waiting for something, such as a lock, and the next one begins.
_PATIENCE_SECONDS = 0.1

Answers = list[Any]


class _Waiting(NamedTuple):
    batch: Batch
    answers: asyncio.Future[Answers]


class GroupCommit:
    """Answers each batch after a commit that it shares. In an idle cluster none waits for others.

    If a group fails, each of its batches is tried alone, so that only the one at fault is refused.
    Everything here runs in the event loop.
    """

    def __init__(self, service: WorkerService, for_lone_batches: Threads) -> None:
        self._service, self._for_lone_batches = service, for_lone_batches
        self._threads = Threads(GROUPS_AT_ONCE, "gateway-commits")
        self._waiting: deque[_Waiting] = deque()
        self._patience: asyncio.TimerHandle | None = None  # set while we wait for a commit

    def answer(self, batch: Batch) -> asyncio.Future[Answers]:
        self._waiting.append(entry := _Waiting(batch, asyncio.get_running_loop().create_future()))
        if self._patience is None:
            self._commit_next()
        return entry.answers

    def _commit_next(self) -> None:
        self._patience = None
        group = [self._waiting.popleft() for _ in range(min(len(self._waiting), _LARGEST_GROUP))]
        if group:
            timer = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, self._commit_next)
            self._patience = timer
            commit = self._threads.run(partial(self._commit, [each.batch for each in group]))
            commit.add_done_callback(partial(self._on_commit, group, timer))

    def _commit(self, batches: list[Batch]) -> list[Answers]:
        if len(batches) == 1:
            return [self._service.answer(batches[0])]
        return self._service.answer_together(batches)

    def _on_commit(
        self,
        group: list[_Waiting],
        timer: asyncio.TimerHandle,
        commit: asyncio.Future[list[Answers]],
    ) -> None:
        if timer is self._patience:
            timer.cancel()
            self._commit_next()
        if commit.exception() is None or len(group) == 1:
            _deliver(group, commit)
            return
        for each in group:
            alone = self._for_lone_batches.run(partial(self._commit, [each.batch]))
            alone.add_done_callback(partial(_deliver, [each]))


def _deliver(group: list[_Waiting], commit: asyncio.Future[list[Answers]]) -> None:
    for position, each in enumerate(group):
        if each.answers.cancelled():  # the server is stopping
            continue
        if error := commit.exception():
            each.answers.set_exception(error)
        else:
            each.answers.set_result(commit.result()[position])
