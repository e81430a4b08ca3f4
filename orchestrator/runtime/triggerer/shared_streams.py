"""One stream of messages that several watchers on an event loop read, each with its own filter.

All of them have dealt with one message, and stored its events, before the next is read.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Hashable
from contextlib import AsyncExitStack
from typing import Any, Literal, Self

from orchestrator.authoring.extensions.stream_producers import (
    AdvanceItem,
    AdvanceOutcome,
    on_rejection,
)
from orchestrator.authoring.extensions.triggers import BaseEventTrigger

_Verdict = Literal["acked", "failed", "rejected"]
_GATHERING_SECONDS = 1.0  # so that watchers which start together all get the first message

_streams: dict[tuple[asyncio.AbstractEventLoop, Hashable], "_Stream"] = {}


class Subscription:
    """One watcher's side of a stream. To ask for a message is to acknowledge the one before."""

    def __init__(self, key: Hashable, trigger: BaseEventTrigger) -> None:
        self.inbox: asyncio.Queue[tuple[Any, asyncio.Future[_Verdict] | None]] = asyncio.Queue()
        self._verdict: asyncio.Future[_Verdict] | None = None
        place = (asyncio.get_running_loop(), key)
        self._stream = _streams[place] = _streams.get(place) or _Stream(place, trigger)
        self._stream.members.add(self)
        on_rejection.set(lambda: self._settle("rejected"))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        self.acknowledge()
        message, self._verdict = await self.inbox.get()
        if self._verdict is None:  # the stream has ended, with this error
            raise message
        return message

    def acknowledge(self) -> None:
        self._settle("acked")

    def _settle(self, verdict: _Verdict) -> None:
        if self._verdict and not self._verdict.done():
            self._verdict.set_result(verdict)

    async def close(self) -> None:
        self._settle("failed")
        while not self.inbox.empty():
            _, self._verdict = self.inbox.get_nowait()
            self._settle("failed")
        await self._stream.leave(self)


class _Stream:
    """Reads a source for as long as it has members."""

    def __init__(self, place: Any, trigger: BaseEventTrigger) -> None:
        self.members: set[Subscription] = set()
        self._place, self._is_delivering = place, False
        self._reading = asyncio.create_task(self._serve(type(trigger), trigger.serialize()[1]))

    async def leave(self, member: Subscription) -> None:
        self.members.discard(member)
        if not self.members:
            self._forget()
            if not self._is_delivering:  # else the source is first told what became of the message
                self._reading.cancel()
            await asyncio.wait([self._reading])

    def _forget(self) -> None:
        if _streams.get(self._place) is self:
            del _streams[self._place]

    async def _serve(self, kind: type[BaseEventTrigger], arguments: dict[str, Any]) -> None:
        await asyncio.sleep(_GATHERING_SECONDS)
        try:
            await self._read(kind, arguments)
            ending: BaseException = RuntimeError("Its shared stream has ended.")
        except (Exception, SystemExit) as error:
            ending = error
        self._forget()
        for member in self.members:
            member.inbox.put_nowait((ending, None))

    async def _read(self, kind: type[BaseEventTrigger], arguments: dict[str, Any]) -> None:
        owners = (each for each in kind.__mro__ if "create_shared_stream_producer" in vars(each))
        has_producer = next(owners) is not BaseEventTrigger
        producer = kind.create_shared_stream_producer(arguments) if has_producer else None
        async with AsyncExitStack() as stack:
            if producer:
                stack.push_async_callback(producer.aclose)
            source: AsyncIterator[Any] = (
                producer.open_stream() if producer else kind.open_shared_stream(arguments)
            )
            if close := getattr(source, "aclose", None):
                stack.push_async_callback(close)
            async for item in source:
                self._is_delivering = True
                outcome = await self._deliver(item[0] if producer else item)
                if producer:
                    await producer.advance([AdvanceItem(item[1], outcome)])
                self._is_delivering = False
                if not self.members:
                    return

    async def _deliver(self, message: Any) -> AdvanceOutcome:
        verdicts = {member: asyncio.Future[_Verdict]() for member in self.members}
        for member, verdict in verdicts.items():
            member.inbox.put_nowait((message, verdict))
        counts = Counter(await asyncio.gather(*verdicts.values()))
        return AdvanceOutcome(counts["acked"], counts["failed"], counts["rejected"])
