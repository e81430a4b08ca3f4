"""Loading the plugins ahead of a DAG file, in a process that goes on if one of them fails."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from msgspec.structs import replace

from orchestrator.airflow_compat import import_hook
from orchestrator.authoring import current
from orchestrator.authoring.exceptions import AirflowTaskTimeout
from orchestrator.authoring.extensions import plugins, policies
from orchestrator.core import limits
from orchestrator.core.spec.dag import DagSpec
from orchestrator.protocol.jobs import Source
from orchestrator.protocol.listeners import JOB_HOOKS
from orchestrator.protocol.notices import TimeLimit
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.loading.load_errors import LoadTimeout
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.timeouts import alarm
from orchestrator.runtime.tracebacks import user_traceback

_FOR_A_FILE = TimeLimit(limits.LOAD_SECONDS, "its file did not load in time")
_NO_LIMIT = 1e8
_TOO_SLOW = f"It was still loading after {limits.LOAD_SECONDS:g} s."

_preparing: set[str] = set()  # the sources that have changed the environment or the path


def activate(bundle: Bundle) -> None:
    import_hook.install()
    bundle.activate()
    plugins.add_bundle(bundle.home)


def load_source(source: plugins.PluginSource) -> plugins.Loaded:
    """Load one source, in a time of its own."""
    current.supervisor().tell(TimeLimit(limits.LOAD_SECONDS, "a plugin did not load in time"))
    with alarm(limits.LOAD_SECONDS, partial(AirflowTaskTimeout, _TOO_SLOW)):
        found = source.load()
    current.supervisor().tell(_FOR_A_FILE)
    return found


def load_plugins(
    source: Source, around_each: Callable[[str], AbstractContextManager[None]] | None = None
) -> None:
    """Load the worker's plugins and those of a file's bundle, and register their listeners.

    `around_each` is given the place of each source.
    """
    current.update(dialect=source.dialect.version)
    activate(Bundle(source.root))
    for each in plugins.likely_sources():
        before = dict(os.environ), list(sys.path)
        with around_each(each.place) if around_each else nullcontext():
            error = load_source(each).error
        if before != (dict(os.environ), sys.path):
            _preparing.add(each.place)
        if error:
            log_failure(f"The plugin {each.place} is left out.\n{user_traceback(error)}")
    if any(plugin.listeners for plugin in plugins.in_use()):
        from orchestrator.authoring.extensions.listeners import get_listener_manager

        get_listener_manager()


def with_plugins(specs: Iterable[DagSpec]) -> tuple[DagSpec, ...]:
    """Add to each spec what the cluster has to know of the loaded plugins and policies."""
    found: dict[str, Any] = {
        "has_plugins": _are_needed_by_attempts(),
        "listener_hooks": job_hooks(),
    }
    if policies.functions_named("task_instance_mutation_hook"):
        found["has_overrides"] = True
    return tuple(replace(spec, **found) for spec in specs)


def time_allowed_by_policy(path: str) -> AbstractContextManager[None]:
    """The time limit that `get_dagbag_import_timeout` sets for a file, in place of the usual."""
    if (seconds := policies.import_timeout(path)) is None:
        return nullcontext()
    limit = seconds if seconds > 0 else _NO_LIMIT
    current.supervisor().tell(TimeLimit(limit, f"the file did not load in {seconds:g} s"))
    message = (
        f"The file was still at this line after {seconds:g} s of loading, which is all that "
        "get_dagbag_import_timeout allows. Move slow work into a task."
    )
    return alarm(limit, partial(LoadTimeout, message))


def job_hooks() -> tuple[str, ...]:
    """The hooks that the loaded plugins listen for, among those that may need a background job."""
    if not any(plugin.listeners for plugin in plugins.in_use()):
        return ()
    from orchestrator.authoring.extensions.listeners import get_listener_manager

    return tuple(sorted(filter(get_listener_manager().listeners_of, JOB_HOOKS)))


def _are_needed_by_attempts() -> bool:
    """Whether a loaded plugin does more than offer what is looked up when it is needed."""
    return bool(_preparing) or any(
        plugin.listeners
        or plugin.hook_lineage_readers
        or plugin.operator_extra_links
        or plugin.global_operator_extra_links
        or any("on_load" in vars(kind) for kind in type(plugin).__mro__[:-2])
        for plugin in plugins.in_use()
    )
