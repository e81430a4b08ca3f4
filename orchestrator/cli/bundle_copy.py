"""The copy of a bundle that `check` and `run` work on, so that they see what a worker would."""

import re
import shutil
from pathlib import Path

from msgspec.structs import replace

from orchestrator.archive.pack import pack
from orchestrator.archive.selection import Selection
from orchestrator.archive.unpack import unpack
from orchestrator.archive.walking import is_clutter
from orchestrator.cli import output
from orchestrator.core.spec import LoadError

_MISSING_MODULE = re.compile(r"No module named '(\w+)'")
_LEVELS_SEARCHED = 4

Stamp = tuple[int, int] | None


class BundleCopy:
    def __init__(self, folder: Path, selection: Selection) -> None:
        self._folder, self._base, self.selection = folder, selection.base, selection
        self._originals = {file: _stamp(file) for file in selection.files}
        unpack(pack(selection.files, self._base), folder)
        self.root = folder / selection.root.relative_to(self._base)
        self.root.mkdir(parents=True, exist_ok=True)
        self._copies: dict[Path, Stamp] | None = None

    def with_own_paths(self, log: bytes) -> bytes:
        """Tracebacks name the files that the user edits."""
        return log.replace(b'File "%b/' % bytes(self._folder), b'File "%b/' % bytes(self._base))

    def with_hint(self, error: LoadError) -> LoadError:
        """For a module that is near the file, though not where imports look."""
        if not (missing := _MISSING_MODULE.search(error.message)):
            return error
        root, names = self.selection.root, (missing[1], f"{missing[1]}.py")
        for folder in (root / error.file).parents[:_LEVELS_SEARCHED]:
            if place := next((folder / name for name in names if (folder / name).exists()), None):
                if folder == root:
                    hint = f"{place} is left out of the bundle: see --include."
                else:
                    hint = f"It is in {folder}, but imports start from {root}: see --root."
                return replace(error, message=f"{error.message[: missing.end()]}. {hint}")
        return error

    def note_contents(self) -> None:
        """Just before user code starts."""
        self._copies = self._list()

    def write_back(self, spare_folder: Path) -> None:
        """Give the user what their code wrote beside itself, but over no file that it never saw."""
        if self._copies is None:
            return
        for copy, stamp in self._list().items():
            if stamp != self._copies.get(copy):
                name = copy.relative_to(self._folder)
                original = self._base / name
                is_free = _stamp(original) == self._originals.get(original)
                if not (is_free and _put(copy, original)) and _put(copy, spare_folder / name):
                    output.say(f"{original} stays as it is. The run's is {spare_folder / name}")

    def _list(self) -> dict[Path, Stamp]:
        paths = (p for p in self._folder.rglob("*") if not is_clutter(p.name) and p.is_file())
        return {path: _stamp(path) for path in paths}


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def _put(source: Path, target: Path) -> bool:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, target) if target.exists() else shutil.copy(source, target)
    except OSError as error:
        output.say(f"Cannot write {target}: {error.strerror}.")
        return False
    return True
