"""Doing to the user's files what a local run has done to its copy of them."""

import json
import shutil
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from orchestrator.cli import output

Stamp = tuple[int, int] | None


def stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


class Outputs:
    """The files that runs of one root have made. Later runs see them, as they would on a worker."""

    def __init__(self, record: Path) -> None:
        self._record = record

    def list(self) -> set[Path]:
        with suppress(OSError, ValueError):
            return set(filter(Path.is_file, map(Path, json.loads(self._record.read_bytes()))))
        return set()

    def add(self, files: Iterable[Path]) -> None:
        if files := set(files):
            self._record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._record.write_text(json.dumps(sorted(map(str, self.list() | files))))


def carry_back(copy: Path, original: Path, seen: Stamp) -> None:
    """Make `original` as `copy` is now. `seen` is its stamp when it was copied, if it was."""
    if copy.is_dir():
        original.mkdir(parents=True, exist_ok=True)
    elif not copy.exists():
        if original.is_dir():
            with suppress(OSError):  # it holds what the run never saw
                original.rmdir()
        elif stamp(original) == seen:
            original.unlink(missing_ok=True)
    elif not (original.exists() and copy.samefile(original)):
        if stamp(original) not in (None, seen):
            kept = original.with_name(f"{original.name}.before-{time.strftime('%Y%m%dT%H%M%S')}")
            original.rename(kept)
            output.say(f"The run wrote {original} without having seen it. The old one is {kept}")
        original.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(copy, original)
