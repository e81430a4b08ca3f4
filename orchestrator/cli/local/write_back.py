"""Does to the user's files what a local run has done to its copy of them.

No link is followed, no file is written in place, and what the run has not seen is never replaced.
"""

import json
import os
import secrets
import shutil
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.cli.output import console


class Stamp(NamedTuple):
    """What shows that a file or a link has changed. That of a folder never differs."""

    mode: int
    inode: int = 0
    size: int = 0
    modified: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


def stamp(path: Path) -> Stamp | None:
    """Return the stamp of a path, without following a link, or None if there is nothing."""
    try:
        status = path.lstat()
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        return Stamp(stat.S_IFDIR)
    return Stamp(status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns)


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


def remove(original: Path, seen: Stamp | None) -> None:
    """Delete the user's file or empty folder.

    `seen` is its stamp when it was copied. One that has changed since stays.
    """
    if seen and not seen.is_folder:
        if stamp(original) == seen:
            original.unlink()
    else:
        with suppress(OSError):  # it holds what the run never saw
            original.rmdir()


def put(copy: Path, original: Path, seen: Stamp | None, top: Path) -> Path:
    """Make `original` as `copy` is, which lies below `top`. Returns where that has gone."""
    if copy.is_dir() and not copy.is_symlink():
        original.mkdir(parents=True, exist_ok=True)
        return original
    found = stamp(original)
    if found and found != seen and (found.size or found.is_folder):
        beside = original.with_name(
            f"{original.name}.from-run-{time.strftime('%Y%m%dT%H%M%S')}-{os.getpid()}"
        )
        console.say(f"The run wrote {original} without having seen yours. Its own is {beside}")
        original = beside
    original.parent.mkdir(parents=True, exist_ok=True)
    draft = original.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if copy.is_symlink():
            draft.symlink_to(str(copy.readlink()).removeprefix(str(top)))
        else:
            shutil.copy2(copy, draft)
        draft.replace(original)
    finally:
        draft.unlink(missing_ok=True)
    return original
