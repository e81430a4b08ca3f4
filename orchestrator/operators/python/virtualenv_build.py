"""Making a virtual environment with uv, for one task or for a cache."""

import fcntl
import hashlib
import os
import shutil
import site
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from orchestrator.authoring.exceptions import AirflowException
from orchestrator.config import pip_settings
from orchestrator.operators.subprocess_hook import SubprocessHook

_COMPLETE = "complete"


@dataclass(frozen=True)
class Recipe:
    """What a virtual environment is built from. Its `repr` is part of a cached one's name."""

    requirements: tuple[str, ...]  # lines of a requirements file
    python_version: str | None
    system_site_packages: bool
    install_options: tuple[str, ...]
    index_urls: tuple[str, ...] | None  # None: uv's own choice; empty: no index
    cache_key: str = ""

    def build(self, folder: Path) -> Path:
        """Build the environment in a folder, and return its Python."""
        is_our_version = self.python_version in (None, sysconfig.get_python_version())
        base = sys.executable if is_our_version else str(self.python_version)
        shared = ["--system-site-packages"] if self.system_site_packages else []
        self._uv("venv", "--no-project", f"--python={base}", *shared, str(folder))
        if self.system_site_packages and is_our_version:
            _share_our_packages(folder)
        if any(line.strip() for line in self.requirements):
            listing = folder / "requirements.txt"
            listing.write_text("\n".join(self.requirements), "utf-8")
            options = [*self.install_options, *(["--no-index"] if self.index_urls == () else [])]
            self._uv("pip", "install", f"--python={_python(folder)}", *options, "-r", str(listing))
        return _python(folder)

    def build_once(self, cache: Path) -> Path:
        """Return the Python of the cached environment, which is built first if need be."""
        cache = cache.absolute()
        cache.mkdir(parents=True, exist_ok=True)
        identity = (self, sys.executable, *pip_settings.for_uv(os.environ).sources)
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()
        folder = cache / f"venv-{digest[:16]}"
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / _COMPLETE).exists():
                shutil.rmtree(folder, ignore_errors=True)
                self.build(folder)
                (folder / _COMPLETE).touch()
        return _python(folder)

    def _uv(self, *arguments: str) -> None:
        from uv import find_uv_bin

        text = "\n".join((*self.requirements, " ".join(self.install_options)))
        given = {"UV_PYTHON_DOWNLOADS": "never", **os.environ}
        if self.index_urls:
            # Not as arguments, which other users of the machine can read: they may hold passwords.
            given["UV_DEFAULT_INDEX"], given["UV_INDEX"] = self.index_urls[0], ""
            given["PIP_EXTRA_INDEX_URL"] = " ".join(self.index_urls[1:])
        settings = pip_settings.for_uv(given, text)
        if is_install := arguments[0] == "pip":
            arguments += tuple(option for option in settings.options if option not in arguments)
        command = [find_uv_bin(), *arguments]
        code, line = SubprocessHook().run_command(command, settings.environment)
        if code and is_install and settings.second_try:
            code, line = SubprocessHook().run_command(command, settings.second_try)
        if code:
            raise AirflowException(
                f"uv could not make the virtual environment; the log says why. {line or ''}".strip()
            )


def is_venv_installed() -> bool:
    """Answer yes to older DAG files that ask, as uv is always installed with us."""
    return True


def _python(folder: Path) -> Path:
    return folder / "bin" / "python"


def _share_our_packages(folder: Path) -> None:
    """Make the worker's packages importable in the new environment.

    The worker's packages are usually in an environment too, which uv's flag does not share.
    """
    packages = sysconfig.get_path("purelib", "venv", {"base": str(folder)})
    lines = (f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    Path(packages, "worker_packages.pth").write_text("".join(lines))
