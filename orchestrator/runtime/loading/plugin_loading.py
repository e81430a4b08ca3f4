"""Loading the plugins ahead of a DAG file, in a process that goes on if one of them fails."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from orchestrator.airflow_compat import import_hook
from orchestrator.authoring import current
from orchestrator.authoring.exceptions import AirflowTaskTimeout
from orchestrator.authoring.extensions import plugins
from orchestrator.core import limits
from orchestrator.core.spec.dag import DagSpec
from orchestrator.protocol.jobs import Source
from orchestrator.protocol.listeners import JOB_HOOKS
from orchestrator.protocol.notices import TimeLimit
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.timeouts import alarm
from orchestrator.runtime.tracebacks import user_traceback

_FOR_A_FILE = TimeLimit(limits.LOAD_SECONDS, "its file did not load in time")
_TOO_SLOW = f"It was still loading after {limits.LOAD_SECONDS:g} s."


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


def load_plugins(source: Source) -> None:
    """Load the worker's plugins and those of a file's bundle, and register their listeners."""
    current.update(dialect=source.dialect.version)
    activate(Bundle(source.root))
    for each in plugins.likely_sources():
        if error := load_source(each).error:
            log_failure(f"The plugin {each.place} is left out.\n{user_traceback(error)}")
    if any(plugin.listeners for plugin in plugins.in_use()):
        from orchestrator.authoring.extensions.listeners import get_listener_manager

        get_listener_manager()


def with_plugins(specs: Iterable[DagSpec]) -> tuple[DagSpec, ...]:
    """Add to each spec what the cluster has to know of the loaded plugins."""
    needed, hooks = _are_needed_by_attempts(), job_hooks()
    return tuple(replace(spec, has_plugins=needed, listener_hooks=hooks) for spec in specs)


def job_hooks() -> tuple[str, ...]:
    """The hooks that the loaded plugins listen for, among those that may need a background job."""
    if not any(plugin.listeners for plugin in plugins.in_use()):
        return ()
    from orchestrator.authoring.extensions.listeners import get_listener_manager

    return tuple(sorted(filter(get_listener_manager().listeners_of, JOB_HOOKS)))


def _are_needed_by_attempts() -> bool:
    """Whether a loaded plugin does more than offer what is looked up when it is needed."""
    return any(
        plugin.listeners
        or plugin.hook_lineage_readers
        or plugin.operator_extra_links
        or plugin.global_operator_extra_links
        or any("on_load" in vars(kind) for kind in type(plugin).__mro__[:-2])
        for plugin in plugins.in_use()
    )
