"""Reads a bundle's requirements.txt, with the files that it names."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.bundle.layout import has_companions

NAME = "requirements.txt"
_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)[\s=]*(.*)")
_NESTED = ("-r", "--requirement")
_CONSTRAINING = ("-c", "--constraint")
_ARCHIVES = (".whl", ".tar.gz", ".zip")
# As in `./tools[extra]`, `name @ file:vendor/tools` and `tools-1.0-py3-none-any.whl ; marker`.
_PATH = re.compile(r"(?:[\w.\[\], -]+@\s*)?(?:file:)?([^\s\[;#]+)")


def read_text(file: Path) -> str:
    return decode(file.read_bytes())


def decode(data: bytes) -> str:
    """Read a file as pip does, which also takes the UTF-16 of PowerShell's `pip freeze >`."""
    return data.decode(json.detect_encoding(data), errors="replace")


def find(root: Path) -> Path | None:
    """Return the requirements.txt in the root, or beside it if it is called `dags`."""
    folders = (root, root.parent) if has_companions(root) else (root,)
    return next((folder / NAME for folder in folders if (folder / NAME).is_file()), None)


@dataclass
class Requirements:
    """The lines of a requirements file, and the local files that they name.

    What is named by an absolute path or a URL is left for each worker to find.
    """

    file: Path
    within: Path
    wanted: list[str] = field(default_factory=list)  # its lines, with those of `-r` files
    constraints: list[str] = field(default_factory=list)
    lists: list[Path] = field(default_factory=list)  # it, and the files of `-r` and `-c`
    packages: list[Path] = field(default_factory=list)  # wheels, archives and source folders

    @classmethod
    def read(cls, file: Path, within: Path = Path("/")) -> "Requirements":
        """Nothing outside the folder `within` is looked at."""
        requirements = cls(file, within)
        requirements._read(file, requirements.wanted)
        return requirements

    def _read(self, file: Path, lines: list[str]) -> None:
        self.lists.append(file)
        for line in re.sub(r"\\\r?\n", " ", read_text(file)).splitlines():
            if not (line := re.sub(r"(^|\s)#.*", "", line).strip()):
                continue
            option, value = found.groups() if (found := _OPTION.match(line)) else (None, line)
            path = self._local(file.parent, value.strip("\"'"))
            if option in (*_NESTED, *_CONSTRAINING) and path and path.is_file():
                if path not in self.lists:
                    self._read(path, lines if option in _NESTED else self.constraints)
                continue
            lines.append(line)
            if option in ("-f", "--find-links") and path:
                offered = sorted(path.iterdir()) if path.is_dir() else ()
                self.packages += (each for each in offered if each.name.endswith(_ARCHIVES))
            elif option in (None, "-e", "--editable") and (named := _PATH.match(value)):
                is_path = named[1].startswith(".") or "/" in named[1] or option
                if is_path or named[1].endswith(_ARCHIVES):
                    self.packages += filter(None, [self._local(self.file.parent, named[1])])

    def _local(self, folder: Path, name: str) -> Path | None:
        path = Path(os.path.normpath(folder / name))
        is_ours = not name.startswith("/") and path.absolute().is_relative_to(self.within)
        return path if is_ours and os.path.exists(path) else None  # noqa: PTH110
