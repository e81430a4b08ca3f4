"""Feeding a worker from threads of the coordinator's own process, in place of Celery, for `run`."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor

from orchestrator.protocol.transport import Outbox
from workers.execution.attempt import AttemptResult
from workers.worker import Worker

log = logging.getLogger(__name__)


class LocalTransport:
    """Hands the coordinator's messages to one worker, on a thread for each slot."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._slots = ThreadPoolExecutor(worker.identity.slots, thread_name_prefix="slot")

    def send(self, outbox: Outbox) -> None:
        for message in outbox.messages:
            attempt = self._slots.submit(self._worker.run, message.instance_id, message.token)
            attempt.add_done_callback(_log_failure)
        for name in outbox.wakeups:
            self._worker.on_wakeup(name)

    def beats(self) -> None:
        """Report no heartbeats: the one worker cannot be lost without this process."""

    def close(self) -> None:
        self._slots.shutdown(wait=False, cancel_futures=True)


def _log_failure(attempt: Future[AttemptResult]) -> None:
    if not attempt.cancelled() and (error := attempt.exception()):
        log.error("Supervising an attempt failed.", exc_info=error)
