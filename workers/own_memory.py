"""Keeping the worker's own process from growing over weeks of work."""

import ctypes
import gc
import threading
import time

from orchestrator.process import large_messages

_INTERVAL_SECONDS = 20.0


def keep_small() -> None:
    """Start the thread that gives back memory which is no longer in use.

    Python is slow to collect old cycles, and glibc keeps what each of our threads has freed.
    """
    large_messages.return_large_blocks()
    gc.collect()
    gc.freeze()  # what was imported stays, so that a full collection takes next to no time
    threading.Thread(target=_give_back, name="own-memory", daemon=True).start()


def _give_back() -> None:
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while True:
        time.sleep(_INTERVAL_SECONDS)
        gc.collect()
        if trim:
            trim(0)
