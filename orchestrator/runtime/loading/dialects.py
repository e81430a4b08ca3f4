"""Which version of Airflow a file was written for, judged without running it."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from orchestrator.airflow_compat import unsupported
from orchestrator.authoring.context.task_context import ONLY_IN_AIRFLOW_2
from orchestrator.authoring.dag.dag import OLD_ARGUMENTS
from orchestrator.authoring.states import OLD_TRIGGER_RULES
from orchestrator.bundle.requirements import Requirements
from orchestrator.core.spec.dag import Dialect, DialectChoice

_NEW_MODULES = re.compile(r"airflow\.(sdk|providers\.standard)\b")
_OLD_KEYWORDS = frozenset({"provide_context", "task_concurrency"})
_OLD_IN_TEMPLATE = re.compile(rf"\{{[{{%][^}}]*?(?<![\w.'\"])({'|'.join(ONLY_IN_AIRFLOW_2)})\b")
_OLD_ATTRIBUTES = frozenset({"days_ago", "NONE_FAILED_OR_SKIPPED"})
_CONTEXTS = frozenset({"context", "kwargs", "ctx"})
_AIRFLOW_PACKAGES = ("apache-airflow", "apache-airflow-core")


def pinned(requirements: Path) -> DialectChoice | None:
    """The version that a requirements file allows, if it allows only one."""
    if not requirements.is_file():
        return None
    from packaging.requirements import InvalidRequirement, Requirement
    from packaging.utils import canonicalize_name

    for line in Requirements.read(requirements).wanted:
        try:
            requirement = Requirement(re.split(r"\s+(?:#|--|\\)", line.strip())[0])
        except InvalidRequirement:
            continue
        if canonicalize_name(requirement.name) not in _AIRFLOW_PACKAGES:
            continue
        named = [each.version.removesuffix(".*") for each in requirement.specifier]
        releases = [f"{major}.{minor}.99" for major in (1, 2, 3) for minor in range(20)]
        allowed = requirement.specifier.filter([*named, *releases], prereleases=True)
        versions = {Dialect(min(3, max(2, int(release[0])))) for release in allowed}
        if len(versions) == 1:
            return DialectChoice(versions.pop(), f"requirements.txt pins {requirement}")
    return None


def shown_by(source: bytes) -> DialectChoice | None:
    """The version that a file's own text gives away."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    imports = [found for node in nodes for found in _imports(node)]
    for module, name in imports:
        if new := _NEW_MODULES.match(f"{module}.{name}"):
            return DialectChoice(Dialect.AIRFLOW_3, f"it imports {new[0]}")
    old = [
        f"{module}.{name}".rstrip(".")
        for module, name in imports
        if module.startswith("airflow")
        and (
            unsupported.instead_of_removed(module, name)
            or unsupported.instead_of_removed(f"{module}.{name}", "")
        )
    ]
    old += filter(None, map(_old_spelling, nodes))
    if old:
        return DialectChoice(Dialect.AIRFLOW_2, f"it uses {old[0]}, which Airflow 3 removed")
    return None


def _imports(node: ast.AST) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, "") for alias in node.names)
    elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
        yield from ((node.module, alias.name) for alias in node.names)


def _old_spelling(node: ast.AST) -> str | None:
    """The name of something that Airflow 3 removed, if this node uses one."""
    match node:
        case ast.Call(func=ast.Name(id="DAG" | "dag") | ast.Attribute(attr="DAG" | "dag")):
            return next((each.arg for each in node.keywords if each.arg in OLD_ARGUMENTS), None)
        case ast.keyword(arg=name) if name in _OLD_KEYWORDS:
            return name
        case ast.keyword(arg="trigger_rule", value=ast.Constant(value=str(rule))):
            return f"the trigger rule {rule}" if rule in OLD_TRIGGER_RULES else None
        case ast.Attribute(attr=name) if name in _OLD_ATTRIBUTES:
            return name
        case ast.Constant(value=str(text)) if "{" in text:
            found = _OLD_IN_TEMPLATE.search(text)
            return found[1] if found else None
        case ast.Subscript(value=ast.Name(id=holder), slice=ast.Constant(value=str(key))):
            return key if holder in _CONTEXTS and key in ONLY_IN_AIRFLOW_2 else None
    return None
