"""Digesting what a worker brings to every load: our code, its packages and its settings."""

import hashlib
import os
import site
import socket
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from orchestrator.config import settings
from workers.sandbox.sandbox import scrubbed_environment

# These differ between workers that are alike, and any of those may load a bundle.
_OF_ONE_PROCESS = frozenset(
    {
        *("_", "HOSTNAME", "OLDPWD", "PWD", "SHLVL", "POD_IP", "POD_NAME", "NODE_NAME"),
        *("INVOCATION_ID", "JOURNAL_STREAM", "SYSTEMD_EXEC_PID", settings.HOME.name),
    }
)
_OUR_FILES = (".py", ".json", ".pth")


class Installation:
    """Make it as the worker starts. Its processes hold some things from then, and read others."""

    def __init__(self) -> None:
        self._at_start = _digest()

    def digest(self) -> str:
        return self._at_start + _digest()


def _digest() -> str:
    host, whole = socket.gethostname(), hashlib.sha256(sys.version.encode())
    for name, value in sorted(scrubbed_environment().items()):
        if name not in _OF_ONE_PROCESS and value != host:
            whole.update(ascii((name, value)).encode())
    for path in _deciding_files():
        with suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
            whole.update(os.fsencode(path) + hashlib.sha256(file.read()).digest())
    return whole.hexdigest()


def _deciding_files() -> Iterator[str]:
    for package in ("orchestrator", "workers"):
        yield from _below(str(files(package)), _OUR_FILES)
    searched = [*site.getsitepackages(), site.getusersitepackages()]
    searched += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    for folder in searched:
        yield from _of_packages(Path(folder))
    home = os.environ.get("AIRFLOW_HOME", os.devnull)
    yield from _below(f"{home}/config", (".py",))
    yield from _below(
        os.environ.get("AIRFLOW__CORE__PLUGINS_FOLDER") or f"{home}/plugins", (".py",)
    )


def _of_packages(folder: Path) -> Iterator[str]:
    """The lists of what is installed in a folder, and the code that may be put there by hand."""
    for path in sorted(folder.glob("*")):
        if path.suffix in (".py", ".pth", ".egg-link"):
            yield str(path)
        elif path.suffix in (".dist-info", ".egg-info"):
            yield from (f"{path}/{name}" for name in ("RECORD", "PKG-INFO", "entry_points.txt"))
        elif path.name == "airflow_local_settings":
            yield from _below(str(path), (".py",))


def _below(top: str, suffixes: tuple[str, ...]) -> Iterator[str]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        yield from (f"{folder}/{name}" for name in sorted(names) if name.endswith(suffixes))
