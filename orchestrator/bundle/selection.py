"""Chooses the files of a bundle: those that `submit` sends, and that `check` and `run` see."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from orchestrator.bundle import requirements
from orchestrator.bundle.file_walker import FileWalker, is_clutter, is_never_sent
from orchestrator.bundle.gitignore import Pattern
from orchestrator.bundle.layout import COMPANIONS, has_companions
from orchestrator.bundle.single_file import needed_by
from orchestrator.core.errors import BadInput


class Reason(StrEnum):
    """Why a file is left out, in the words that people are told."""

    IGNORED = "as .gitignore lists it"
    BESIDE = "as it is beside dags/"
    UNNAMED = "as the file does not name it, or .gitignore lists it"
    NEVER = "as secrets and virtual environments always are"


@dataclass(frozen=True)
class Selection:
    """The files that were chosen for a bundle."""

    root: Path
    files: list[Path]
    whole_root: bool
    include: Sequence[str]

    @property
    def base(self) -> Path:
        """The folder that paths in the archive start from."""
        return Path(os.path.commonpath([self.root.parent, *self.files]))

    def widened(self) -> "Selection":
        """Return the selection of the whole root."""
        return select(self.root, self.root, whole_root=True, include=self.include)

    def left_out(self) -> dict[Reason, list[str]]:
        """Return the paths that were not chosen, relative to the root, by reason.

        A folder from which nothing goes is named once, with a slash.
        """
        scope = self.root.parent if has_companions(self.root) else self.root
        folders = {self.root, *(folder for file in self.files for folder in file.parents)}
        taken, found = {*self.files, *folders}, defaultdict(list)
        for folder in sorted(folder for folder in folders if folder.is_relative_to(scope)):
            for path in sorted(set(folder.glob("*")) - taken):
                if reason := self._reason_for(path):
                    found[reason].append(os.path.relpath(path, self.root) + "/" * path.is_dir())
        return dict(found)

    def _reason_for(self, path: Path) -> Reason | None:
        """Return why a path is left out, or None for what nobody would miss."""
        is_empty = path.is_dir() and all(is_clutter(each.name) for each in path.glob("*"))
        if is_clutter(path.name) or is_empty or path.name == ".gitignore":
            return None
        if not (path.is_file() or path.is_dir()):
            return None
        if is_never_sent(path):
            return Reason.NEVER
        if not any(path.is_relative_to(top) for top in _top_paths(self.root)):
            return None if path.name.startswith(".") else Reason.BESIDE
        return Reason.IGNORED if self.whole_root else Reason.UNNAMED


def select(root: Path, target: Path, *, whole_root: bool, include: Sequence[str] = ()) -> Selection:
    """Choose all of the root, or only the file `target` and what it names.

    `.airflowignore` only hides files from discovery, so what it lists goes too: helpers and SQL
    files are often listed there.
    """
    if not root.name:
        raise BadInput("The root cannot be the top of the file system.")
    included = {file for pattern in include for file in _included(root, pattern)}
    beside = {root.parent / file.relative_to(root.parent).parts[0] for file in included}
    walker = FileWalker(_top_paths(root), sorted(beside))
    if whole_root:
        files = {file for top in _top_paths(root) for file in walker.files(top)}
    else:
        files = needed_by(target, root, walker)
    files |= included | of_requirements(root) | ({target} if target.is_file() else set())
    return Selection(root, sorted(files), whole_root, include)


def _top_paths(root: Path) -> list[Path]:
    """Return the root, and those of its companions that exist."""
    beside = (root.parent / name for name in COMPANIONS if has_companions(root))
    return [root, *filter(Path.exists, beside)]


def of_requirements(root: Path) -> set[Path]:
    """Return requirements.txt, and the files and packages that it names."""
    if (file := requirements.find(root)) is None:
        return set()
    read = requirements.Requirements.read(file)
    places = [*read.lists, *read.packages]
    walker = FileWalker(sorted(places, reverse=True))  # each before the folders that hold it
    return {file for place in places for file in walker.files(place)}


def _included(root: Path, text: str) -> set[Path]:
    """Return the files that one `--include` pattern names.

    A pattern is as in .gitignore. It leaves the root only by `../`, or by a name beside it.
    """
    path = Path(os.path.abspath(text))  # noqa: PTH100
    if "/" in text.rstrip("/") and path.is_relative_to(root.parent) and path.exists():
        text = f"../{path.relative_to(root.parent)}"  # as a shell completes it
    inner = text.removeprefix("./")
    outer = inner.removeprefix("../").lstrip("/")
    patterns, first, beside = [Pattern.parse(root, inner)], outer.partition("/")[0], []
    if inner.startswith("../"):
        beside = [each for each in root.parent.iterdir() if each.match(first or "*")]
    elif has_companions(root):
        patterns.append(Pattern.parse(root.parent, inner))
        beside = [each for each in root.parent.iterdir() if each.name == first]
    if beside:
        patterns.append(Pattern.parse(root.parent, f"/{outer}"))
    tops = [*_top_paths(root), *(each for each in beside if not is_never_sent(each))]
    walker = FileWalker(tops)
    files = {file for top in tops for file in walker.matching(top, patterns)}
    if not files or text.startswith("!"):
        raise BadInput(
            f"--include {text!r} names no file that can be sent. A pattern is as in .gitignore, "
            f"and starts from {root}. .env files and virtual environments are never sent."
        )
    return files
