"""The `RunTriggers` job: many triggers on one event loop, for as long as the worker has any.

The loop has a thread of its own, so that the main one can go on talking to the worker. A trigger
that blocks the loop is left alone on it, and the others start again on a new one.
"""

import asyncio
import os
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, NoReturn, TextIO
from weakref import WeakKeyDictionary

from orchestrator.airflow_compat import import_hook
from orchestrator.airflow_compat.shims.utils import import_string
from orchestrator.authoring import current
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.extensions.triggers import BaseTrigger
from orchestrator.authoring.logs import task_log
from orchestrator.core import limits
from orchestrator.protocol.deferral import Fired, TriggerStart, WatcherStart
from orchestrator.protocol.jobs import RunTriggers
from orchestrator.protocol.notices import TimeLimit
from orchestrator.protocol.questions import Supervisor, TriggerNews
from orchestrator.protocol.xcom_codec import decode
from orchestrator.runtime import task_logging
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.loading import loader
from orchestrator.runtime.triggerer import run_trigger
from orchestrator.runtime.triggerer.watching import Watching

_NEWS_SECONDS = 0.2
_MOST_ENDINGS = 4  # in one message, since each may be as large as an XCom
_RESPONSE_LIMIT = TimeLimit(limits.TRIGGER_SILENCE_SECONDS, "its process stopped answering")

_current: ContextVar["_RunningTrigger | None"] = ContextVar("trigger", default=None)
_loading = threading.Lock()


class _RunningTrigger:
    """One trigger on one event loop, with the output that it has not yet sent."""

    def __init__(self, start: TriggerStart | WatcherStart, loop: "_Loop") -> None:
        self.start, self.loop = start, loop
        self.output: deque[str] = deque()
        self.future: object = None  # a loop holds its tasks only weakly
        self._stopped = self._kill = False
        self._waiting: asyncio.Task[Fired | None] | None = None

    def stop(self, *, kill: bool) -> None:
        """Cancel the trigger. This can be called from any thread."""
        if not self._stopped:
            self._kill, self._stopped = kill, True
            self.loop.events.call_soon_threadsafe(lambda: self._waiting and self._waiting.cancel())

    def moved_to(self, loop: "_Loop") -> "_RunningTrigger":
        twin = _RunningTrigger(self.start, loop)
        twin.output, twin._stopped, twin._kill = self.output, self._stopped, self._kill
        self._kill = False
        self.stop(kill=False)
        return twin

    def take_output(self, all_of_it: bool) -> str:
        """Take its output in whole lines, so that no secret is cut in two before it is hidden."""
        text = "".join(self.output.popleft() for _ in range(len(self.output)))
        end = len(text) if all_of_it else text.rfind("\n") + 1
        if text[end:]:
            self.output.appendleft(text[end:])
        return text[:end][-limits.LOG_HEAD_BYTES :]

    async def run(self, bundle: Bundle) -> Fired | None:
        if isinstance(self.start, WatcherStart):
            return await self._watch(self.start, bundle)
        name = self.start.deferral.name
        try:
            trigger = _build(self.start, bundle)
        except BaseException as error:
            return run_trigger.failure(name, error)
        try:
            if self._stopped:
                return None
            self._waiting = asyncio.create_task(
                run_trigger.first_event(trigger, lambda: self._stopped)
            )
            return await self._waiting
        except BaseException as error:
            return None if self._stopped else run_trigger.failure(name, error)
        finally:
            await run_trigger.clean_up(trigger, kill=self._kill)

    async def _watch(self, start: WatcherStart, bundle: Bundle) -> Fired | None:
        if self._stopped:
            return None
        load = partial(_load, bundle, start.dag_file)
        watching = Watching(start, load, lambda: self._stopped, lambda: self._kill)
        self._waiting = asyncio.create_task(watching.run())
        try:
            await self._waiting
        except BaseException as error:
            return None if self._stopped else run_trigger.failure(watching.trigger_name, error)
        return None


@cache
def _load_once(bundle: Bundle, file: str) -> list[DAG]:
    return loader.load_file(bundle, file, None)


def _load(bundle: Bundle, file: str) -> list[DAG]:
    with _loading:
        return _load_once(bundle, file)


def _build(start: TriggerStart, bundle: Bundle) -> BaseTrigger:
    """Make a trigger from its stored class path and arguments."""
    deferral = start.deferral
    if deferral.dag_file:
        _load(bundle, deferral.dag_file)
    trigger: BaseTrigger = import_string(deferral.class_path)(**decode(deferral.arguments))
    trigger.trigger_id = start.id
    trigger.task_instance = TaskInstance.from_info(start.task, DagRun(start.dag_id, start.run_id))
    return trigger


