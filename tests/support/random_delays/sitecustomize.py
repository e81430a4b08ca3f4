"""With this folder on PYTHONPATH, the part that TEST_RANDOM_DELAYS names pauses at random.

That widens the gaps between its steps, so that a test with a race in it fails often.
"""

import os
import random
import socket
import subprocess
import sys
import threading
import time

_random = random.SystemRandom()


def pause(longest):
    if _random.random() < 0.5:
        time.sleep(_random.uniform(0, longest))


def pause_before(owner, name, longest):
    original = getattr(owner, name)

    def late(*arguments, **options):
        if threading.current_thread() is threading.main_thread():
            pause(longest)
        return original(*arguments, **options)

    setattr(owner, name, late)


part = os.environ["TEST_RANDOM_DELAYS"]
if part == "test":
    if "PYTEST_CURRENT_TEST" not in os.environ:  # which all that a test starts inherits
        pause_before(socket.socket, "sendall", 1.0)
        pause_before(subprocess.Popen, "__init__", 1.0)
elif part == "attempt":
    if "orchestrator.runtime.forkserver" in sys.orig_argv:
        pause_before(socket.socket, "sendall", 0.7)
elif "orchestrator" in sys.orig_argv and part in sys.orig_argv:
    import sqlalchemy

    for moment in ("checkout", "checkin"):
        sqlalchemy.event.listen(sqlalchemy.Pool, moment, lambda *_: pause(0.15))
