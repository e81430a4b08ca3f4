"""Locking the versions that a bundle's requirements resolve to, on every platform.

A lock only pins. What to install, and from where, still comes from the requirements, so it needs no
index and holds no credentials.
"""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.bundle.requirements import Requirements
from orchestrator.config.pip_settings import without_credentials
from orchestrator.core import providers
from orchestrator.core.errors import BadInput
from workers.bundles.installer import can_bring_along, run_pip

_OLDEST_PYTHON = "3.11"
_WITH_AIRFLOWS = "# with what Airflow brings along\n"
_METADATA = ("pyproject.toml", "setup.py", "setup.cfg")
_VERSION = re.compile(r"([\w.-]+)(?:\[[^]]*\])?(===?[^\\]+)")
_COMMIT = re.compile(r"\S+ @ git\+.*")
_URL = re.compile(r"git\+\w+://[^/\s]*@[^@\s]+?(?=\.git\b|[@#\s]|$)")


def lock_for(requirements: Requirements, kept: str | None) -> str:
    """Return `kept` if it was made for the same requirements, and else a new lock."""
    if kept and is_for(kept, requirements):
        return kept
    heading = _heading(requirements)
    if more := brought_along("", requirements):
        heading += _WITH_AIRFLOWS
    resolved = _resolve(requirements, more)
    return heading + "".join(f"{pin}\n" for pin in _pins(resolved))


def is_for(lock: str, requirements: Requirements) -> bool:
    return lock.startswith(_heading(requirements))


def _heading(requirements: Requirements) -> str:
    return f"# for {_digest(requirements)}\n"


def brought_along(lock: str, requirements: Requirements) -> Sequence[str]:
    """What to install as well, because the requirements count on Airflow to bring it.

    A lock has settled that. Without one it takes a look at the index.
    """
    is_wanted = _WITH_AIRFLOWS in lock if lock else can_bring_along(requirements)
    return providers.BROUGHT_ALONG if is_wanted else ()


def versions_in(lock: str) -> list[str]:
    return [line for line in lock.splitlines() if _VERSION.fullmatch(line)]


def commits_in(lock: str, requirements: Requirements) -> list[str]:
    """List the requirements from git, each with the credentials that the bundle gives for it."""
    commits = [line for line in lock.splitlines() if _COMMIT.fullmatch(line)]
    for url in _URL.findall("\n".join(requirements.wanted)):
        commits = [line.replace(without_credentials(url), url) for line in commits]
    return commits


def _resolve(requirements: Requirements, more: Sequence[str]) -> str:
    """Resolve the requirements for as many kinds of machine as it can.

    A pin may need a newer Python, or an index lack a package that only Windows would want.
    """
    command = ("compile", "--no-header", "--no-annotate", "--no-strip-extras")
    command_here = (*command, "--python", sys.executable)
    for oldest in dict.fromkeys((_OLDEST_PYTHON, sysconfig.get_python_version())):
        with suppress(BadInput):
            return run_pip(
                (*command_here, "--universal", "--python-version", oldest), requirements, more
            )
    return run_pip(command_here, requirements, more)


def _pins(resolved: str) -> Iterator[str]:
    """Pick the pins from uv's output. A package in the bundle or at a URL needs none."""
    for line in resolved.splitlines():
        if version := _VERSION.match(line):
            yield f"{version[1]}{version[2]}".strip()
        elif _COMMIT.fullmatch(line):
            yield without_credentials(line)


def _digest(requirements: Requirements) -> str:
    """Hash what decides a lock: not comments, passwords or the code of the bundle's packages."""
    lines = [
        without_credentials(line) for line in (*requirements.wanted, *requirements.constraints)
    ]
    packages = [(path.name * path.is_file(), _metadata(path)) for path in requirements.packages]
    return hashlib.sha256(repr((lines, packages)).encode()).hexdigest()


def _metadata(package: Path) -> list[bytes]:
    return [(package / name).read_bytes() for name in _METADATA if (package / name).is_file()]
