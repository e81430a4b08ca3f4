import json
import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest


class Folder:
    """A user's folder, and the command line run inside it."""

    def __init__(self, path):
        self.path = path

    def write(self, files):
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            is_text = isinstance(content, str)
            file.write_bytes(dedent(content).lstrip("\n").encode() if is_text else content)
        return self

    def python(self, *arguments, **environment):
        return self._call([sys.executable, *arguments], environment)

    def cli(self, *arguments, **environment):
        """The JSON that it prints, with the exit `code` and standard error as `log`."""
        program = Path(sys.executable).with_name("orchestrator")
        done = self._call([program, *arguments, "--json"], environment)
        assert done.stdout, done.stderr
        return {**json.loads(done.stdout), "code": done.returncode, "log": done.stderr}

    def results(self, *arguments, **environment):
        run = self.cli("run", *arguments, "--date", "2024-03-05", **environment)
        assert run.get("state") == "success", run["log"]
        return {name: task.get("return_value") for name, task in run["tasks"].items()}

    def _call(self, command, environment):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("AIRFLOW")}
        home = self.path.with_name(f"{self.path.name}-home")
        env = {**inherited, "ORCHESTRATOR_HOME": str(home), **environment}
        return subprocess.run(command, cwd=self.path, env=env, capture_output=True, text=True)


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory):
    return lambda files: Folder(tmp_path_factory.mktemp("project")).write(files)
