"""Runs this program's own commands as child processes."""

import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.config.settings import Setting
from orchestrator.core.errors import Unreachable
from orchestrator.standalone.child_process import ChildProcess, StopPolicy

# -P: a `workers.py` in the current folder must not stand in for ours.
_PROGRAM = (sys.executable, "-P", "-m", "orchestrator")
_TERMINATE = StopPolicy()


@dataclass(frozen=True)
class Subcommands:
    """Runs `orchestrator …` with the given settings, logging into one folder."""

    logs: Path
    values: Mapping[Setting, str]

    def given(self, values: Mapping[Setting, str]) -> "Subcommands":
        """Return a copy whose commands also get these settings."""
        return Subcommands(self.logs, {**self.values, **values})

    def without(self, *settings: Setting) -> "Subcommands":
        return self.given(dict.fromkeys(settings, ""))

    def start(self, *arguments: str, stopping: StopPolicy = _TERMINATE) -> ChildProcess:
        return ChildProcess(
            arguments[0],
            [*_PROGRAM, *arguments],
            logs=self.logs,
            environment=self._environment(),
            stopping=stopping,
        )

    def output_of(self, *arguments: str) -> str:
        """Run a short command and return what it prints, which is kept out of the logs."""
        done = subprocess.run(
            [*_PROGRAM, *arguments],
            env=self._environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            raise Unreachable(f"`orchestrator {' '.join(arguments)}` failed: {done.stderr.strip()}")
        return done.stdout.strip()

    def _environment(self) -> dict[str, str]:
        return {**os.environ, **{setting.name: value for setting, value in self.values.items()}}
