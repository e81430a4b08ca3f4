"""Runs a server under an unprivileged account when root starts it."""

import os
import pwd
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import Unreachable

_OWN_DESCRIPTORS = Path("/proc/self/fd")


@dataclass(frozen=True)
class Account:
    """A user and a group of the operating system."""

    uid: int
    gid: int

    def take_over(self, folder: Path) -> None:
        """Make the account the owner of the folder and all in it."""
        if folder.stat().st_uid != self.uid:
            for path in [*folder.rglob("*"), folder]:
                os.chown(path, self.uid, self.gid, follow_symlinks=False)


def unprivileged(*names: str) -> Account | None:
    """For root, return the first of these accounts that exists. For anyone else, None."""
    if os.geteuid() != 0:
        return None
    for name in (*names, "nobody"):
        with suppress(KeyError):
            entry = pwd.getpwnam(name)
            return Account(entry.pw_uid, entry.pw_gid)
    raise Unreachable(f"{names[0]} must not run as root. Add a user named {names[0]!r} for it.")


def anyone_can_run(program: Path) -> bool:
    return all(path.stat().st_mode & stat.S_IXOTH for path in (program, *program.parents))


@dataclass(frozen=True)
class FolderAccess:
    """How a child process reaches a folder: by this path, if it inherits these descriptors."""

    path: Path
    descriptors: tuple[int, ...] = ()


@contextmanager
def folder_access(folder: Path, account: Account | None) -> Iterator[FolderAccess]:
    """Give the folder to the account, without opening the folders above it to anyone.

    A path through an inherited descriptor is not checked against those folders' permissions.
    """
    if account:
        account.take_over(folder)
    if not account or not _OWN_DESCRIPTORS.is_dir():
        yield FolderAccess(folder)
        return
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield FolderAccess(_OWN_DESCRIPTORS / str(descriptor), (descriptor,))
    finally:
        os.close(descriptor)
