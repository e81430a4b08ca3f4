"""mypy and pyright, as a user runs them in an environment of their own, with no settings."""

import fcntl
import json
import os
import subprocess
import sys
import sysconfig
import venv
from collections import defaultdict
from pathlib import Path

from support.command import CHECKOUT, Done, clean_environment

PYRIGHT = "pyright@1.1.414"


class UsersEnvironment:
    """A virtual environment that sees our packages, and that a test may write to."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.python = folder / "bin" / "python"
        self.packages = next(folder.glob("lib/*/site-packages"))
        (self.packages / "ours.pth").write_text(f"{sysconfig.get_path('purelib')}\n{CHECKOUT}\n")

    def run(self, *arguments):
        command = [self.python, "-P", *arguments]
        done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
        return Done(done.returncode, done.stdout, done.stderr)

    def stubs(self, *options):
        return self.run("-m", "orchestrator", "stubs", *options)


class Findings:
    """What a checker has said, by the name of the file and then by the number of the line."""

    def __init__(self):
        self.errors, self.notes = defaultdict(dict), defaultdict(dict)

    def add(self, file, line, severity, message):
        if severity != "warning":
            (self.errors if severity == "error" else self.notes)[Path(file).name][line] = message


def mypy(project, environment):
    options = ("--check-untyped-defs", "--output=json", "--python-executable", environment.python)
    findings = Findings()
    for line in _output([sys.executable, "-m", "mypy", *options, "."], project).splitlines():
        said = json.loads(line)
        findings.add(said["file"], said["line"], said["severity"], said["message"])
    return findings


def pyright(project, environment):
    command = [_pyright(), "--outputjson", "--pythonpath", environment.python, "."]
    findings = Findings()
    for said in json.loads(_output(command, project))["generalDiagnostics"]:
        line = said["range"]["start"]["line"] + 1
        findings.add(said["file"], line, said["severity"], said["message"])
    return findings


def _output(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout


def _pyright():
    """Microsoft's build, installed outside the project and kept."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    (folder := cache_home / "orchestrator-tests" / PYRIGHT).mkdir(parents=True, exist_ok=True)
    program = folder / "node_modules" / ".bin" / "pyright"
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not program.exists():
            subprocess.run(["npm", "install", "--prefix", folder, PYRIGHT], check=True)
    return program
