"""Deleting the bytecode that processes have cached for the files of a bundle."""

import os
from contextlib import suppress
from importlib.util import source_hash
from pathlib import Path

from orchestrator.bundle import zipped


def delete(cache: Path, was_at: Path, folder: Path) -> None:
    """Delete it for the files in a folder that has been moved.

    The name of an entry starts with a hash of its file's path: see `CachingLoader`.
    """
    files = list(folder.rglob("*.py"))
    for archive in folder.rglob("*.zip"):
        with suppress(OSError):
            files += zipped.python_files(archive)
    paths = (top / f.relative_to(folder) for top in {was_at, was_at.resolve()} for f in files)
    starts = {source_hash(os.fsencode(path)).hex() for path in paths}
    length = len(source_hash(b"").hex())
    for entry in cache.glob("*"):
        if entry.name[:length] in starts:
            entry.unlink(missing_ok=True)
