"""Running the `orchestrator` command as a user does."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

PROGRAM = (sys.executable, "-P", "-m", "orchestrator")
CHECKOUT = Path(__file__).parents[2]
CASES = CHECKOUT / "tests" / "cases"


def clean_environment(**variables):
    """Nothing of the developer's own cluster or Airflow reaches a test."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("ORCHESTRATOR_", "AIRFLOW"))}
    return kept | {name: str(value) for name, value in variables.items() if value is not None}


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err


class Command:
    """Call it with the arguments. `code` is the exit code to insist on; None for any."""

    def __init__(self, **variables):
        self.variables = variables

    def given(self, **variables):
        return Command(**(self.variables | variables))

    def __call__(self, *arguments, code=0, env=None, cwd=None, stdin=""):
        process = subprocess.run(
            [*PROGRAM, *map(str, arguments)],
            env=clean_environment(**(self.variables | (env or {}))),
            cwd=cwd,
            input=stdin,
            capture_output=True,
            text=True,
        )
        done = Done(process.returncode, process.stdout, process.stderr)
        assert code in (None, done.code), f"exit code {done.code}, not {code}:\n{done.text}"
        assert f'File "{CHECKOUT / "orchestrator"}' not in done.text, done.text
        assert f'File "{CHECKOUT / "workers"}' not in done.text, done.text
        return done

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*PROGRAM, *map(str, arguments)],
            env=clean_environment(**self.variables),
            text=True,
            **(pipes | options),
        )

    def run(self, path, *arguments, **options):
        """The JSON of `orchestrator run`, whether the run succeeds or fails."""
        done = self("run", path, "--json", *arguments, code=None, **options)
        assert done.code in (0, 1), done.text
        assert done.code == (done.json["state"] != "success")
        return done.json


def states(run):
    return {name: task["state"] for name, task in run["tasks"].items()}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def wait_for(condition, what="a condition", seconds=60):
    """Returns the first true value of `condition`."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < seconds, f"gave up waiting for {what}"
        time.sleep(min(0.03 + waited / 15, 0.25))  # asking takes CPU from what is waited for
    return value
