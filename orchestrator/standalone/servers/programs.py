"""Finds the system's Postgres and Redis programs, or says how to install them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from orchestrator.core.errors import Unreachable
from orchestrator.standalone.accounts import anyone_can_run

# Where packages put Postgres when they keep it off PATH.
_POSTGRES_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "usr/libexec/postgresql*",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)


@dataclass(frozen=True)
class Installer:
    """A package manager, and what it calls Postgres and Redis."""

    command: str
    postgres: str
    postgres_of_version: str
    redis: str
    needs_root: bool = True

    def advice(self, package: str) -> str:
        sudo = "sudo " if self.needs_root and os.geteuid() != 0 else ""
        return f"Install it with: {sudo}{self.command} {package}"


_CONDA = Installer(
    "conda install -c conda-forge", "postgresql", "postgresql={}", "redis-server", needs_root=False
)
_INSTALLERS = {
    "apt-get": Installer("apt-get install", "postgresql", "postgresql-{}", "redis-server"),
    "dnf": Installer("dnf install", "postgresql-server", "postgresql{}-server", "redis"),
    "brew": Installer("brew install", "postgresql@17", "postgresql@{}", "redis", needs_root=False),
}


def installer() -> Installer:
    """Return this system's package manager."""
    return next((known for name, known in _INSTALLERS.items() if shutil.which(name)), _CONDA)


def postgres_folder(major: str | None = None) -> Path:
    """Return the folder of `initdb` and `postgres`: of this major version, or the first found."""
    off_path = [folder for pattern in _POSTGRES_FOLDERS for folder in Path("/").glob(pattern)]
    newest_first = sorted(off_path, key=_numbers_in, reverse=True)
    for initdb in _programs("initdb", [*_search_path(), *newest_first]):
        folder = initdb.resolve().parent
        if major is None or _major_version(folder / "postgres") == major:
            return folder
    system = installer()
    if major is None:
        raise Unreachable(f"Postgres is not installed. {system.advice(system.postgres)}")
    advice = system.advice(system.postgres_of_version.format(major))
    raise Unreachable(f"The data was made by Postgres {major}, which is not installed. {advice}")


def redis_server() -> Path:
    for name in ("redis-server", "valkey-server"):
        for program in _programs(name, _search_path()):
            return program
    system = installer()
    raise Unreachable(f"Redis is not installed. {system.advice(system.redis)}")


def missing_packages() -> list[str]:
    """Return this system's packages for the servers that cannot be found."""
    system = installer()
    missing = []
    for find, package in ((postgres_folder, system.postgres), (redis_server, system.redis)):
        try:
            find()
        except Unreachable:
            missing.append(package)
    return missing


def _search_path() -> list[Path]:
    # A conda environment keeps its programs beside Python, activated or not.
    return [Path(folder).absolute() for folder in (*os.get_exec_path(), f"{sys.prefix}/bin")]


def _programs(name: str, folders: Iterable[Path]) -> Iterator[Path]:
    for program in (folder / name for folder in folders):
        # Root runs the servers as another user, who cannot run what lies in root's home.
        if shutil.which(program) and (os.geteuid() != 0 or anyone_can_run(program.resolve())):
            yield program


def _numbers_in(path: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", str(path))]


def _major_version(postgres: Path) -> str | None:
    banner = subprocess.run([postgres, "--version"], capture_output=True, text=True).stdout
    number = re.search(r"\d+", banner)
    return number[0] if number else None
