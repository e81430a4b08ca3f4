"""Keeps track of a process's descendants, and kills them all."""

import ctypes
import os
import signal
import sys
from collections.abc import Container
from contextlib import suppress

import psutil

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own dies, so that even a daemon stays findable."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def follow_parent(with_signal: signal.Signals) -> None:
    """Have this process sent the signal when its parent dies. It works only on Linux."""
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, int(with_signal), 0, 0, 0)


def has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def kill_tree(pid: int) -> bool:
    """Kill a process and its descendants. Return False if we may not, as after sudo."""
    with suppress(psutil.NoSuchProcess):
        for descendant in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                descendant.kill()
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
