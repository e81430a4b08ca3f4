"""The copy of a bundle that `check` and `run` work on, so that they see what a worker would."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

from msgspec.structs import replace

from orchestrator.bundle.selection import Selection
from orchestrator.cli.local.write_back import Outputs, Stamp, put, remove, stamp
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.load_report import LoadError

_MISSING_MODULE = re.compile(r"No module named '(\w+)'")
_LEVELS_SEARCHED = 4


class BundleFiles:
    """The files that a local engine works on, here where they are."""

    def __init__(self, selection: Selection) -> None:
        self.selection, self.root = selection, selection.root

    def own_paths_in(self, text: str) -> str:
        """Make the paths in a text, which may be JSON, those that are valid after the run."""
        return text

    def with_own_paths(self, log: bytes) -> bytes:
        return log

    def with_hint(self, error: LoadError) -> LoadError:
        return error

    def note_contents(self) -> None:
        pass

    def write_back(self) -> bool:
        return True


class BundleCopy(BundleFiles):
    """A copy of the selected files, whose changes can be carried back to the user's own.

    `folder` stands for the top of the file system, so every path in it has a real twin.
    """

    def __init__(
        self, folder: Path, selection: Selection, home: Path, *, writes_back: bool = True
    ) -> None:
        super().__init__(selection)
        self._folder, self._writes_back = folder, writes_back
        name = hashlib.sha256(bytes(selection.root)).hexdigest()[:20]
        self._outputs = Outputs(home / "cache" / "outputs" / name)
        self._originals: dict[Path, Stamp | None] = {}
        for file in (*selection.files, *self._outputs.list()):
            self._add(file)
        self.root = self._copy_of(selection.root)
        self.root.mkdir(parents=True, exist_ok=True)
        self._copies: dict[Path, Stamp] | None = None

    def own_paths_in(self, text: str) -> str:
        folder = f"{self._folder}/"
        return text.replace(folder, "/").replace(json.dumps(folder)[1:-1], "/")

    def with_own_paths(self, log: bytes) -> bytes:
        """Make the tracebacks in a log name the files that the user edits."""
        return log.replace(b'File "%b/' % bytes(self._folder), b'File "/')

    def with_hint(self, error: LoadError) -> LoadError:
        """Add a hint to an error about a module that is nearby, but not where imports look."""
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
        """Remember the state of the copy. Call it just before user code starts."""
        self._copies = self._list() if self._writes_back else None

    def write_back(self) -> bool:
        """Carry back what user code made, changed, moved or deleted.

        Returns False if that failed, and the copy must be kept.
        """
        if (before := self._copies) is None:
            return True
        now, made = self._list(), []
        written = [path for path in now if now[path] != before.get(path)]
        replaced = {p for p in written if p in before and now[p].is_folder != before[p].is_folder}
        # A folder goes after its files.
        gone = sorted((before.keys() - now.keys()) | replaced, reverse=True)
        in_the_way = [path for path in gone if replaced.intersection((path, *path.parents))]
        try:
            for path in in_the_way:
                remove(path, self._originals.get(path))
            for path in written:
                seen = self._originals.get(path)
                if put(self._copy_of(path), path, seen, self._folder) == path and not seen:
                    made.append(path)
            # Last, as after an error the old file may be the only one.
            for path in sorted(set(gone).difference(in_the_way), reverse=True):
                remove(path, self._originals.get(path))
        except OSError as error:
            console.say(
                f"Cannot change {path}: {error.strerror}. The run's files are in {self._folder}"
            )
            return False
        finally:
            self._outputs.add(filter(Path.is_file, made))
        return True

    def _copy_of(self, path: Path) -> Path:
        return self._folder / path.relative_to("/")

    def _add(self, file: Path) -> None:
        """Copy a file, and the links that lead to it as links.

        A hard link would take in the user's edits.
        """
        for step in (*reversed(file.parents), file):
            if (
                step.is_symlink()
                and (link := step.parent.resolve() / step.name) not in self._originals
            ):
                self._originals[link] = stamp(link)
                self._copy_of(link.parent).mkdir(parents=True, exist_ok=True)
                self._copy_of(link).symlink_to(os.path.relpath(link.resolve(), link.parent))
        if (real := file.resolve()) not in self._originals:
            self._originals[real] = stamp(real)
            self._copy_of(real.parent).mkdir(parents=True, exist_ok=True)
            try:
                shutil.copy2(real, self._copy_of(real))
            except PermissionError as error:
                raise BadInput(f"Cannot read {file}: {error.strerror}.") from None

    def _list(self) -> dict[Path, Stamp]:
        """Return the stamps of the copy, by their real paths, a folder before its files."""
        found = {}
        for parent, folders, names in os.walk(self._folder):
            folders[:] = [name for name in folders if name != "__pycache__"]
            for copy in (Path(parent, name) for name in (*folders, *names)):
                if (copy.is_symlink() or copy.is_file() or copy.is_dir()) and (now := stamp(copy)):
                    found["/" / copy.relative_to(self._folder)] = now
        return found
