"""A Python environment for each bundle that has requirements, on top of the worker's own."""

import fcntl
import hashlib
import re
import shutil
import site
import sys
from collections.abc import Callable
from pathlib import Path

from orchestrator.core import providers
from orchestrator.core.layout import has_companions, read_requirements
from workers.installer import install, run_uv

REQUIREMENTS = "requirements.txt"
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
        text = read_requirements(file) if file else ""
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
        ours = name and providers.canonical(name[0]) in providers.SERVED_BY_US
        only_a_setting = line.startswith("-") and not line.startswith(
            ("-r", "-e", "--req", "--edit")
        )
        if line and not line.startswith("#") and not ours and not only_a_setting:
            return True
    return bool(providers.of_extras(text))


def _build(place: Path, requirements: Path) -> None:
    shutil.rmtree(place, ignore_errors=True)
    run_uv(
        "venv", "--no-project", "--python", sys.executable, str(place), folder=requirements.parent
    )
    install(str(place / "bin" / "python"), (), requirements)
    # Last on the path, so that the bundle's versions win over the worker's.
    ours = [
        *site.getsitepackages(),
        *([site.getusersitepackages()] if site.ENABLE_USER_SITE else []),
    ]
    lines = (f"import site; site.addsitedir({folder!r})\n" for folder in ours)
    (next(place.glob("lib/*/site-packages")) / "zz_worker.pth").write_text("".join(lines))
    (place / "ready").touch()
