"""`run_as_user`: turning an attempt's process, for good, into one of another user."""

import ctypes
import os
import pwd
import signal
import stat
import sys
import tempfile
from contextlib import suppress

from orchestrator.authoring.exceptions import AirflowException
from orchestrator.process import tree, usage
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.execution import folder_access

# Without CAP_KILL the worker could not stop the task, nor the guard end it with the lease.
_NEEDED = {"CAP_SETUID": 7, "CAP_SETGID": 6, "CAP_KILL": 5}
_CAPABILITY_VERSION = 0x20080522
_PR_SET_DUMPABLE = 4
# They name folders of the worker's user.
_PERSONAL = ("CACHE_HOME", "CONFIG_HOME", "DATA_HOME", "STATE_HOME", "RUNTIME_DIR")


class Refused(AirflowException):
    """This process cannot become that user, and is still the worker's."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(f"The task cannot run as {name!r} (run_as_user): {cause}.")


def is_current(name: str) -> bool:
    try:
        return pwd.getpwnam(name).pw_uid == os.geteuid()
    except (KeyError, ValueError):
        # A container may run under a number that has no entry.
        is_unnamed = all(user.pw_uid != os.geteuid() for user in pwd.getpwall())
        return is_unnamed and name in (os.environ.get("LOGNAME"), os.environ.get("USER"))


def require_current(name: str) -> None:
    """Raise Refused unless we are that user, for where it is too late to switch."""
    if not is_current(name):
        raise Refused(
            name,
            "no user can be chosen under dag.test(), or for one index of a mapped task. "
            "Set run_as_user to None in a test, and give it to partial() when mapping",
        )


def become(name: str, bundle: Bundle) -> bool:
    """Take the user's ids, groups and home. Return False if they are ours already."""
    if is_current(name):
        return False
    try:
        user = pwd.getpwnam(name)
    except (KeyError, ValueError):
        raise Refused(name, "the worker's machine has no such user") from None
    groups = os.getgrouplist(user.pw_name, user.pw_gid)
    if cause := refusal(user.pw_uid, groups, os.geteuid(), _missing_capabilities()):
        raise Refused(name, cause)
    try:
        folder_access.open_to(user, groups, bundle)
    except OSError as error:
        raise Refused(name, str(error)) from None
    try:
        _switch(user, groups)
    except OSError as error:  # it may be half done, so this is no `Refused`
        raise AirflowException(f"Switching to {name!r} (run_as_user) failed: {error}.") from None
    _move_in(user)
    return True


def refusal(uid: int, groups: list[int], our_uid: int, missing: list[str]) -> str | None:
    """Say why a worker may not switch to a user, if it may not."""
    if missing:
        return (
            f"the worker may not switch users, as it lacks {', '.join(missing)}. Start it as "
            "root, or start a worker as that user and send the task there with queue="
        )
    if our_uid != 0 and 0 in (uid, *groups):
        return "that user has root's id or group, and the worker does not run as root"
    return None


def _missing_capabilities() -> list[str]:
    if sys.platform != "linux":
        return ["root's rights"] if os.geteuid() else []
    held = int(usage.read_file("/proc/self/status").partition(b"\nCapEff:")[2].split()[0], 16)
    return [name for name, bit in _NEEDED.items() if not held >> bit & 1]


def _switch(user: pwd.struct_passwd, groups: list[int]) -> None:
    with suppress(OSError):  # so that it can open /dev/stdout, which is a pipe of its own
        if stat.S_ISFIFO(os.fstat(1).st_mode):
            os.fchmod(1, 0o622)
    parent = os.getppid()
    if sys.platform != "linux":
        os.initgroups(user.pw_name, user.pw_gid)
        os.setgid(user.pw_gid)
        os.setuid(user.pw_uid)
        return
    os.setgroups(groups)
    os.setresgid(user.pw_gid, user.pw_gid, user.pw_gid)
    os.setresuid(user.pw_uid, user.pw_uid, user.pw_uid)
    # The kernel drops capabilities by itself only for a process that was root.
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()):
        raise OSError(ctypes.get_errno(), "its capabilities cannot be dropped")
    # The switch has reset both. Without the first it could not read its own files in /proc.
    libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)
    tree.follow_parent(signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _move_in(user: pwd.struct_passwd) -> None:
    """Give up the variables and folders that only the worker's user can use."""
    os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    os.environ["SHELL"] = user.pw_shell or "/bin/sh"
    for name in ("USERNAME", "MAIL", *(f"XDG_{each}" for each in _PERSONAL)):
        os.environ.pop(name, None)
    for name in ("TMPDIR", "TEMP", "TMP", "UV_CACHE_DIR"):
        if not os.access(os.environ.get(name, "/tmp"), os.W_OK | os.X_OK):
            os.environ.pop(name, None)
    if not os.access(os.environ.get("UV_CACHE_DIR", user.pw_dir), os.W_OK | os.X_OK):
        os.environ["UV_NO_CACHE"] = "1"  # or it could make no virtual environment
    tempfile.tempdir = None
    with suppress(OSError):
        if os.access(folder := os.getcwd(), os.R_OK | os.X_OK):  # noqa: PTH109
            os.chdir(folder)
            return
    os.chdir(user.pw_dir if os.access(user.pw_dir, os.R_OK | os.X_OK) else "/")
    os.environ["PWD"] = os.getcwd()  # noqa: PTH109
