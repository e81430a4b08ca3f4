"""Committing together the claims, reports and beats that arrived during the commit before."""

import asyncio
from collections import deque
from functools import partial
from typing import Any, NamedTuple

from orchestrator.services.workers.service import Batch, WorkerService
from orchestrator.web.threads import Threads, TooLate, settle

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
        self._committing: list[_Waiting] | None = None  # the group that the next one waits for
        self._patience: asyncio.TimerHandle | None = None

    def answer(self, batch: Batch) -> asyncio.Future[Answers]:
        self._waiting.append(entry := _Waiting(batch, asyncio.get_running_loop().create_future()))
        if self._committing is None:
            self._commit_next()
        else:
            self._limit_the_wait()
        return entry.answers

    def _limit_the_wait(self) -> None:
        if self._waiting and self._patience is None:
            loop = asyncio.get_running_loop()
            self._patience = loop.call_later(_PATIENCE_SECONDS, self._commit_next)

    def _commit_next(self) -> None:
        if self._patience:
            self._patience.cancel()
        self._committing = self._patience = None
        if self._waiting:
            size = min(len(self._waiting), _LARGEST_GROUP)
            self._committing = group = [self._waiting.popleft() for _ in range(size)]
            self._threads.start(partial(self._commit, group), partial(self._on_commit, group))
            self._limit_the_wait()

    def _commit(self, group: list[_Waiting]) -> list[Answers]:
        if len(group) == 1:
            return [self._service.answer(group[0].batch)]
        return self._service.answer_together([each.batch for each in group])

    def _on_commit(self, group: list[_Waiting], ending: list[Answers] | Exception) -> None:
        if group is self._committing:
            self._commit_next()
        for position, (batch, answers) in enumerate(group):
            if not isinstance(ending, Exception):
                settle(answers, ending[position])
            elif len(group) == 1 or isinstance(ending, TooLate):
                settle(answers, ending)
            else:
                alone = partial(self._service.answer, batch)
                self._for_lone_batches.start(alone, partial(settle, answers))
