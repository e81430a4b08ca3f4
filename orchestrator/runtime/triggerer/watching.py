"""Running an asset's watcher: its trigger, again each time that it ends, until it is stopped."""

import asyncio
import json
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from orchestrator.airflow_compat.shims.utils import import_string
from orchestrator.authoring import current
from orchestrator.authoring.assets import declared
from orchestrator.authoring.assets.definitions import Asset, AssetWatcher
from orchestrator.authoring.assets.state_stores import AssetStateStores
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.extensions.triggers import BaseEventTrigger, TriggerEvent
from orchestrator.authoring.logs import task_log
from orchestrator.core import limits
from orchestrator.protocol.deferral import WatcherStart
from orchestrator.protocol.questions import WatchedAssets, WatcherEvent
from orchestrator.protocol.xcom_codec import decode, encode, to_plain
from orchestrator.runtime.triggerer import run_trigger
from orchestrator.runtime.triggerer.shared_streams import Subscription

# From one start of a trigger to the next, so that one which ends at once does not spin.
_SHORTEST_ROUND_SECONDS = 1.0


class Watching:
    """One watcher on this event loop."""

    def __init__(
        self,
        start: WatcherStart,
        load: Callable[[], list[DAG]],
        is_stopped: Callable[[], bool],
        is_killed: Callable[[], bool],
    ) -> None:
        self._start, self._load = start, load
        self._is_stopped, self._is_killed = is_stopped, is_killed
        self.trigger_name = f"Loading {start.dag_file}"  # until that has found the trigger
        self._subscription: Subscription | None = None

    async def run(self) -> None:
        """Watch until it is stopped. Raises whatever the trigger does."""
        trigger = (await self._find()).trigger
        self.trigger_name = type(trigger).__name__
        class_path, arguments = trigger.serialize()
        stored = encode(arguments)
        try:
            while not self._is_stopped():
                again_at = time.monotonic() + _SHORTEST_ROUND_SECONDS
                await self._round(import_string(class_path)(**decode(stored)))
                if not self._is_stopped():
                    await asyncio.sleep(again_at - time.monotonic())
        finally:
            if self._subscription:
                await self._subscription.close()

    async def _find(self) -> AssetWatcher:
        start = self._start
        try:
            async with asyncio.timeout(limits.LOAD_SECONDS) as limit:
                dags = await asyncio.to_thread(self._load)
        except TimeoutError:
            if not limit.expired():
                raise
            raise AirflowException(f"{start.dag_file} takes too long to load.") from None
        assets = [a for dag in dags if dag.dag_id == start.dag_id for a in declared.assets_of(dag)]
        if watcher := declared.watchers_by_name(assets, start.asset_uri).get(start.name):
            return watcher
        raise AirflowException(f"On this worker, {start.dag_file} does not make this watcher.")

    async def _round(self, trigger: BaseEventTrigger) -> None:
        """Run a trigger to its end. It goes on after an event only when that has been stored."""
        watched = current.supervisor().ask(WatchedAssets(self._start.id))
        trigger.asset_state_store = AssetStateStores([Asset(n, uri) for uri, n in watched.items()])
        trigger.trigger_id = self._start.id
        try:
            async with aclosing(self._events_of(trigger)) as events:
                async for event in events:
                    self._store(event)
                    if self._is_stopped():  # and it has caught the cancellation
                        return
            if self._subscription:
                self._subscription.acknowledge()
        finally:
            await run_trigger.clean_up(trigger, kill=self._is_killed())

    def _events_of(self, trigger: BaseEventTrigger) -> AsyncGenerator[TriggerEvent, None]:
        key = trigger.shared_stream_key() if isinstance(trigger, BaseEventTrigger) else None
        if key is None:
            events: AsyncGenerator[TriggerEvent, None] = trigger.run()
            return events
        self._subscription = self._subscription or Subscription(key, trigger)
        return trigger.filter_shared_stream(self._subscription)

    def _store(self, event: TriggerEvent) -> None:
        """Block until it is stored, as a stop that came in between would lose the event."""
        if not isinstance(event, TriggerEvent):
            raise TypeError(f"run() must yield a TriggerEvent, not {type(event).__name__}.")
        extra = {"from_trigger": True, "payload": to_plain(encode(event.payload))}
        current.supervisor().ask(WatcherEvent(self._start.id, json.dumps(extra)))
        task_log.info("It has fired, and %s is updated.", self._start.asset_uri)
