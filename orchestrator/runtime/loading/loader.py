"""Running a DAG file, and collecting the DAGs that it defines."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType

from orchestrator.airflow_compat import import_hook
from orchestrator.authoring import current
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.extensions import page_stand_ins, plugins, policies
from orchestrator.authoring.graph import scope
from orchestrator.core import limits
from orchestrator.protocol.notices import TimeLimit
from orchestrator.runtime.bundle import Bundle, CachingLoader
from orchestrator.runtime.loading.load_errors import LoadTimeout
from orchestrator.runtime.loading.plugin_loading import time_allowed_by_policy
from orchestrator.runtime.timeouts import alarm

_TIMEOUT = "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT"

# The files that this fork server has loaded for its forks, by root and file: see `shared_loading`.
shared: dict[tuple[str, str], list[DAG]] = {}


def load_seconds() -> float | None:
    """The limit for loading a file, which the supervisor is told if it is not the usual one."""
    if not (text := os.environ.get(_TIMEOUT)):
        return limits.LOAD_SECONDS
    try:
        seconds = float(text) if float(text) > 0 else None
    except ValueError:
        raise ValueError(f"{_TIMEOUT} must be a number of seconds, not {text!r}.") from None
    current.supervisor().tell(TimeLimit(seconds, f"the file did not load in {text} s"))
    return seconds


def load_file(bundle: Bundle, file: str, seconds: float | None) -> list[DAG]:
    """Run a DAG file, apply the policies, and return its DAGs. Raises whatever the file raises."""
    import_hook.install()
    bundle.activate()
    plugins.add_bundle(bundle.home)
    path = f"{bundle.root}/{file}"
    module = _module_for(path, file)
    entered: list[DAG] = []
    scope.files.append((path, entered))
    try:
        with alarm(seconds, lambda: _timeout(seconds)):
            has_policies = policies.load(bundle.policy_folders)
            with time_allowed_by_policy(path), _first_on_path(bundle.archive_of(file)):
                exec(CachingLoader(module.__name__, path).get_code(module.__name__), vars(module))
            named = [value for value in vars(module).values() if issubclass(type(value), DAG)]
            dags = list(dict.fromkeys(entered + named))
            if has_policies:
                dags = list(filter(policies.apply_to, dags))
    finally:
        scope.files.pop()
        page_stand_ins.withdraw()
    return dags


@contextmanager
def _first_on_path(archive: str | None) -> Iterator[None]:
    """As in Airflow, a zip file's packages win while its DAG file loads. Tasks find them last."""
    if archive:
        sys.path.insert(0, archive)
    try:
        yield
    finally:
        if archive:
            sys.path[:] = [*(entry for entry in sys.path if entry != archive), archive]


def _timeout(seconds: float | None) -> LoadTimeout:
    return LoadTimeout(
        f"The file was still at this line after {seconds:g} s of loading. "
        f"Move slow work into a task, or raise {_TIMEOUT}."
    )


def module_name(file: str) -> str:
    """The module name that a DAG file runs under.

    It is made up, so that `celery.py` hides nothing, and it is the same on every worker.
    """
    stem = "".join(c if c.isalnum() else "_" for c in file.rpartition("/")[2].removesuffix(".py"))
    return f"dag_file_{zlib.crc32(os.fsencode(file)):08x}_{stem}"


def _module_for(path: str, file: str) -> ModuleType:
    name = module_name(file)
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = path
    module.__loader__ = loader = CachingLoader(name, path)
    module.__spec__ = ModuleSpec(name, loader, origin=path)
    module.__package__ = ""
    return module
