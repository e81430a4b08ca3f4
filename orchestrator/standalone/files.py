"""Files that only their owner may read, and the lock that gives a folder one user at a time."""

import fcntl
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from orchestrator.core.errors import BadInput, Conflict


def owner_only(path: str, flags: int) -> int:
    """An opener for `open`, which makes a file that only its owner can read."""
    return os.open(path, flags, 0o600)


def write_private(path: Path, text: str) -> None:
    """Write a file for its owner only. Readers see the old text or the new, also after a crash."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(descriptor)
    Path(draft).replace(path)


def read_or_create_secret(path: Path, make: Callable[[], str]) -> str:
    """Return the secret in this file, which `make` gives on first use."""
    if not path.exists():
        write_private(path, make() + "\n")
    return path.read_text(encoding="utf-8").strip()


def lock(path: Path, refusal: str) -> BinaryIO:
    """Lock a file, or raise Conflict with the `refusal`.

    Held until the file is closed or this process dies, so it is never stale.
    """
    try:
        file = open(path, "ab", opener=owner_only)  # noqa: SIM115
    except OSError as error:
        raise BadInput(f"Cannot write in {path.parent}: {error.strerror}.") from None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise Conflict(refusal) from None
    return file
