"""A worker, apart from how messages reach it."""

import secrets
import socket
import threading
from collections.abc import Callable, Iterable, Sequence

from orchestrator.core import limits
from orchestrator.core.states import Ending
from orchestrator.protocol.transport import JOBS
from orchestrator.store.cluster import workers
from orchestrator.store.db.database import Database
from workers.context import Site
from workers.execution.active_attempts import Holdings
from workers.execution.attempt import Result, run_attempt
from workers.execution.background_jobs import JobRunner
from workers.heartbeat import Heartbeat
from workers.lease import Lease
from workers.sandbox.sandbox import Image
from workers.triggerer.triggerer import TriggerLane

_SIGN_OFF_SECONDS = 3.0
# A slot that has given a task back rests, or it would snatch every message from healthy workers.
_REST_SECONDS = 1.0


def new_identity(name: str, queues: Sequence[str], slots: int, lease: float) -> workers.Identity:
    worker_id = f"{name}:{secrets.token_hex(4)}"
    return workers.Identity(worker_id, name, socket.gethostname(), tuple(queues), slots, lease)


class Agent:
    def __init__(self, site: Site, me: workers.Identity, heartbeat_database: Database) -> None:
        self.site, self.me = site, me
        self.lease = Lease(me.lease_seconds, site.sandbox.allow_until)
        self.draining = threading.Event()
        self._holdings = Holdings()
        self._jobs = JobRunner(site, lambda: self._heartbeat.me, self.lease)
        self._triggers = TriggerLane(site, lambda: self._heartbeat.me, self.lease)
        self._heartbeat: Heartbeat = Heartbeat(
            heartbeat_database,
            me,
            self.lease,
            self._holdings,
            site.ailments.report if site.ailments else tuple,
            on_drain=self.drain,
            on_jobs=self._look_for_jobs,
        )
        self._aborted = False
        if site.ailments:
            site.ailments.on_change = self._heartbeat.hurry

    def start(self) -> None:
        self._jobs.start()
        self._triggers.start()
        self._heartbeat.start()
        threading.Thread(target=self.site.sandbox.warm, args=(Image(),), daemon=True).start()

    def run(
        self,
        instance_id: int,
        token: str,
        message_id: str | None = None,
        *,
        test_mode: bool = False,
    ) -> Result:
        with self._holdings.new(message_id) as holding:
            if holding is None:
                return Result(None, "the worker is draining")
            result = run_attempt(
                self.site, self.me, self.lease, holding, instance_id, token, test_mode=test_mode
            )
        if result.ending is Ending.DEFERRED:
            self._triggers.wake()
        elif result.unwell:
            self.draining.wait(_REST_SECONDS)
        return result

    def hear(self, bell: str) -> None:
        if bell == JOBS:
            self._look_for_jobs()
        elif bell == self.me.id:
            self._heartbeat.hurry()
            self._triggers.review()

    def _look_for_jobs(self) -> None:
        self._jobs.wake()
        self._triggers.wake()

    def set_consuming(self, consuming: bool) -> None:
        status = workers.Status.CONSUMING if consuming else workers.Status.DISCONNECTED
        self._heartbeat.status = workers.Status.DRAINING if self.draining.is_set() else status
        self._heartbeat.hurry()

    def serve_also(self, queues: Iterable[str]) -> None:
        me = self._heartbeat.me
        self._heartbeat.me = me._replace(queues=tuple(sorted({*me.queues, *queues})))
        self._heartbeat.hurry()

    def terminate(self, message_id: str, reason: str) -> None:
        for holding in self._holdings.snapshot().values():
            if holding.message_id == message_id:
                holding.stop(reason)

    def drain(self) -> None:
        """Take nothing new. The lease is kept until `finish` returns."""
        if not self.draining.is_set():
            self._holdings.close()
            self._jobs.holdings.close()
            self._triggers.close()
            self.draining.set()
            self.set_consuming(False)

    def abort(self, reason: str) -> None:
        self.drain()
        self._aborted = True
        for holding in self._holdings.snapshot().values():
            holding.stop(reason)

    def finish(self, meanwhile: Callable[[], None] = lambda: None) -> None:
        """Wait for what runs, then sign off. Nothing is left running."""
        self.drain()
        lanes = (self._holdings, self._jobs.holdings, self._triggers)
        while not self._aborted and not all(lane.wait_until_empty(0.1) for lane in lanes):
            meanwhile()
        self._holdings.wait_until_empty(limits.KILL_GRACE_SECONDS + _SIGN_OFF_SECONDS)
        self._triggers.wait_until_empty(limits.KILL_GRACE_SECONDS)
        self.lease.end()
        self.site.sandbox.close()
        self._heartbeat.sign_off(_SIGN_OFF_SECONDS)
