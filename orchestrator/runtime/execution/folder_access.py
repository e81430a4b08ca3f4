"""Letting the user of `run_as_user` reach a task's bundle and Python, and nothing beside them.

They lie below folders that only the worker's user may enter. Where the worker may mount, the
process gets its own view, in which such a folder holds only what the task needs. Elsewhere, as in
most containers, the worker's own folders get an ACL entry for that user.
"""

import ctypes
import fcntl
import os
import pwd
import stat
import struct
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from orchestrator.config import home_folder, settings
from orchestrator.runtime.bundle import Bundle

_CLONE_NEWNS = 0x20000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
_ACL = "system.posix_acl_access"
_ACL_VERSION = struct.pack("<I", 2)
_ACL_ENTRY = struct.Struct("<HHI")  # tag, rights, id
_OWNER, _NAMED_USER, _GROUP, _MASK, _OTHERS, _NO_ID = 1, 2, 4, 0x10, 0x20, 0xFFFFFFFF
_READ, _ENTER = os.R_OK | os.X_OK, os.X_OK


def open_to(user: pwd.struct_passwd, groups: list[int], bundle: Bundle) -> None:
    """Make what the task imports reachable for the user. Raises OSError, which names the folder."""
    needed = _needed(bundle)

    def find_obstacles() -> dict[Path, Path]:
        with _acting_as(user, groups):
            found = {path: closed for path in needed if (closed := _first_closed(path))}
        return {path: found[path] for path in found if found.keys().isdisjoint(path.parents)}

    obstacles, tried = find_obstacles(), None
    has_own_view = bool(obstacles) and sys.platform == "linux" and _enter_own_view()
    while obstacles:  # one needed folder may hold another, behind a further obstacle
        if obstacles == tried:
            path, closed = next(iter(obstacles.items()))
            raise OSError(f"that user may not enter {closed}, and the task needs {path}")
        if has_own_view:
            _show_only(obstacles)
        else:
            _grant(user.pw_uid, list(obstacles))
        obstacles, tried = find_obstacles(), obstacles


def _needed(bundle: Bundle) -> list[Path]:
    """The folders that the task imports from, both as it names them and with links resolved."""
    named = {bundle.home, sys.prefix, sys.base_prefix, str(files("orchestrator")), *sys.path}
    named.add(str(Path(sys.executable).resolve().parent))
    given = [Path(name) for name in named if name.startswith("/")]
    return sorted({each for path in given if path.exists() for each in (path, path.resolve())})


@contextmanager
def _acting_as(user: pwd.struct_passwd, groups: list[int]) -> Iterator[None]:
    with ExitStack() as undo:
        undo.callback(os.setgroups, os.getgroups())
        undo.callback(os.setegid, os.getegid())
        undo.callback(os.seteuid, os.geteuid())
        if sys.platform == "linux":
            os.setgroups(groups)
        else:  # which takes more groups than `setgroups` does there
            os.initgroups(user.pw_name, user.pw_gid)
        os.setegid(user.pw_gid)
        os.seteuid(user.pw_uid)
        yield


def _first_closed(path: Path) -> Path | None:
    """The first folder on the way that we may not enter, or the last if we may not list it."""
    for folder in reversed(path.parents):
        try:
            os.stat(f"{folder}/.")  # noqa: PTH116
        except PermissionError:
            return folder
    try:
        if path.is_dir():
            os.close(os.open(f"{path}/.", os.O_RDONLY))
    except PermissionError:
        return path
    return None


def _enter_own_view() -> bool:
    """Take a mount namespace whose changes nobody else sees. Return False if we may not."""
    libc = ctypes.CDLL(None)
    private = ctypes.c_ulong(_MS_REC | _MS_SLAVE)
    return not (libc.unshare(_CLONE_NEWNS) or libc.mount(None, b"/", None, private, None))


def _show_only(obstacles: dict[Path, Path]) -> None:
    """Cover each closed folder with an open one that holds only the needed paths."""
    with ExitStack() as stack:
        stack.callback(os.umask, os.umask(0o022))
        # Opened first, as they are about to be hidden.
        held = {path: os.open(path, os.O_PATH) for path in obstacles}
        for descriptor in held.values():
            stack.callback(os.close, descriptor)
        for closed in sorted({folder.resolve() for folder in obstacles.values()}):
            closed.mkdir(parents=True, exist_ok=True)
            _mount("tmpfs", closed, b"tmpfs", 0, b"mode=755")
        for path, descriptor in held.items():
            source = Path(f"/proc/self/fd/{descriptor}")
            if source.is_dir() and not source.stat().st_mode & stat.S_IROTH:
                path.mkdir(parents=True, exist_ok=True)
                for entry in source.iterdir():
                    _bind(entry, path / entry.name)
            else:
                _bind(source, path)


def _bind(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        target.mkdir(exist_ok=True)
    elif not source.exists():  # a broken link
        return
    elif not target.exists():
        target.touch()
    _mount(str(source), target, None, _MS_BIND | _MS_REC, None)


def _mount(source: str, target: Path, kind: bytes | None, flags: int, data: bytes | None) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mount(os.fsencode(source), bytes(target), kind, ctypes.c_ulong(flags), data):
        raise OSError(f"{target} cannot be shown to that user: {os.strerror(ctypes.get_errno())}")


def _grant(uid: int, paths: Sequence[Path]) -> None:
    """Let the user pass through the worker's own folders to these paths, and read those."""
    if sys.platform != "linux":
        return
    # Under `run`, the bytecode lies in the temporary folder that holds the bundle's copy too.
    ours = {home_folder.path(), Path(settings.BYTECODE_CACHE.get()).parent}
    for path in paths:
        for folder in (*reversed(path.parents), path):
            is_ours = not ours.isdisjoint((folder, *folder.parents))
            if is_ours and folder.is_dir() and not folder.stat().st_mode & stat.S_IXOTH:
                if folder != path:
                    _close_entries(folder)
                _add_to_acl(folder, uid, _READ if folder == path else _ENTER)


def _close_entries(folder: Path) -> None:
    """Close what only this folder has kept from other users, before one of them may enter it."""
    for entry in folder.iterdir():
        with suppress(FileNotFoundError):
            if not entry.is_symlink() and (mode := entry.stat().st_mode) & stat.S_IRWXO:
                entry.chmod(stat.S_IMODE(mode) & ~stat.S_IRWXO)


def _add_to_acl(folder: Path, uid: int, rights: int) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # another attempt may be adding its user
        if _ACL in os.listxattr(descriptor):
            stored = _ACL_ENTRY.iter_unpack(os.getxattr(descriptor, _ACL)[len(_ACL_VERSION) :])
            entries = {(tag, who): granted for tag, granted, who in stored}
        else:
            mode = os.fstat(descriptor).st_mode
            shifts = {_OWNER: 6, _GROUP: 3, _MASK: 3, _OTHERS: 0}
            entries = {(tag, _NO_ID): mode >> shift & 7 for tag, shift in shifts.items()}
        for key in ((_NAMED_USER, uid), (_MASK, _NO_ID)):
            entries[key] = entries.get(key, 0) | rights
        packed = (_ACL_ENTRY.pack(tag, entries[tag, who], who) for tag, who in sorted(entries))
        os.setxattr(descriptor, _ACL, _ACL_VERSION + b"".join(packed))
    except OSError as error:
        raise OSError(f"{folder} cannot be opened to that user: {error.strerror}") from None
    finally:
        os.close(descriptor)
