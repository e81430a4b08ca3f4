"""A Python environment for each bundle that has requirements, on top of the worker's own."""

import fcntl
import hashlib
import os
import re
import shutil
import site
import sys
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path

from orchestrator.bundle.requirements import Requirements, find, read_text
from orchestrator.config import pip_settings
from orchestrator.core import providers
from workers.bundles import installer, requirement_locks, runtime_conflicts

_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_LEFT_BY_BUILDS = re.compile(r"build|__pycache__|.*\.egg-info")


def requirements_of(root: Path) -> Requirements | None:
    """Read a bundle's requirements. None if there is nothing to install."""
    requirements = Requirements.read(file) if (file := find(root)) else None
    return requirements if requirements and _asks_for_anything(requirements.wanted) else None


class Environments:
    """Builds virtual environments in a folder, one for each set of requirements."""

    def __init__(self, folder: Path, announce: Callable[[str], None]) -> None:
        self._folder, self._announce = folder, announce
        self._plan = lru_cache(maxsize=256)(self._make_plan)  # a bundle's files never change

    def python_for(self, root: Path, lock: str | None = None) -> str:
        """Return the Python that has a bundle's requirements, and install them if need be.

        Without a lock, it resolves them itself. Raises what the installer does.
        """
        if (plan := self._plan(root, lock)) is None:
            return sys.executable
        place, requirements = plan
        if not (place / "ready").exists():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with place.with_suffix(".lock").open("w") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)
                if not (place / "ready").exists():
                    self._announce(f"Installing {requirements.file.name} into {place}")
                    _build(place, requirements, lock or "")
        return str(place / "bin" / "python")

    def forget(self, root: Path) -> None:
        """Have a bundle's requirements resolved and installed afresh next time."""
        if plan := self._plan(root, None):
            (plan[0] / "ready").unlink(missing_ok=True)

    def _make_plan(self, root: Path, lock: str | None) -> tuple[Path, Requirements] | None:
        if (requirements := requirements_of(root)) is None:
            return None
        text, *named = map(read_text, requirements.lists)
        contents = (digest for path in requirements.packages for digest in _digests(path))
        more = [*named, *contents, lock or "", *pip_settings.for_uv(os.environ).sources]
        identity = (sys.version, sys.prefix, text, "\0".join(filter(None, more)))
        return self._folder / hashlib.sha256(repr(identity).encode()).hexdigest()[:20], requirements


def _digests(path: Path) -> Iterator[str]:
    if path.is_file():
        yield f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}"
    for child in sorted(path.glob("*")):
        if not _LEFT_BY_BUILDS.fullmatch(child.name):
            yield from _digests(child)


def _asks_for_anything(lines: list[str]) -> bool:
    for line in lines:
        name = _NAME.match(line)
        ours = name and providers.canonical(name[0]) in providers.SERVED_BY_US
        only_a_setting = line.startswith("-") and not line.startswith(
            ("-r", "-e", "--req", "--edit")
        )
        if not ours and not only_a_setting:
            return True
    return bool(providers.of_extras("\n".join(lines)))


def _build(place: Path, requirements: Requirements, lock: str) -> None:
    shutil.rmtree(place, ignore_errors=True)
    installer.make_environment(place)
    # Not editable: the environment outlives this copy of the bundle, and serves others.
    installer.run_pip(
        ("install", "--compile-bytecode", "--no-editable", "--python", str(place / "bin/python")),
        requirements,
        requirement_locks.brought_along(lock, requirements),
        constraints=requirement_locks.versions_in(lock),
        overrides=requirement_locks.commits_in(lock, requirements),
    )
    # Last on the path, so that the bundle's versions win over the worker's.
    ours = [
        *site.getsitepackages(),
        *([site.getusersitepackages()] if site.ENABLE_USER_SITE else []),
    ]
    lines = [f"import site; site.addsitedir({folder!r})\n" for folder in ours]
    site_packages = next(place.glob("lib/*/site-packages"))
    for module in runtime_conflicts.leftover_modules(site_packages):
        lines.append(f"import sys; sys.modules[{module!r}] = None\n")  # so that it is not found
    (site_packages / "zz_worker.pth").write_text("".join(lines))
    runtime_conflicts.refuse_conflicts(place / "bin/python", site_packages)
    (place / "ready").touch()
