"""Lists a folder's files, less what git ignores and what must never leave the machine."""

import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from orchestrator.bundle.gitignore import Pattern, is_ignored, patterns_in
from orchestrator.core.errors import BadInput

_SECRETS = (".env", ".env.*", ".envrc")
_CLUTTER = (
    *(".git", ".hg", ".svn", "__pycache__", "*.pyc", ".DS_Store"),
    *(".mypy_cache", ".pytest_cache", ".ruff_cache"),
)


def is_clutter(name: str) -> bool:
    """Whether the name is that of a tool's own files, such as `.git` or `__pycache__`."""
    return any(fnmatchcase(name, pattern) for pattern in _CLUTTER)


def is_never_sent(path: Path) -> bool:
    """Whether it is a file of secrets, a virtual environment or clutter."""
    is_secret = any(fnmatchcase(path.name, pattern) for pattern in _SECRETS)
    return is_secret or is_clutter(path.name) or os.path.exists(path / "pyvenv.cfg")  # noqa: PTH110


class FileWalker:
    """Lists the files that may be sent, under the given top folders and files."""

    def __init__(self, tops: Sequence[Path], included: Sequence[Path] = ()) -> None:
        """The tops count even if git ignores them. Links may lead only there, or to `included`."""
        self._top_paths, self._inside = tops, [top.resolve() for top in (*tops, *included)]

    def files(self, place: Path) -> Iterator[Path]:
        """Yield the files at or under `place`, which is one of the tops or lies in one."""
        top = next(top for top in self._top_paths if place.is_relative_to(top))
        folders = [each for each in _patterns_above(top) if not _hides(top, each)]
        patterns = [pattern for of_folder in folders for pattern in of_folder]
        return self._walk(top, patterns, (), place.relative_to(top).parts)

    def matching(self, top: Path, patterns: Sequence[Pattern]) -> Iterator[Path]:
        """Yield all files that the patterns name at or under `top`, whatever git ignores."""
        if any(pattern.matches(top) for pattern in patterns):
            yield from self._walk(top, None, (), ())
        elif top.is_dir() and (top in self._top_paths or not top.is_symlink()):
            for child in _children(top):
                if not is_never_sent(child):
                    yield from self.matching(child, patterns)

    def _walk(
        self,
        path: Path,
        patterns: list[Pattern] | None,
        trail: tuple[Path, ...],
        way: tuple[str, ...],
    ) -> Iterator[Path]:
        """Yield the files at or under `path` that the patterns do not ignore.

        `trail` has the real folders above it. Only the `way` down is taken, if there is one.
        """
        real = path.resolve() if path.is_symlink() or not trail else trail[-1] / path.name
        is_transient = (
            path.name.startswith(".#") or "logs" in path.parts[-3:-1]
        )  # Emacs's, Airflow's
        if is_transient and not path.exists():
            return
        if path.is_symlink() and not any(real.is_relative_to(top) for top in self._inside):
            raise BadInput(
                f"{path} is a link to {real}, outside the bundle. Copy it in, ignore it, "
                "or add what it leads to with --include."
            )
        if path.is_symlink() and trail and any(map(is_never_sent, self._below_top(real))):
            return
        if path.is_file() and not way:
            yield path
        elif path.is_dir() and real not in trail:
            if patterns is not None:
                is_checkout = os.path.exists(path / ".git")  # noqa: PTH110
                patterns = ([] if is_checkout else patterns) + patterns_in(path)
            for child in [path / way[0]] if way else _children(path):
                if not (is_never_sent(child) or is_ignored(child, patterns or ())):
                    yield from self._walk(child, patterns, (*trail, real), way[1:])

    def _below_top(self, real: Path) -> Iterator[Path]:
        for path in (real, *real.parents):
            if path in self._inside:
                return
            yield path


def _children(folder: Path) -> list[Path]:
    try:
        return list(folder.iterdir())
    except OSError as error:
        raise BadInput(
            f"Cannot read {folder}: {error.strerror}. Mend that, or ignore it."
        ) from None


def _patterns_above(path: Path) -> list[list[Pattern]]:
    """Return the patterns of each folder above `path`, up to the top of its git checkout."""
    top = next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), path)
    return [patterns_in(folder) for folder in reversed(path.parents) if folder.is_relative_to(top)]


def _hides(path: Path, patterns: list[Pattern]) -> bool:
    return any(is_ignored(each, patterns) for each in (path, *path.parents))
