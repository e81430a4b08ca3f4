"""Which files a submission uploads."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from orchestrator.core.errors import BadInput
from orchestrator.core.layout import COMPANIONS, has_companions

_SECRETS = (".git", ".hg", ".svn", ".env", ".env.*", ".envrc")
_CLUTTER = ("__pycache__", "*.pyc", ".DS_Store", ".mypy_cache", ".pytest_cache", ".ruff_cache")
_NEVER = GitIgnoreSpec.from_lines(_SECRETS + _CLUTTER)
_ALWAYS_WITH_A_FILE = ("requirements.txt", ".airflowignore")

Ignores = list[tuple[Path, GitIgnoreSpec]]


def files_to_submit(root: Path, target: Path, *, whole_root: bool) -> list[Path]:
    """All of the root, or only the file `target` and what it names: its folder may be anyone's.

    `.airflowignore` only hides files from discovery, so what it lists is uploaded: helpers and
    SQL files are often listed there.
    """
    tops = [root]
    if has_companions(root):
        tops += [path for name in COMPANIONS if (path := root.parent / name).exists()]
    walker = _Walker(tops)
    if whole_root:
        files = {file for top in tops for file in walker.files(top)}
    else:
        files = _needed_by(target, root, walker)
    return sorted(files | ({target} if target.is_file() else set()))


class _Walker:
    def __init__(self, tops: list[Path]) -> None:
        self._inside = [top.resolve() for top in tops]

    def files(self, path: Path) -> Iterator[Path]:
        """At or under `path`, less what git would ignore."""
        ignores = _ignores_above(path)
        # What the user named is wanted, even if git ignores all of it.
        named = path.resolve() in self._inside
        if named:
            ignores = [entry for entry in ignores if not _is_ignored(path, [entry])]
        return self._walk(path, ignores, (), named)

    def _walk(
        self, path: Path, ignores: Ignores, trail: tuple[Path, ...], named: bool = False
    ) -> Iterator[Path]:
        if not named and (_NEVER.match_file(path.name) or _is_ignored(path, ignores)):
            return
        if not named and os.path.exists(path / "pyvenv.cfg"):  # noqa: PTH110
            return
        real = path.resolve() if path.is_symlink() or not trail else trail[-1] / path.name
        if path.is_symlink() and not any(real.is_relative_to(top) for top in self._inside):
            raise BadInput(
                f"{path} is a link to {real}, outside the bundle. Copy it in, or ignore it."
            )
        if path.is_symlink() and any(map(_NEVER.match_file, real.parts)):
            return
        if path.is_file():
            yield path
        elif path.is_dir() and real not in trail:
            inner = ignores + _ignores_in(path)
            for child in path.iterdir():
                yield from self._walk(child, inner, (*trail, real))


def _ignores_in(folder: Path) -> Ignores:
    file = folder / ".gitignore"
    if not file.is_file():
        return []
    lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    try:
        return [(folder, GitIgnoreSpec.from_lines(lines))]
    except ValueError as error:
        raise BadInput(f"{file}: {error}") from None


def _ignores_above(path: Path) -> Ignores:
    """Up to the top of the git checkout that it is in."""
    top = next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), path)
    above = [folder for folder in reversed(path.parents) if folder.is_relative_to(top)]
    return [entry for folder in above for entry in _ignores_in(folder)]


def _is_ignored(path: Path, ignores: Ignores) -> bool:
    for folder, spec in reversed(ignores):
        name = path.relative_to(folder).as_posix() + ("/" if path.is_dir() else "")
        if (verdict := spec.check_file(name).include) is not None:
            return verdict
    return False


def _needed_by(target: Path, root: Path, walker: _Walker) -> set[Path]:
    folders = [root, root / "plugins"]
    if has_companions(root):
        folders += [root.parent / name for name in ("plugins", "config")]
    found = {target}
    unread = [target]
    while unread:
        file = unread.pop()
        for place in _places_named_in(file, root, folders):
            with suppress(OSError, ValueError):  # text that is no path
                new = set(walker.files(place)) - found if place.exists() else set()
                found |= new
                unread += (path for path in new if path.suffix == ".py")
    return found


def _places_named_in(file: Path, root: Path, folders: list[Path]) -> Iterator[Path]:
    """Top-level modules that it imports, and files or folders whose names it holds as text."""
    outer = [root.parent] if has_companions(root) else []
    yield from (folder / name for folder in (root, *outer) for name in _ALWAYS_WITH_A_FILE)
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, RecursionError):
        return  # loading will say what is wrong with it
    for node in ast.walk(tree):
        modules = []
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules = [node.module]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            parts = Path(node.value.lstrip("/")).parts
            if parts and ".." not in parts and "\n" not in node.value:
                yield from (folder.joinpath(*parts) for folder in (file.parent, root))
        for name in (module.partition(".")[0] for module in modules):
            yield from (folder / f"{name}{end}" for folder in folders for end in ("", ".py"))
            if outer and name in (root.name, *COMPANIONS):
                yield root.parent / name
