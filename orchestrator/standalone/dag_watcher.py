"""Submits a folder of DAGs, and again whenever a file in it is saved."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from orchestrator.core.errors import BadInput
from orchestrator.standalone.child_process import ChildProcess
from orchestrator.standalone.restarts import Report
from orchestrator.standalone.subcommands import Subcommands

_EXIT_UNREACHABLE = 3
_RETRY_SECONDS = 2.0
_CHECK_SECONDS = 0.25
# However large the folder, watching it takes no more than this share of a core.
_CPU_SHARE = 0.01

# Each file's time and size, or why the files cannot be listed.
Snapshot = dict[Path, tuple[int, int]] | str


class DagWatcher:
    """Watches the files, and runs `submit` once they have changed and then stayed the same."""

    def __init__(
        self,
        folder: Path,
        submit_options: Iterable[str],
        files: Callable[[], Iterable[Path]],
        client: Subcommands,
        report: Report,
    ) -> None:
        self._folder = folder
        self._options = list(submit_options)
        self._files = files
        self._client = client
        self._report = report
        self._next_check = 0.0
        self._submitted: Snapshot | None = None
        self._submission: ChildProcess | None = None
        self._seen = self._snapshot()
        self._submit()

    @property
    def is_submitting(self) -> bool:
        return self._submission is not None

    def poll(self, now: float) -> None:
        """Collect a submission that has ended, or else look for changes. It never blocks."""
        if self._submission:
            self._collect(self._submission, now)
        elif now >= self._next_check:
            self._check_files(now)

    def close(self) -> None:
        if self._submission:
            self._submission.stop()

    def _check_files(self, now: float) -> None:
        before, started = self._seen, time.process_time()
        self._seen = self._snapshot()
        if self._seen != before:
            return  # An editor or git may be half way through.
        self._next_check = now + max(_CHECK_SECONDS, (time.process_time() - started) / _CPU_SHARE)
        if self._seen != self._submitted:
            self._submit()

    def _submit(self) -> None:
        self._submitted = self._seen
        self._submission = self._client.start("submit", *self._options, "--", str(self._folder))

    def _collect(self, submission: ChildProcess, now: float) -> None:
        if submission.exit_code is None:
            return
        self._submission = None
        self._report(submission.output().rstrip())
        if submission.exit_code == _EXIT_UNREACHABLE:
            self._submitted = None
            self._next_check = now + _RETRY_SECONDS
        elif submission.exit_code != 0:
            self._report(f"Save a file in {self._folder} to submit it again.")

    def _snapshot(self) -> Snapshot:
        try:
            statuses = {path: path.stat() for path in self._files()}
        except (BadInput, OSError) as error:
            return str(error)
        return {path: (status.st_mtime_ns, status.st_size) for path, status in statuses.items()}
