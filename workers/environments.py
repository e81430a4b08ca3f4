"""A Python environment for each bundle that has requirements, on top of the worker's own."""

import fcntl
import hashlib
import re
import shutil
import site
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import uv

from orchestrator.core.errors import BadInput
from orchestrator.core.layout import has_companions
from workers.sandbox import scrubbed_environment

REQUIREMENTS = "requirements.txt"
_INSTALL_SECONDS = 1800
_SERVED_BY_US = (
    "apache-airflow",
    "apache-airflow-core",
    "apache-airflow-task-sdk",
    "apache-airflow-providers-standard",
)
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")
_NAMES_A_FILE = re.compile(
    r"^\s*(-[rcef]|--(req|con|edit|find)|\.|\S+/|\S+\.whl)|file:", re.MULTILINE
)


class Environments:
    def __init__(self, folder: Path, announce: Callable[[str], None]) -> None:
        self._folder, self._announce = folder, announce

    def python_for(self, root: Path) -> str:
        """Raises BadInput, with the installer's words, if the requirements cannot be met."""
        folders = (root, root.parent) if has_companions(root) else (root,)
        file = next((f / REQUIREMENTS for f in folders if (f / REQUIREMENTS).is_file()), None)
        text = file.read_text("utf-8-sig", errors="replace") if file else ""
        if file is None or not _asks_for_anything(text):
            return sys.executable
        identity = (sys.version, sys.prefix, text, str(file) if _NAMES_A_FILE.search(text) else "")
        place = self._folder / hashlib.sha256(repr(identity).encode()).hexdigest()[:20]
        if not (place / "ready").exists():
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with place.with_suffix(".lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not (place / "ready").exists():
                    self._announce(f"Installing {file}")
                    _build(place, file)
        return str(place / "bin" / "python")


def _asks_for_anything(text: str) -> bool:
    for line in (line.strip() for line in text.splitlines()):
        name = _NAME.match(line)
        ours = name and re.sub(r"[-_.]+", "-", name[0]).lower() in _SERVED_BY_US
        only_a_setting = line.startswith("-") and not line.startswith(
            ("-r", "-e", "--req", "--edit")
        )
        if line and not line.startswith("#") and not ours and not only_a_setting:
            return True
    return False


def _build(place: Path, requirements: Path) -> None:
    shutil.rmtree(place, ignore_errors=True)
    _uv(requirements, "venv", "--no-project", "--python", sys.executable, str(place))
    (place / "excluded").write_text("\n".join(_SERVED_BY_US))
    install = ("pip", "install", "--compile-bytecode", "--python", str(place / "bin" / "python"))
    _uv(requirements, *install, "--excludes", str(place / "excluded"), "-r", requirements.name)
    # Last on the path, so that the bundle's versions win over the worker's.
    ours = [
        *site.getsitepackages(),
        *([site.getusersitepackages()] if site.ENABLE_USER_SITE else []),
    ]
    lines = (f"import site; site.addsitedir({folder!r})\n" for folder in ours)
    (next(place.glob("lib/*/site-packages")) / "zz_worker.pth").write_text("".join(lines))
    (place / "ready").touch()


def _uv(requirements: Path, *arguments: str) -> None:
    try:
        done = subprocess.run(
            [uv.find_uv_bin(), "--quiet", "--color", "never", *arguments],
            cwd=requirements.parent,
            env={"UV_SYSTEM_CERTS": "1", **scrubbed_environment()},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_INSTALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise BadInput(f"Installing took more than {_INSTALL_SECONDS // 60} minutes.") from None
    if done.returncode:
        raise BadInput(f"The requirements could not be installed: {done.stderr.strip()[-1500:]}")
