"""Write the catalog of the modules and names that one version of Airflow has.

    AIRFLOW_ENVIRONMENT/bin/python -P tests/peer/airflow_catalog.py

orchestrator/airflow_compat/names/catalog.py describes the format.
"""

import ast
import enum
import functools
import importlib
import inspect
import json
import os
import re
import sys
import tempfile
import warnings
from pathlib import Path

NAMES = Path(__file__).parents[2] / "orchestrator" / "airflow_compat" / "names"
LEFT_OUT = re.compile(
    r"\.(__main__|_vendor|example_dags|migrations|ui|gunicorn_config)\b"
    r"|api_fastapi\.main|providers\.(?!standard)"
)
# Nobody takes a name from these that they have only imported.
SERVICES = re.compile(r"airflow\.(api_fastapi|api_connexion|www|cli)\.")
FROM_ANY_LIBRARY = {"annotations", "TYPE_CHECKING"}


def modules():
    for folder in map(Path, importlib.import_module("airflow").__path__):
        for file in sorted(folder.rglob("*.py")):
            parts = ("airflow", *file.relative_to(folder).with_suffix("").parts)
            name = ".".join(parts).removesuffix(".__init__")
            if not LEFT_OUT.search(name):
                try:
                    importlib.import_module(name)
                except (Exception, SystemExit) as error:
                    print(f"{name} does not import: {error}", file=sys.stderr)
    found = (name for name in sorted(sys.modules) if name.partition(".")[0] == "airflow")
    return {name: sys.modules[name] for name in found if not LEFT_OUT.search(name)}


@functools.cache
def source_of(module):
    file = vars(module).get("__file__")
    return ast.parse(Path(file).read_text() if file else "")


def top_level(node):
    for child in ast.iter_child_nodes(node):
        yield child
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler):
            yield from top_level(child)


@functools.cache
def imported_in(module):
    """The names that the module takes from other packages than Airflow."""
    return {
        alias.asname or alias.name
        for node in top_level(source_of(module))
        if isinstance(node, ast.ImportFrom) and not (node.module or "airflow").startswith("airflow")
        for alias in node.names
    }


@functools.cache
def assigned_in(module):
    """Each name that the module assigns at its top level, with the expression."""
    return {
        target.id: node.value
        for node in top_level(source_of(module))
        if isinstance(node, ast.Assign | ast.AnnAssign)
        for target in getattr(node, "targets", None) or [node.target]
        if isinstance(target, ast.Name)
    }


def moved_from(module):
    """The deprecated names of a module, each with the dotted path that it stands for."""
    finder = vars(module).get("__getattr__")
    moved = dict(finder.args[0]) if isinstance(finder, functools.partial) else {}
    if whole := moved.pop("*", None):
        moved = {name: f"{whole}.{name}" for name in vars(sys.modules.get(whole, enum))} | moved
    return moved


def names_of(module):
    names = {*vars(module), *moved_from(module)}
    if "__getattr__" in vars(module):
        texts = (
            node.value for node in ast.walk(source_of(module)) if isinstance(node, ast.Constant)
        )
        names |= {text for text in texts if isinstance(text, str) and text.isidentifier()}
    names = filter(str.isidentifier, names - FROM_ANY_LIBRARY)
    return sorted(name for name in names if not name.startswith("__"))


def is_plain(value):
    """Whether it is a number or a name, and no prose."""
    return value is None or (type(value) in (bool, int, float, str) and str(value).count(" ") < 3)


def own_entry(module, name, value):
    if isinstance(value, type) and issubclass(value, BaseException):
        base = value.__bases__[0]
        return {"raises": f"{base.__module__}:{base.__name__}"}
    if isinstance(value, enum.EnumMeta) and all(is_plain(each.value) for each in value):
        members = {key: each.value for key, each in value.__members__.items()}
        return {"members": members, "is_text": issubclass(value, str)}
    if name in ("log", "logger"):
        return {"logger": module.__name__}
    if name.startswith("AIRFLOW_V_"):
        return {"value": value}
    written = assigned_in(module).get(name)
    if isinstance(written, ast.Constant) and name.isupper() and written.value is not None:
        is_message = " " in str(value) and not name.startswith("RESOURCE_")
        if is_plain(value) and written.value == value and not is_message:
            return {"value": value}
    return ""


def home_of(name, value, everything):
    """Where a value is defined, as `module:name`; or None."""
    if inspect.ismodule(value):
        return f"{value.__name__}:"
    if inspect.isclass(value) or inspect.isroutine(value):
        module, own = getattr(value, "__module__", None), getattr(value, "__name__", "")
        if module in sys.modules and vars(sys.modules[module]).get(own) is value:
            return f"{module}:{own}"
    for path, module in everything.items():
        if name in assigned_in(module) and vars(module).get(name) is value:
            return f"{path}:{name}"
    return None


def entry_of(path, name, value, everything):
    """A name's entry, or None for one that is not worth listing."""
    module = everything[path]
    home = home_of(name, value, everything)
    package = (home or path).partition(":")[0].partition(".")[0]
    is_foreign = package not in ("airflow", *sys.stdlib_module_names)
    is_assigned = name in assigned_in(module) and (is_foreign or not callable(value))
    if is_assigned or home in (None, f"{path}:{name}"):
        is_imported = home is None and name in imported_in(module) and not name.isupper()
        return None if is_imported else own_entry(module, name, value)
    if home == f"{path}.{name}:" or SERVICES.match(path):
        return None
    if path == "airflow.typing_compat" or package in ("pendulum", "jinja2"):
        return home
    return None if is_foreign or package == "typing" else home


def entries(path, everything):
    module = everything[path]
    for name in names_of(module):
        target = moved_from(module).get(name, "")
        if re.match(r"airflow\.providers\.(?!standard)", target):
            yield name, ":".join(target.rsplit(".", 1))
            continue
        try:
            value = getattr(module, name)
        except Exception:
            continue
        if (entry := entry_of(path, name, value, everything)) is not None:
            yield name, entry


def main():
    warnings.simplefilter("ignore")
    everything = modules()
    compact = functools.partial(json.dumps, separators=(",", ":"))
    lines = (f"{compact(path)}:{compact(dict(entries(path, everything)))}" for path in everything)
    file = NAMES / f"airflow{everything['airflow'].__version__[0]}.json"
    file.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["AIRFLOW_HOME"] = home
        main()
