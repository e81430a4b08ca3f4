"""Feeding a worker from Celery: a thread for each slot, no prefetch, and events for Flower."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Any

from celery import Celery, Task, bootsteps
from celery.concurrency.thread import TaskPool
from celery.worker import state
from celery.worker.request import Request

from orchestrator.broker.celery_app import ATTEMPT_TASK, worker_app
from orchestrator.broker.heartbeat import RedisHeartbeat
from orchestrator.broker.wakeups import WakeupListener
from orchestrator.core.scheduling.placement import queue_name
from orchestrator.core.states import Ending
from workers import own_memory, remote_control
from workers.execution.attempt import AttemptResult
from workers.heartbeat import beat_interval
from workers.worker import Worker

log = logging.getLogger(__name__)

_DISMISSED = 2  # the exit code for bad input, as when it starts with that token
_CELERY_STOP_SECONDS = 3.0
# Events for Flower go out in batches, rather than three times in the path of each task.
_EVENT_SECONDS = 0.5


class CeleryWorker:
    """Runs Celery's consumer in this process, and hands each message to the worker."""

    def __init__(self, worker: Worker, broker_url: str, team: str | None) -> None:
        self._worker = worker
        self._queues = [queue_name(team, queue) for queue in worker.identity.queues]
        self._app = worker_app(broker_url)
        self._redis_heartbeat = RedisHeartbeat(
            broker_url,
            worker.identity.id,
            beat_interval(worker.identity.lease_seconds),
            should_beat=worker.lease.is_worth_keeping,
            on_beat=lambda sent_at: worker.lease.renew(sent_at, by_cluster=False),
        )
        self._wakeups = WakeupListener(broker_url, worker.on_wakeup)
        self._consumer: Any = None
        self._exit_code = 0
        remote_control.register(worker, team)
        self._register_task(self._app)
        self._register_bootstep(self._app)

    def serve(self, on_alive: Callable[[], None]) -> int:
        """Run until it is stopped, and return the exit code.

        SIGTERM or Ctrl-C drains it; SIGQUIT or a second Ctrl-C stops its tasks too.
        """
        worker, me = self._worker, self._worker.identity
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, self._on_signal)
        controller = self._app.WorkController(
            hostname=me.name if "@" in me.name else f"{me.name}@{me.host}",
            queues=self._queues,
            concurrency=me.slots,
            pool_cls=self._pool_class(),
            without_gossip=True,
            without_mingle=True,
        )
        own_memory.keep_small()
        worker.start()
        self._redis_heartbeat.start()
        self._wakeups.start()
        closer = threading.Thread(target=self._close_when_drained, args=(on_alive,), daemon=True)
        closer.start()
        try:
            controller.start()
        finally:
            asked_to_stop = worker.draining.is_set()
            self._exit_code = 0 if asked_to_stop else 1
            worker.drain()
            closer.join()
        return self._code()

    def _code(self) -> int:
        return _DISMISSED if self._worker.dismissal else self._exit_code

    def _on_signal(self, number: int, frame: object) -> None:
        # On a thread, since a handler may have interrupted the holder of any lock.
        # Wrappers pass SIGTERM on, so it often comes twice and must stay gentle.
        again = number == signal.SIGINT and self._worker.draining.is_set()
        hard = number == signal.SIGQUIT or again
        stop = f"worker lost: {self._worker.identity.name} was stopped"
        action = (lambda: self._worker.abort(stop)) if hard else self._worker.drain
        threading.Thread(target=action, daemon=True).start()

    def _close_when_drained(self, on_alive: Callable[[], None]) -> None:
        """Stop Celery once the worker has drained, so that Flower sees it until then."""
        while not self._worker.draining.wait(1):
            on_alive()
        if why := self._worker.dismissal:
            log.error("%s Stopping, and with it all tasks.", why)
        else:
            log.info("Taking nothing new. Running tasks will finish; Ctrl-C stops them now.")
        self._in_event_loop(self._stop_consuming)
        self._worker.finish(on_alive)
        self._redis_heartbeat.stop()
        state.should_stop = 0  # type: ignore[assignment]
        self._in_event_loop(lambda: None)
        threading.Thread(target=self._exit_if_stuck, daemon=True).start()

    def _exit_if_stuck(self) -> None:
        """Exit by force if Celery does not: it would wait for ever on a silent broker."""
        time.sleep(_CELERY_STOP_SECONDS)
        os._exit(self._code())

    def _stop_consuming(self) -> None:
        if self._consumer and self._consumer.task_consumer:
            self._consumer.task_consumer.cancel()

    def _in_event_loop(self, action: Any) -> None:
        if self._consumer and self._consumer.hub:
            self._consumer.hub.call_soon(action)

    def _pool_class(self) -> type:
        outer = self

        class Pool(TaskPool):
            def on_apply(self, *args: Any, **kwargs: Any) -> Any:
                result = super().on_apply(*args, **kwargs)
                # Or the loop would notice the free slot only at its next timer.
                result.f.add_done_callback(lambda _: outer._in_event_loop(lambda: None))
                return result

        return Pool

    def _register_bootstep(self, app: Celery) -> None:
        outer, worker = self, self._worker

        class Consuming(bootsteps.StartStopStep):
            """Tells the worker when the connection to the broker is lost, and when it is back."""

            requires = ("celery.worker.consumer.tasks:Tasks",)
            _flushing: Any = None

            def __init__(self, parent: Any, **options: Any) -> None:
                super().__init__(parent, **options)
                # What a queue entry that is no message raises. Reconnect, rather than exit.
                parent.connection_errors += (ValueError, KeyError, TypeError)

            def start(self, parent: Any) -> None:
                outer._consumer = parent
                parent.event_dispatcher.on_send_buffered = None
                self._flushing = parent.timer.call_repeatedly(_EVENT_SECONDS, parent._flush_events)
                worker.set_consuming(True)
                if worker.draining.is_set():
                    outer._in_event_loop(outer._stop_consuming)
                else:
                    log.info("%s serves %s.", worker.identity.name, ", ".join(outer._queues))

            def stop(self, parent: Any) -> None:
                worker.set_consuming(False)
                if self._flushing:
                    self._flushing.cancel()

        app.steps["consumer"].add(Consuming)

    def _register_task(self, app: Celery) -> None:
        worker, slot = self._worker, threading.local()

        class AttemptRequest(Request):
            def terminate(self, pool: Any, signal: Any = None) -> None:
                worker.terminate(self.id, "it was terminated through Flower or Celery")

            def send_event(self, type: str, **fields: Any) -> None:
                """Tell Flower how the attempt has really ended. This runs on its slot's thread.

                The task does not raise instead, as Celery builds 600 kB for each exception, and
                the dozens that follow an outage would grow the worker for good.
                """
                if type == "task-succeeded":
                    result: AttemptResult = slot.result
                    if result.ending is None or self.id in state.revoked:
                        type, fields = "task-revoked", {"terminated": True}
                    elif result.ending in (Ending.FAILED, Ending.FAILED_FOR_GOOD):
                        type, fields = "task-failed", {"exception": result.reason}
                super().send_event(type, **fields)

        @app.task(name=ATTEMPT_TASK, bind=True, Request=AttemptRequest)
        def attempt(task: "Task[Any, str | None]", instance_id: int, token: str) -> str | None:
            slot.result = result = worker.run(instance_id, token, task.request.id)
            return result.ending and result.ending.value
