"""The copy of a bundle that `check` and `run` work on, so that they see what a worker would."""

import hashlib
import os
import re
import shutil
from pathlib import Path

from msgspec.structs import replace

from orchestrator.archive.selection import Selection
from orchestrator.cli import output
from orchestrator.cli.write_back import Outputs, Stamp, carry_back, stamp
from orchestrator.core.errors import BadInput
from orchestrator.core.spec import LoadError

_MISSING_MODULE = re.compile(r"No module named '(\w+)'")
_LEVELS_SEARCHED = 4


class BundleCopy:
    """`folder` stands for the top of the file system, so every path in it has a real twin."""

    def __init__(self, folder: Path, selection: Selection, home: Path) -> None:
        self._folder, self.selection = folder, selection
        name = hashlib.sha256(bytes(selection.root)).hexdigest()[:20]
        self._outputs = Outputs(home / "cache" / "outputs" / name)
        self._originals = {f: stamp(f) for f in {*selection.files, *self._outputs.list()}}
        self.root = self._copy_of(selection.root)
        self.root.mkdir(parents=True)
        for file in self._originals:
            _duplicate(file, self._copy_of(file))
        self._copies: dict[Path, Stamp] | None = None

    def with_own_paths(self, log: bytes) -> bytes:
        """Tracebacks name the files that the user edits."""
        return log.replace(b'File "%b/' % bytes(self._folder), b'File "/')

    def with_hint(self, error: LoadError) -> LoadError:
        """For a module that is near the file, though not where imports look."""
        error = replace(error, message=error.message.replace(str(self._folder), ""))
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

    def write_back(self) -> bool:
        """What user code made, changed, moved or deleted. False if the copy must be kept."""
        if (before := self._copies) is None:
            return True
        now, made, is_whole = self._list(), [], True
        # Deletions come last, and a folder's after those of its files.
        for copy in (*now, *sorted(before.keys() - now.keys(), reverse=True)):
            if copy in now and copy in before and now[copy] == before[copy]:
                continue
            original = "/" / copy.relative_to(self._folder)
            try:
                if is_whole or copy in now:  # after a fault, the old file may be the only one
                    carry_back(copy, original, self._originals.get(original))
            except OSError as error:
                output.say(f"Cannot write {original}: {error.strerror}. The run's is {copy}")
                is_whole = False
            if copy not in before and copy.is_file():
                made.append(original)
        self._outputs.add(made)
        return is_whole

    def _copy_of(self, path: Path) -> Path:
        return self._folder / path.relative_to("/")

    def _list(self) -> dict[Path, Stamp]:
        """A folder has no stamp."""
        paths = (path for path in self._folder.rglob("*") if "__pycache__" not in path.parts)
        return {p: stamp(p) if p.is_file() else None for p in paths if p.is_file() or p.is_dir()}


def _duplicate(file: Path, copy: Path) -> None:
    """As a hard link where there can be one, which costs nothing however large the file is."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(file.resolve(), copy)
    except OSError:
        try:
            shutil.copy2(file, copy)
        except PermissionError as error:
            raise BadInput(f"Cannot read {file}: {error.strerror}.") from None
