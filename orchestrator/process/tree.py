"""Keeps track of a process's descendants, and kills them all."""

import ctypes
import os
import signal
import sys
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
_LISTS_CHILDREN = Path(f"/proc/self/task/{os.getpid()}/children").exists()
_OOM_SCORE = Path("/proc/self/oom_score_adj")
# In thousandths of all memory. With the most, small tasks would die for any other program.
_OOM_PENALTY = 300


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own dies, so that even a daemon stays findable."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def follow_parent(with_signal: signal.Signals) -> None:
    """Have this process sent the signal when its parent dies. It works only on Linux."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(with_signal), 0, 0, 0)


def volunteer_for_oom_kill() -> None:
    """Have the kernel kill this process and its forks before its parent, if memory runs out."""
    with suppress(OSError):  # it works only on Linux
        _OOM_SCORE.write_text(str(min(1000, max(0, int(_OOM_SCORE.read_text())) + _OOM_PENALTY)))


def descendants(pid: int) -> list[int]:
    """List a process's descendants, parents first. On Linux, no other process is looked at."""
    if not _LISTS_CHILDREN:
        with suppress(psutil.NoSuchProcess):
            return [child.pid for child in psutil.Process(pid).children(recursive=True)]
        return []
    found = [pid]
    for parent in found:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{parent}/task"):  # noqa: PTH208
                path = f"/proc/{parent}/task/{thread}/children"
                with suppress(OSError), open(path, "rb", buffering=0) as children:  # noqa: PTH123
                    found += map(int, children.read().split())
    return list(dict.fromkeys(found[1:]))  # an orphan may have moved meanwhile


def has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def kill_tree(pid: int) -> bool:
    """Kill a process and its descendants. Return False if we may not, as after sudo."""
    for descendant in descendants(pid):
        with suppress(OSError):
            os.kill(descendant, signal.SIGKILL)
    try:
        os.kill(pid, signal.SIGKILL)
    except PermissionError:
        return False
    return True


def kill_children(sparing: Container[int] = ()) -> None:
    """Kill and reap all children but those spared.

    It goes on until none is left, since each death hands us the orphans that a snapshot missed.
    """
    unkillable: set[int] = set()
    while targets := [
        child.pid
        for child in psutil.Process().children()
        if child.pid not in sparing and child.pid not in unkillable
    ]:
        unkillable.update(pid for pid in targets if not kill_tree(pid))
        for pid in set(targets) - unkillable:
            os.waitpid(pid, 0)


def wake_on(*signals: signal.Signals) -> tuple[int, int]:
    """Return a pipe that delivers each of these signals as a byte, for a loop that polls."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    for number in signals:
        signal.signal(number, lambda *_: None)
    return readable, writable
