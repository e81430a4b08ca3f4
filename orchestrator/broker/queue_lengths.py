"""The lengths of the queues, for Flower, whose own client knows one sentinel and no database."""

import asyncio
from collections.abc import Iterable
from typing import Any

from orchestrator.broker import address
from orchestrator.broker.envelopes import list_of


class QueueLengths:
    """Stands in for Flower's `Broker`."""

    def __init__(self, url: str) -> None:
        self._client = address.connect(url)

    async def queues(self, names: Iterable[str]) -> list[dict[str, Any]]:
        return await asyncio.to_thread(self._count, list(names))

    def _count(self, names: list[str]) -> list[dict[str, Any]]:
        # One list each, as the coordinator gives no message a priority.
        return [{"name": n, "messages": self._client.llen(list_of(n))} for n in names]