class _Loop:
    """An event loop on a thread of its own, which can tell who is blocking it."""

    def __init__(self) -> None:
        self.events = asyncio.new_event_loop()
        self.events.set_task_factory(self._new_task)
        self._owners: WeakKeyDictionary[asyncio.Future[Any], _RunningTrigger | None] = (
            WeakKeyDictionary()
        )
        self._responded = threading.Event()
        self._responded.set()
        self._suspect: object = None
        self._suspect_since = time.monotonic()
        threading.Thread(target=self._run_forever, daemon=True).start()

    def _run_forever(self) -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # a task passes these on to its loop
                self.events.run_forever()

    def _new_task(self, loop: asyncio.AbstractEventLoop, code: Any, **options: Any) -> Any:
        task = asyncio.Task(code, loop=loop, **options)
        self._owners[task] = _current.get()
        return task

    def blocker(self) -> _RunningTrigger | None:
        """The trigger that has kept the loop to itself for too long. Ask often."""
        task, now = asyncio.current_task(self.events), time.monotonic()
        if self._responded.is_set() or task is not self._suspect:
            self._suspect, self._suspect_since = task, now
        if self._responded.is_set():
            self._responded.clear()
            self.events.call_soon_threadsafe(self._responded.set)
        if now - self._suspect_since < limits.TRIGGER_BLOCKING_SECONDS:
            return None
        if owner := task and self._owners.get(task):
            return owner
        if now - self._suspect_since > limits.TRIGGER_SILENCE_SECONDS:
            os._exit(1)  # nobody can be blamed, so the worker must find the culprit
        return None


class _Output:
    """Standard output or error. What a trigger writes goes to its own task's log."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if running := _current.get():
            running.output.append(text)
            return len(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Triggerer:
    """Starts and stops triggers as the worker asks, and reports their output and events."""

    def __init__(self, bundle: Bundle, supervisor: Supervisor) -> None:
        self._bundle, self._supervisor = bundle, supervisor
        self._loop = _Loop()
        self._running: dict[int, _RunningTrigger] = {}
        self._ended: deque[tuple[_RunningTrigger, Fired | None]] = deque()
        self._wakeup = threading.Event()

    def serve(self) -> NoReturn:
        """Serve until the worker kills the process."""
        while True:
            self._supervisor.tell(_RESPONSE_LIMIT)
            orders = self._supervisor.ask(self._news())
            new = [_RunningTrigger(start, self._loop) for start in orders.start]
            self._running.update((running.start.id, running) for running in new)
            for key, kill in orders.stop.items():
                self._running[key].stop(kill=kill)
            for running in new:
                self._start(running)
            if blocker := self._loop.blocker():
                self._isolate(blocker)
            self._wakeup.wait(0 if self._ended else _NEWS_SECONDS)
            self._wakeup.clear()

    def _start(self, running: _RunningTrigger) -> None:
        async def run() -> None:
            self._ended.append((running, await running.run(self._bundle)))
            self._wakeup.set()

        current.update(dialect=running.start.dialect)
        before = _current.set(running)
        running.future = asyncio.run_coroutine_threadsafe(run(), running.loop.events)
        _current.reset(before)

    def _news(self) -> TriggerNews:
        ended: dict[int, Fired | None] = {}
        while self._ended and len(ended) < _MOST_ENDINGS:
            running, fired = self._ended.popleft()
            if self._running.get(running.start.id) is running:
                ended[running.start.id] = fired
        with_output = ((key, each) for key, each in self._running.items() if each.output)
        output = {key: each.take_output(key in ended) for key, each in with_output}
        for key in ended:
            del self._running[key]
        return TriggerNews({key: text for key, text in output.items() if text}, ended)

    def _isolate(self, blocker: _RunningTrigger) -> None:
        """Leave a blocking trigger alone on its loop, and start the others again on a new one."""
        others = [r for r in self._running.values() if r.loop is self._loop and r is not blocker]
        if not others:
            return
        before = _current.set(blocker)
        task_log.warning("The trigger blocks its event loop. Use await, or asyncio.to_thread().")
        _current.reset(before)
        self._loop = _Loop()
        for old in others:
            new = self._running[old.start.id] = old.moved_to(self._loop)
            self._start(new)


def run_triggers(job: RunTriggers, supervisor: Supervisor) -> NoReturn:
    current.update(inspecting=False)
    import_hook.install()
    bundle = Bundle(job.root)
    bundle.activate()
    sys.stdout, sys.stderr = _Output(sys.stdout), _Output(sys.stderr)
    task_logging.send_to(sys.stdout.write)
    _Triggerer(bundle, supervisor).serve()
