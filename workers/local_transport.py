"""An agent fed by threads of the coordinator's own process, for a run without servers."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor

from orchestrator.protocol.transport import Outbox
from workers.execution.attempt import Result
from workers.worker import Agent

log = logging.getLogger(__name__)


class InProcessTransport:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._slots = ThreadPoolExecutor(agent.me.slots, thread_name_prefix="slot")

    def send(self, outbox: Outbox) -> None:
        for message in outbox.messages:
            attempt = self._slots.submit(self._agent.run, message.instance_id, message.token)
            attempt.add_done_callback(_log_failure)
        for bell in outbox.wakeups:
            self._agent.hear(bell)

    def beats(self) -> None:
        """The one worker cannot be lost without us."""

    def close(self) -> None:
        self._slots.shutdown(wait=False, cancel_futures=True)


def _log_failure(attempt: Future[Result]) -> None:
    if not attempt.cancelled() and (error := attempt.exception()):
        log.error("Supervising an attempt failed.", exc_info=error)
