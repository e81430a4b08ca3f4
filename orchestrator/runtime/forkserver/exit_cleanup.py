"""What Python does as it exits, for a forked process, which must end with `os._exit`."""

import atexit
import gc
import io
import logging
import sys
import threading
import time
from contextlib import suppress

from orchestrator.authoring.exceptions import AirflowTaskTerminated
from orchestrator.core import limits
from orchestrator.protocol.jobs import Attempt, Callback, Job
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.timeouts import alarm
from orchestrator.runtime.tracebacks import user_traceback

_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
# Their files are whole only once closed.
_COMPRESSED = (("gzip", "GzipFile"), ("bz2", "BZ2File"), ("lzma", "LZMAFile"))


_ours = (0, 0)


def note_our_handlers() -> None:
    """Count the exit handlers in the first fork server. A fork with no others can skip them."""
    global _ours
    _ours = _count_handlers()


def _count_handlers() -> tuple[int, int]:
    return atexit._ncallbacks(), len(logging._handlerList)  # type: ignore[attr-defined]


def run_exit_handlers() -> None:
    """Run the handlers of `atexit`, which include the flush of logging's handlers."""
    if _count_handlers() == _ours:
        return
    message = f"The exit handlers were still running after {limits.EXIT_SECONDS:g} s."
    sys.unraisablehook = _log_unraisable
    with alarm(limits.EXIT_SECONDS, lambda: TimeoutError(message)):
        atexit._run_exitfuncs()


def _log_unraisable(report: "sys.UnraisableHookArgs") -> None:
    if report.exc_value:
        log_failure(f"An exit handler failed.\n{user_traceback(report.exc_value)}")


def wait_for_threads(seconds: float) -> None:
    """Wait for the task's threads, but not for long.

    Airflow does not wait at all, so a task may leave one that never ends.
    """
    if threading.active_count() == 1:
        return
    deadline = time.monotonic() + seconds
    for stop_idle_pools in threading._threading_atexits:  # type: ignore[attr-defined]
        threading.Thread(target=stop_idle_pools, name="the shutdown of a pool").start()
    while (threads := _other_threads()) and time.monotonic() < deadline:
        threads[0].join(deadline - time.monotonic())
    if pools := sys.modules.get("concurrent.futures.thread"):
        vars(pools)["_shutdown"] = False  # in Airflow an exit handler can use one, as boto3 does
    if left := [thread.name for thread in threads]:
        log_failure(
            f"Stopping the threads that still run {seconds:g} s after the task has ended: "
            f"{', '.join(left)}. Join them in the task."
        )


def _other_threads() -> list[threading.Thread]:
    ours = threading.current_thread()
    return [t for t in threading.enumerate() if t.is_alive() and not t.daemon and t is not ours]


def flush_files() -> None:
    """Flush the files opened since the fork. Older objects are frozen, and so not listed."""
    compressed = [
        getattr(sys.modules[module], name, None)
        for module, name in _COMPRESSED
        if module in sys.modules
    ]
    kinds = [_BUFFERED[0], *compressed, *_BUFFERED[1:]]  # each writes to those after it
    wanted = set(map(id, kinds))
    files = [each for each in gc.get_objects() if id(type(each)) in wanted]
    for file in sorted(files, key=lambda file: kinds.index(type(file))):
        try:
            if file.writable():
                file.close() if type(file) in compressed else file.flush()
        except (ValueError, BrokenPipeError):
            pass  # it is closed, at this end or the other
        except OSError as error:
            log_failure(f"The task left {file!r} open, and it cannot be written: {error}")


def clean_up_after(job: Job) -> None:
    """Finish what user code has left for the end of its process: threads, handlers and files."""
    with suppress(AirflowTaskTerminated):
        # First, or the handler of `multiprocessing` would wait for the processes of idle pools.
        wait_for_threads(limits.THREAD_SECONDS if isinstance(job, Attempt | Callback) else 0)
        run_exit_handlers()
        flush_files()
