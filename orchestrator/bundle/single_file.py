"""Finds what a DAG file needs when it is submitted alone, from a folder that may be anyone's."""

import ast
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.bundle.file_walker import FileWalker
from orchestrator.bundle.layout import COMPANIONS, has_companions
from orchestrator.core.connections.sensitive_values import SECRETS_BACKENDS
from orchestrator.core.errors import BadInput

# These act on every DAG, though none names them.
_BESIDE_DAGS = ("plugins", "config/airflow_local_settings.py")


def needed_by(target: Path, root: Path, walker: FileWalker) -> set[Path]:
    """Return the file, and all that it or its helper modules import or name."""
    found, unread = {target}, [target]
    backends = filter(None, (os.environ.get(setting) for setting in SECRETS_BACKENDS))
    places = [root / ".airflowignore", *_places_of_modules(backends, root)]
    if has_companions(root):
        places += (root.parent / name for name in _BESIDE_DAGS)
    while unread:
        for place in (*places, *_places_named_in(unread.pop(), root)):
            # Text that is no path, or a word that happens to name a link out of the bundle.
            with suppress(OSError, ValueError, BadInput):
                new = set(walker.files(place)) - found if place.exists() else set()
                found |= new
                unread += (path for path in new if path.suffix == ".py")
        places = []
    return found


def _places_named_in(file: Path, root: Path) -> Iterator[Path]:
    """Yield the top-level modules that a file imports, and the paths that it holds as text."""
    beside = _names_beside(root)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source := file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return  # loading will say what is wrong with it
    for node in ast.walk(tree):
        modules = []
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules = [node.module]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            for parts in _paths_in(node.value):
                yield from (folder.joinpath(*parts) for folder in (file.parent, root))
                if parts[0] in beside and parts != (root.name,):
                    yield root.parent.joinpath(*parts)
        elif isinstance(node, ast.Call) and b"__file__" in source:
            yield from _globbed(node, file.parent)
        if modules:
            yield from _places_of_modules(modules, root)


def _names_beside(root: Path) -> tuple[str, ...]:
    return (root.name, *COMPANIONS) if has_companions(root) else ()


def _places_of_modules(modules: Iterable[str], root: Path) -> Iterator[Path]:
    folders = [root, root / "plugins"]
    if beside := _names_beside(root):
        folders += [root.parent / name for name in ("plugins", "config")]
    for name in filter(str.isidentifier, (module.partition(".")[0] for module in modules)):
        yield from (folder / f"{name}{end}" for folder in folders for end in ("", ".py"))
        if name in beside:
            yield root.parent / name


def _globbed(call: ast.Call, folder: Path) -> Iterator[Path]:
    """Yield what the patterns in a call of `glob` or `rglob` match in the file's own folder."""
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", None)
    names_another = any(isinstance(node, ast.Constant) for node in ast.walk(call.func))
    if name not in ("glob", "iglob", "rglob") or names_another:
        return
    for node in (node for argument in call.args for node in ast.walk(argument)):
        text = getattr(node, "value", None)
        if isinstance(text, str) and "*" in text and text.strip("*/.") and ".." not in text:
            with suppress(ValueError):
                yield from (folder.rglob if name == "rglob" else folder.glob)(text.lstrip("/"))


def _paths_in(text: str) -> Iterator[tuple[str, ...]]:
    """Yield the text as a path, and what follows a folder as in f"{folder}/load.sh --all"."""
    for path in {text, text.split()[0]} if text.startswith("/") else {text}:
        parts = Path(path.lstrip("/")).parts
        if parts and ".." not in parts and "\n" not in path:
            yield parts
