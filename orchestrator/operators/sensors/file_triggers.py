"""Triggers that wait for a file on the worker's disk. They are stored under Airflow's paths."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Hashable
from pathlib import Path
from typing import Any

from orchestrator.authoring.extensions.triggers import BaseEventTrigger, BaseTrigger, TriggerEvent
from orchestrator.operators.sensors.filesystem import matches_a_file

_MODULE = "airflow.providers.standard.triggers.file"


class FileTrigger(BaseTrigger):
    """Fires when a file matches the glob `filepath`, or lies below a matching folder."""

    def __init__(
        self, filepath: str, recursive: bool = False, poke_interval: float = 5.0, **kwargs: Any
    ) -> None:
        super().__init__()
        self.filepath = filepath
        self.recursive = recursive
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{_MODULE}.FileTrigger", _arguments(self, "filepath", "recursive", "poke_interval")

    async def run(self) -> AsyncGenerator[TriggerEvent, None]:
        while not await asyncio.to_thread(matches_a_file, self.filepath, self.recursive):
            await asyncio.sleep(self.poke_interval)
        yield TriggerEvent(True)


class FileDeleteTrigger(BaseEventTrigger):
    """Fires when a file is there, and deletes it."""

    def __init__(self, filepath: str, poke_interval: float = 5.0, **kwargs: Any) -> None:
        super().__init__()
        self.filepath = filepath
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{_MODULE}.FileDeleteTrigger", _arguments(self, "filepath", "poke_interval")

    async def run(self) -> AsyncGenerator[TriggerEvent, None]:
        path = Path(self.filepath)
        while not (await asyncio.to_thread(path.is_file) and _take(path)):
            await asyncio.sleep(self.poke_interval)
        self.log.info("Found and deleted %s", path)
        yield TriggerEvent(True)


class DirectoryFileDeleteTrigger(BaseEventTrigger):
    """Fires when a folder has a file of this name, and deletes it. Watchers share the listing."""

    def __init__(self, *, directory: str, filename: str, poke_interval: float = 5.0) -> None:
        super().__init__()
        self.directory = directory
        self.filename = filename
        self.poke_interval = poke_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = _arguments(self, "directory", "filename", "poke_interval")
        return f"{_MODULE}.DirectoryFileDeleteTrigger", arguments

    def shared_stream_key(self) -> Hashable | None:
        return "directory-scan", os.path.realpath(self.directory), self.poke_interval

    @classmethod
    async def open_shared_stream(cls, kwargs: dict[str, Any]) -> AsyncIterator[Any]:
        while True:
            try:
                names = await asyncio.to_thread(os.listdir, kwargs["directory"])
            except FileNotFoundError:
                names = []
            yield {"directory": str(Path(kwargs["directory"])), "names": set(names)}
            await asyncio.sleep(kwargs["poke_interval"])

    async def filter_shared_stream(
        self, shared_stream: AsyncIterator[Any]
    ) -> AsyncGenerator[TriggerEvent, None]:
        async for listing in shared_stream:
            path = Path(listing["directory"], self.filename)
            if self.filename in listing["names"] and _take(path):
                self.log.info("Found and deleted %s", path)
                yield TriggerEvent({"filepath": str(path)})
                return

    def run(self) -> AsyncGenerator[TriggerEvent, None]:
        return self.filter_shared_stream(self.open_shared_stream(self.serialize()[1]))


def _arguments(trigger: BaseTrigger, *names: str) -> dict[str, Any]:
    values = ((name, getattr(trigger, name)) for name in names)
    return {name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in values}


def _take(path: Path) -> bool:
    """Delete a file, unless another has. Were this awaited, a stop could lose the event."""
    try:
        path.unlink()
    except FileNotFoundError:
        return False
    return True
