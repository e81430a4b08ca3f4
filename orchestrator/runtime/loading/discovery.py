"""The `Discover` job: which files define DAGs, and which dialect each follows."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from orchestrator.airflow_compat import import_hook
from orchestrator.authoring import current
from orchestrator.authoring.config import secrets_search
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.exceptions import AirflowConfigException
from orchestrator.authoring.logs import display_text
from orchestrator.bundle import zipped
from orchestrator.core.spec.dag import AS_BEFORE, Dialect, DialectChoice
from orchestrator.core.spec.load_report import LoadError, LoadWarning
from orchestrator.protocol.jobs import Discover
from orchestrator.protocol.notices import Discovered
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.loading import dialects
from orchestrator.runtime.loading.airflowignore import IgnoreFiles

_NESTED = "Only the DAG files at the top of a zip file load. Zip the files, not their folder."
_MOST_NESTED_READ = 20
_NOT_CODE = frozenset({"__pycache__", "node_modules", "site-packages"})
# In a project folder, these stand beside `dags`, where Airflow would not look.
_BESIDE_DAGS = frozenset({"plugins", "include", "config", "tests", "logs"})
# The root of a single file may be any folder, however large.
_MOST_FOLDERS_CONSULTED = 500


def discover(job: Discover, safe_mode: bool | None = None) -> Discovered:
    """Find the DAG files at or below the job's target, each with its dialect."""
    bundle = Bundle(job.root)
    choices = DialectChooser(bundle, job)
    target = Path(job.root, job.target)
    errors = list(_secrets_backend_errors(bundle))
    if not target.is_dir() and target.suffix != ".zip":
        return Discovered({bundle.relative(str(target)): choices.of(target)}, tuple(errors))
    if safe_mode is None:
        safe_mode = conf.getboolean("core", "dag_discovery_safe_mode")
    files = {}
    ignored = IgnoreFiles(Path(job.root), choices.of_bundle)
    found = list(_walk(bundle, target, ignored)) if target.is_dir() else [target]
    for path in _unzipped(found):
        file = bundle.relative(str(path))
        try:
            file.encode()
            if not safe_mode or _mentions_dags(zipped.read_bytes(path)):
                files[file] = choices.of(path)
        except UnicodeError:
            errors.append(
                LoadError(display_text(file), None, "The file's name is not UTF-8. Rename it.")
            )
        except OSError as error:
            errors.append(LoadError(file, None, f"The file cannot be read: {error.strerror}."))
    warnings = (
        LoadWarning("zip-layout", problem, bundle.relative(str(path)))
        for path in found
        if path.suffix == ".zip" and (problem := _why_nothing_loads(path))
    )
    return Discovered(files, tuple(errors), tuple(warnings))


def _secrets_backend_errors(bundle: Bundle) -> Iterator[LoadError]:
    """Airflow does not start with a backend that is named wrongly, so no DAG relies on that."""
    for backend in secrets_search.configured():
        import_hook.install()
        bundle.activate()
        try:
            backend.check()
        except AirflowConfigException as error:
            yield LoadError("environment", None, current.redacted(str(error)))


def is_discoverable(bundle: Bundle, file: str, dialect: DialectChoice) -> bool:
    """Whether `discover` would take this file for a DAG file."""
    path, root = Path(zipped.archive_of(file) or file), Path(bundle.root)
    if str(path) not in (file, os.path.dirname(file)):  # noqa: PTH120
        return False
    if not (path.is_relative_to(bundle.dags_folder) and path.is_file()):
        return False
    ignored = IgnoreFiles(root, dialect)
    folders = (folder for folder in path.parents if root in folder.parents)
    hidden = ignored.hides(path) or any(ignored.hides(folder, True) for folder in folders)
    return not hidden and _mentions_dags(zipped.read_bytes(file))


def _unzipped(paths: Iterable[Path]) -> Iterator[Path]:
    """The paths, with the Python files at the top of each zip file in its place."""
    for path in paths:
        if path.suffix != ".zip":
            yield path
            continue
        with suppress(OSError):  # it gets a warning
            yield from (member for member in zipped.python_files(path) if member.parent == path)


