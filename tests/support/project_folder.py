"""A user's project folder, in which a test runs commands."""

import subprocess
import sys

from support.command import clean_environment, write


class ProjectFolder:
    """A user's folder, and the programs that they run inside it."""

    def __init__(self, path, files, orchestrator):
        self.path = path
        self.orchestrator = orchestrator
        for name, content in files.items():
            write(path / name, content)

    def python(self, *arguments):
        options = {"cwd": self.path, "env": clean_environment(), "text": True}
        return subprocess.run([sys.executable, *arguments], capture_output=True, **options)

    def check(self, code, **environment):
        return self.orchestrator("check", self.path, "--json", code=code, env=environment).json

    def results(self, root, **environment):
        arguments = ("run", self.path / root, "--date", "2024-03-05", "--json")
        tasks = self.orchestrator(*arguments, env=environment).json["tasks"]
        return {name: task.get("return_value") for name, task in tasks.items()}
