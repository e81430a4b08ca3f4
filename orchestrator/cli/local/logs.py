"""The logs of a run without servers: shown as they come, and kept in files for a while."""

import codecs
import os
import shutil
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from orchestrator.core.records import TaskInfo
from orchestrator.core.runs.instance import instance_name
from orchestrator.store.db.database import Database
from orchestrator.store.runs import logs

_KEPT_RUNS = 20
_LONGEST_LINE = 10_000
_Decoder = codecs.getincrementaldecoder("utf-8")


class LocalLogs:
    """Reads the logs of a local run from its database, line by line, and copies them to files."""

    def __init__(self, database: Database, folder: Path, shown: Callable[[bytes], bytes]) -> None:
        self._database, self.shown = database, shown
        self.folder = folder / f"{datetime.now(UTC):%Y-%m-%dT%H-%M-%S}-{os.getpid()}"
        self._cursor = 0
        self._open_lines: dict[str, tuple[codecs.IncrementalDecoder, str]] = {}

    def url(self, dag_id: str, run_id: str, task: TaskInfo | None) -> str:
        if task is None:
            return self.folder.as_uri()
        return self._file(dag_id, instance_name(task.task_id, task.map_index)).as_uri()

    def _file(self, dag_id: str, name: str) -> Path:
        return self.folder / f"{dag_id[:60]}.{name[-60:]}.log"

    def new_lines(self, *, keep: bool) -> Iterator[tuple[str, str]]:
        """Yield the lines that are new since the last call, each with the name of its task."""
        while True:
            with self._database.connect() as db:
                chunks = logs.read_all(db, self._cursor)
            if not chunks:
                return
            for chunk in chunks:
                self._cursor, name = chunk.id, instance_name(chunk.task_id, chunk.map_index)
                data = self.shown(chunk.data)
                if keep:
                    self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                    with self._file(chunk.dag_id, name).open("ab") as file:
                        file.write(data)
                decoder, begun = self._open_lines.pop(name, (_Decoder("replace"), ""))
                *lines, rest = (begun + decoder.decode(data)).split("\n")
                if len(rest) > _LONGEST_LINE:
                    lines, rest = [*lines, rest], ""
                if rest or decoder.getstate()[0]:
                    self._open_lines[name] = (decoder, rest)
                yield from ((name, line) for line in lines)

    def last_lines(self) -> Iterator[tuple[str, str]]:
        return ((name, rest) for name, (_, rest) in self._open_lines.items())

    def close(self) -> None:
        if self.folder.exists():
            for old in sorted(self.folder.parent.iterdir())[:-_KEPT_RUNS]:
                shutil.rmtree(old, ignore_errors=True)
