"""The coordinator's work on large runs, in step with its loop, so that a test can repeat it.

It reads at once, and writes a few steps later, in the transaction of the step that completes it.
"""

import threading
from contextlib import contextmanager, nullcontext

from orchestrator.coordinator import engine, large_runs


def treat_as_large(monkeypatch, beyond):
    """Have coordinators with a `SharedConnection` set aside the runs with more instances."""
    monkeypatch.setattr(engine, "INSTANCES_PER_STEP", beyond)
    monkeypatch.setattr(large_runs, "SideWork", SteppedSideWork)


class SharedConnection:
    """The `side` of a coordinator on SQLite. `steps` gives how many the next work is to take."""

    def __init__(self, db, steps=lambda: 1):
        self.db, self.steps = db, steps

    def connect(self):
        return nullcontext(self.db)


class SteppedSideWork:
    def __init__(self, database, prepare):
        self.database, self._steps_left = database, database.steps()
        self._db = self._result = self._error = None
        self._has_read, self._may_write = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, args=(prepare,), daemon=True)
        self._thread.start()
        self._has_read.wait()

    def _run(self, prepare):
        try:
            self._result = prepare(self)
        except Exception as error:
            self._error = error
        self._has_read.set()

    def writing(self, parts):
        self._has_read.set()
        self._may_write.wait()
        return [(self._db, part) for part in parts if self._db]

    @property
    def is_prepared(self):
        self._steps_left -= 1
        return self._steps_left < 0

    def result(self):
        if self._error:
            raise self._error
        return self._result

    @contextmanager
    def transaction(self, database):
        with database.transaction() as self._db:
            self.abandon()
            yield self._db

    def abandon(self):
        self._may_write.set()
        self._thread.join()