def _why_nothing_loads(archive: Path) -> str | None:
    """Say if a zip file is damaged, or if a folder was zipped in place of the DAG files in it."""
    try:
        members = zipped.python_files(archive)
    except OSError as error:
        return f"No DAG is loaded from it: {error.strerror}."
    if any(member.parent == archive for member in members):
        return None
    packages = {member.parent for member in members if member.name == "__init__.py"}
    nested = (m for m in members if m.parent.parent == archive and m.parent not in packages)
    with suppress(OSError):
        if any(_mentions_dags(zipped.read_bytes(m)) for m in islice(nested, _MOST_NESTED_READ)):
            return _NESTED
    return None


def _mentions_dags(source: bytes) -> bool:
    text = source.lower()
    return _mentions_engine(text) and (b"dag" in text or b"asset" in text)


def _mentions_engine(text: bytes) -> bool:
    return b"airflow" in text or b"orchestrator" in text


def _walk(
    bundle: Bundle, top: Path, ignored: IgnoreFiles | None, most_folders: int | None = None
) -> Iterator[Path]:
    """The Python and zip files below a folder, apart from ignored and hidden ones."""
    visited: set[Path] = set()  # links can form a loop

    def enters(folder: Path) -> bool:
        beside = (
            bundle.is_project and folder.name in _BESIDE_DAGS and str(folder.parent) == bundle.root
        )
        if beside or folder.name in _NOT_CODE or folder.name.startswith("."):
            return False
        if os.path.exists(folder / "pyvenv.cfg") or (ignored and ignored.hides(folder, True)):  # noqa: PTH110
            return False
        is_new = (real := folder.resolve()) not in visited
        visited.add(real)
        return is_new

    visited.add(top.resolve())
    for parent, folders, names in islice(os.walk(top, followlinks=True), most_folders):
        folders[:] = [name for name in sorted(folders) if enters(Path(parent, name))]
        for path in (
            Path(parent, name) for name in sorted(names) if name.endswith((".py", ".zip"))
        ):
            if path.is_file() and not (ignored and ignored.hides(path)):
                yield path


def _dialect_shown_by(path: Path) -> DialectChoice | None:
    try:
        source = zipped.read_bytes(path)
    except OSError:  # loading it will say so
        return None
    return dialects.shown_by(source) if _mentions_engine(source) else None


class DialectChooser:
    """Chooses each file's dialect.

    The first of these decides: the flag, a pin, the last submission, the file, and its neighbours.
    """

    def __init__(self, bundle: Bundle, job: Discover) -> None:
        self._bundle = bundle
        self._job = job
        self._shown_by = cache(_dialect_shown_by)

    def of(self, path: Path) -> DialectChoice:
        return self._stated or self._earlier(path) or self._shown_by(path) or self._of_neighbours

    @property
    def of_bundle(self) -> DialectChoice:
        return self._stated or self._of_neighbours

    @cached_property
    def _stated(self) -> DialectChoice | None:
        if self._job.dialect:
            return DialectChoice(self._job.dialect, f"--airflow {self._job.dialect} was given")
        folders = (self._bundle.root, self._bundle.home)
        pins = (dialects.pinned(Path(folder, "requirements.txt")) for folder in folders)
        return next(filter(None, pins), None)

    def _earlier(self, path: Path) -> DialectChoice | None:
        earlier = self._job.earlier.get(self._bundle.relative(str(path)))
        shown = self._shown_by(path) if earlier and earlier.guessed else None
        if earlier and shown and shown.version == earlier.version:
            return shown  # it is no longer a guess
        return earlier and replace(earlier, reason=AS_BEFORE)

    @cached_property
    def _of_neighbours(self) -> DialectChoice:
        # Ignored files are often those left behind by a move, so they count only if none else do.
        root, unsure = Path(self._bundle.root), DialectChoice(Dialect.AIRFLOW_2, "", guessed=True)
        versions = self._versions(IgnoreFiles(root, unsure)) or self._versions(None)
        if len(versions) == 1:
            return DialectChoice(versions.pop(), "the other files in its folder do", guessed=True)
        if versions:
            return replace(unsure, reason="nothing in it tells, and the other files disagree")
        return replace(unsure, reason="nothing says otherwise")

    def _versions(self, ignored: IgnoreFiles | None) -> set[Dialect]:
        versions = set()
        found = _walk(self._bundle, Path(self._bundle.root), ignored, _MOST_FOLDERS_CONSULTED)
        for path in _unzipped(found):
            if choice := self._shown_by(path):
                versions.add(choice.version)
            if len(versions) > 1:
                break
        return versions
