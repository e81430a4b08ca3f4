"""The `Survey` job: all that a folder's DAG files need and lack, found without running them.

Loading stops at a file's first fault, and never sees an import inside a task.
"""

import ast
import re
import sys
import warnings
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from orchestrator.airflow_compat import import_hook, plugin_macros
from orchestrator.airflow_compat.stand_ins import StandIn
from orchestrator.authoring import current
from orchestrator.authoring.extensions import page_stand_ins
from orchestrator.bundle import zipped
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.load_report import FileSurvey, Finding
from orchestrator.protocol.jobs import Survey
from orchestrator.protocol.notices import Surveyed
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.loading.discovery import discover
from orchestrator.runtime.tracebacks import message_of, one_line

Import = ast.Import | ast.ImportFrom
_LOCAL_PATH = re.compile(
    r"(?:(?<![\w:/.}~*-])|(?<=:///))"
    r"/(?:opt|tmp|home|mnt|srv|nfs|efs|usr/local/airflow|var/(?:tmp|data))(?![\w.-])[^\s'\";|&)]*"
)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


def survey(job: Survey) -> Surveyed:
    """List, for each DAG file, the imports that would fail and the local paths that it names."""
    bundle = Bundle(job.search.root)
    import_hook.install()
    bundle.activate()
    files = {}
    for file, dialect in discover(job.search).files.items():
        path = Path(bundle.root, file)
        sys.path += filter(None, [bundle.archive_of(file)])
        modules = _with_helpers(bundle, path)
        files[file] = FileSurvey(
            dags=_count_dags(path),
            lacks=[
                lack for each in modules for lack in _missing_imports(bundle, each, dialect.version)
            ],
            paths=[found for each in modules for found in _paths(bundle, each)],
        )
    return Surveyed(files)


@cache
def _tree(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(zipped.read_bytes(path))
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):  # loading says so
        return ast.Module([], [])


def _count_dags(path: Path) -> int:
    def name_of(node: ast.expr) -> object:
        named = node.func if isinstance(node, ast.Call) else node
        return getattr(named, "id", None) or getattr(named, "attr", None)

    nodes = list(ast.walk(_tree(path)))
    decorators = (each for n in nodes if isinstance(n, _FUNCTIONS) for each in n.decorator_list)
    calls = (node for node in nodes if isinstance(node, ast.Call))
    return sum(name_of(d) == "dag" for d in decorators) + sum(name_of(c) == "DAG" for c in calls)


def _imports(node: ast.AST, in_function: bool = False) -> Iterator[tuple[Import, bool]]:
    """The imports that must succeed, and whether each is in a function.

    One under `if` or `try` may have a fallback, and is left out.
    """
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield child, in_function
        elif isinstance(child, ast.stmt) and not isinstance(child, ast.If | ast.Try):
            yield from _imports(child, in_function or isinstance(child, _FUNCTIONS))


def _dotted_names(statement: Import) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    return [f"{statement.module or ''}.{alias.name}".lstrip(".") for alias in statement.names]


def _with_helpers(bundle: Bundle, path: Path) -> list[Path]:
    """A file, and all the bundle's modules that it imports, directly or not."""
    found = [path]
    for each in found:
        found += [helper for helper in _helpers(bundle, each) if helper not in found]
    return found


@cache
def _helpers(bundle: Bundle, path: Path) -> list[Path]:
    candidates: list[Path] = []
    for statement, _ in _imports(_tree(path)):
        level = getattr(statement, "level", 0)
        folders = path.parents[level - 1 : level] if level else list(map(Path, bundle.paths))
        for name in _dotted_names(statement):
            parts = name.split(".")
            if level or parts[0] not in ("airflow", *sys.stdlib_module_names):
                stems = (f.joinpath(*parts[: n + 1]) for f in folders for n in range(len(parts)))
                candidates += (f for s in stems for f in (Path(f"{s}.py"), s / "__init__.py"))
    return list(filter(Path.is_file, dict.fromkeys(candidates)))


@cache
def _missing_imports(bundle: Bundle, path: Path, dialect: Dialect) -> list[Finding]:
    findings, is_plugin = [], path.is_relative_to(Path(bundle.home, "plugins"))
    has_plugins = Path(bundle.home, "plugins").is_dir()
    for statement, in_function in _imports(_tree(path)):
        for name in () if getattr(statement, "level", 0) else _dotted_names(statement):
            package = name.partition(".")[0]
            if is_plugin and not in_function and page_stand_ins.covers(name):
                continue
            if name.startswith(plugin_macros.PACKAGES) and has_plugins:
                continue  # only loading them would tell
            if package == "airflow":
                fault = _airflow_fault(name, isinstance(statement, ast.ImportFrom), dialect)
            else:  # a function may well run in a container or an environment of its own
                fault = None if in_function else _package_fault(package)
            if fault:
                findings.append(Finding(bundle.relative(str(path)), statement.lineno, fault))
    return findings


@cache
def _airflow_fault(name: str, is_member: bool, dialect: Dialect) -> str | None:
    module, _, member = name.rpartition(".")
    names: dict[str, object] = {}
    try:
        with current.using(dialect=dialect), warnings.catch_warnings(action="ignore"):
            exec(f"from {module} import {member}" if is_member else f"import {name}", names)
    except ImportError as error:
        return message_of(error)
    except Exception as error:
        return one_line(error)
    return found._refusal() if isinstance(found := names.get(member), StandIn) else None


@cache
def _package_fault(package: str) -> str | None:
    if package in sys.modules or find_spec(package):
        return None
    return f"The module {package!r} is missing. If it is a package, add it to requirements.txt."


@cache
def _paths(bundle: Bundle, path: Path) -> list[Finding]:
    """The paths on a machine's own disk that a file's strings name."""
    nodes = list(ast.walk(_tree(path)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    return [
        Finding(bundle.relative(str(path)), node.lineno, found)
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        for found in _LOCAL_PATH.findall(node.value)
    ]
