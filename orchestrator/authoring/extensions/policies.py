"""Cluster policies: the functions of `airflow_local_settings`, and of installed packages.

The worker and a bundle may each have some. All are applied, and the worker's have the last word.
"""

# ruff: noqa: PTH112, PTH118

import os
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from inspect import signature
from types import ModuleType
from typing import Any

from orchestrator.authoring.exceptions import AirflowClusterPolicySkipDag
from orchestrator.authoring.extensions.entry_points import (
    REQUIREMENTS_PATH,
    WORKER_PATH,
    registered,
)

LOCAL_SETTINGS = "airflow_local_settings"
_FIRST_ANSWER_COUNTS = ("get_airflow_context_vars", "get_dagbag_import_timeout")


def _files_in(folders: Iterable[str]) -> list[str]:
    names = (f"{LOCAL_SETTINGS}.py", f"{LOCAL_SETTINGS}/__init__.py")
    files = (os.path.join(folder, name) for folder in folders for name in names)
    return list(filter(os.path.isfile, files))


# Looked for once, as Airflow does when it starts, so that an attempt pays nothing.
_INSTALLED, _REQUIRED = registered("airflow.policy")
_CONFIG = [f"{home}/config"] if (home := os.environ.get("AIRFLOW_HOME")) else []
sys.path += [folder for folder in _CONFIG if folder not in sys.path and os.path.isdir(folder)]
_WORKER_FILES, _REQUIRED_FILES = _files_in([*_CONFIG, *WORKER_PATH]), _files_in(REQUIREMENTS_PATH)

_modules: dict[str, ModuleType] = {}  # by file
_sources: list[Any] = []  # in the order in which they are applied
_of_worker: list[Any] = []


def load(folders: Iterable[str]) -> list[Any]:
    """Import and return the modules that have policies. `folders` are a bundle's, on `sys.path`."""
    _sources.clear()
    # The first of them gets the plain name, under which other code imports it.
    _of_worker[:] = _modules_of(_WORKER_FILES, _INSTALLED)
    own = _modules_of([*_files_in(folders), *_REQUIRED_FILES], _REQUIRED)
    _sources.extend([*(each for each in own if each not in _of_worker), *_of_worker])
    return _sources


def _modules_of(files: list[str], entries: list[Any]) -> list[Any]:
    """In Airflow's order: the local settings first, and then the packages from the last."""
    return [*dict.fromkeys(map(_import, files)), *(entry.load() for entry in reversed(entries))]


def _import(file: str) -> ModuleType:
    if file not in _modules:
        _modules[file] = _imported_before(file) or _run(file)
    return _modules[file]


def _imported_before(file: str) -> ModuleType | None:
    """The module of this file, or of one with the same text: `run` works on a copy."""
    for module in filter(None, (sys.modules.get(LOCAL_SETTINGS), *_modules.values())):
        if module.__file__ == file or _text_of(module.__file__) == _text_of(file):
            return module
    return None


def _text_of(file: str | None) -> bytes:
    with open(file or os.devnull, "rb") as opened:  # noqa: PTH123
        return opened.read()


def _run(file: str) -> ModuleType:
    name = LOCAL_SETTINGS + (f"_{len(_modules)}" if LOCAL_SETTINGS in sys.modules else "")
    spec = _spec_of(name, file)
    module = sys.modules[name] = module_from_spec(spec)
    try:
        assert spec.loader
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _spec_of(name: str, file: str) -> ModuleSpec:
    usual = PathFinder.find_spec(name)  # which caches a bundle's bytecode outside its folder
    spec = usual if usual and usual.origin == file else spec_from_file_location(name, file)
    assert spec
    return spec


def functions_named(hook: str) -> list[Callable[..., Any]]:
    """The policy functions for a hook, in the order in which they are to be called."""
    sources = _sources
    if sources and hook in _FIRST_ANSWER_COUNTS:
        sources = [*_of_worker, *(each for each in sources if each not in _of_worker)]
    return [function for source in sources for function in _functions_of(source, hook)]


def _functions_of(source: Any, hook: str) -> Iterable[Callable[..., Any]]:
    for name in getattr(source, "__all__", None) or dir(source):
        value = getattr(source, name, None)
        options = callable(value) and getattr(value, "__dict__", {}).get("airflow_impl")
        if value and ((options and options.get("specname")) or name) == hook:
            yield value


def apply_to(dag: Any) -> bool:
    """Apply the policies to a DAG and its tasks. Return False if one leaves the DAG out."""
    try:
        # The bundle's first, so that none of them can undo one of the worker's.
        own = [source for source in _sources if source not in _of_worker]
        for sources in (own, _of_worker):
            for policy in (each for s in sources for each in _functions_of(s, "dag_policy")):
                policy(dag)
            for policy in (each for s in sources for each in _functions_of(s, "task_policy")):
                for task in dag.tasks:
                    policy(task)
    except AirflowClusterPolicySkipDag:
        return False
    return True


def task_instance_mutation_hook(task_instance: Any, dag_run: Any = None) -> None:
    """Call each such hook, with the run if it takes one."""
    given = {"task_instance": task_instance, "dag_run": dag_run}
    for hook in functions_named("task_instance_mutation_hook"):
        if (names := signature(hook).parameters.keys()) <= given.keys():
            hook(**{name: given[name] for name in names})
        else:
            hook(*list(given.values())[: len(names)])


def import_timeout(path: str) -> float | None:
    """The seconds that a policy allows a file to load in, of which 0 or less is no limit."""
    answers = (hook(path) for hook in functions_named("get_dagbag_import_timeout"))
    seconds = next((answer for answer in answers if answer is not None), None)
    if not isinstance(seconds, int | float | None):
        raise TypeError(f"get_dagbag_import_timeout must return a number, not {seconds!r}.")
    return seconds
