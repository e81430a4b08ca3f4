"""Warnings about the plugins, policies and Airflow settings of a bundle that have no effect."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from orchestrator.airflow_compat import import_hook
from orchestrator.authoring import current
from orchestrator.authoring.context import xcom_backends
from orchestrator.authoring.extensions import plugins, policies
from orchestrator.config import airflow_settings, chosen_plugins
from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec.dag import Dialect, DialectChoice
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.protocol.notices import Discovered, PluginsInspected
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.loading import plugin_loading
from orchestrator.runtime.loading.load_errors import load_error_of
from orchestrator.runtime.tracebacks import one_line

_IGNORED, _BROKEN = "ignored-plugin", "broken-plugin"
_NOT_SHOWN = "The pages cannot be extended."
_OF_PLUGINS = {
    "ti_deps": "Use a sensor or a short circuit.",
    "executors": "Every task runs on a worker.",
    **dict.fromkeys(("partition_mappers", "windows"), "Assets have no partitions."),
}
_OF_PAGES = {
    **dict.fromkeys(
        ("admin_views", "appbuilder_views", "external_views", "react_apps"), _NOT_SHOWN
    ),
    **dict.fromkeys(("menu_links", "appbuilder_menu_items", "flask_blueprints"), _NOT_SHOWN),
    **dict.fromkeys(("fastapi_apps", "fastapi_root_middlewares"), "The API cannot be extended."),
}
_OF_LISTENERS = {
    "on_asset_alias_created": "Aliases are not registered. Use on_asset_event_emitted.",
}
_OF_LOCAL_SETTINGS = {
    "policy": "Call it task_policy.",
    "json": "XComs and specs have a format of their own.",
    "LOGGING_CONFIG": "Task logs are kept in Postgres.",
    **dict.fromkeys(("STATE_COLORS", "DASHBOARD_UIALERTS"), _NOT_SHOWN),
}


def report_discovery(found: Discovered, root: str) -> None:
    """Tell the supervisor which files were found, with these warnings. Its last report counts."""
    bundle, supervisor = Bundle(root), current.supervisor()
    warnings = [*found.warnings, *airflow_settings.ignored(os.environ, root)]
    plugin_loading.activate(bundle)
    choice = next(iter(found.files.values()), DialectChoice(Dialect.AIRFLOW_2, ""))
    current.update(dialect=choice.version)
    sources = [s for s in plugins.sources() if chosen_plugins.is_chosen(s.place)]
    for source in sorted(sources, key=lambda source: not source.is_likely):
        file = _shown(bundle, source.place)
        # In case it hangs or ends the process.
        stopped = LoadWarning(_BROKEN, "Importing this plugin did not come to an end.", file)
        supervisor.tell(replace(found, warnings=(*warnings, stopped)))
        warnings += _plugin_warnings(bundle, source, file)
    supervisor.tell(replace(found, warnings=tuple(warnings)))
    warnings += _backend_warnings()
    supervisor.tell(replace(found, warnings=(*warnings, *_policy_warnings(bundle))))


def inspect_installed() -> PluginsInspected:
    """Load the worker's own plugins, for their listeners' hooks and for these warnings."""
    import_hook.install()
    current.update(dialect=Dialect.AIRFLOW_3)
    sources, nowhere = plugins.likely_sources(), Bundle(os.devnull)
    warnings = [w for each in sources for w in _plugin_warnings(nowhere, each, each.place)]
    return PluginsInspected(plugin_loading.job_hooks(), tuple(warnings))


def _shown(bundle: Bundle, place: str) -> str:
    return bundle.relative(place) if bundle.holds(place) else place


def _plugin_warnings(
    bundle: Bundle, source: plugins.PluginSource, file: str
) -> Iterator[LoadWarning]:
    found = plugin_loading.load_source(source)
    if found.error:
        error = load_error_of(found.error, bundle, source.place)
        message = f"This plugin cannot be loaded, so it is left out. {error.message}"
        yield LoadWarning(_BROKEN, message, file, error.line if error.file == file else None)
    for name in found.hidden:
        yield LoadWarning(_IGNORED, f"It is left out, as another plugin is named {name!r}.", file)
    # A package's pages come unasked, and whoever installs it cannot take them out.
    idle = _OF_PLUGINS if source.is_installed else _OF_PLUGINS | _OF_PAGES
    for plugin in found.plugins:
        if not source.is_likely:
            message = (
                f"Tasks do not load the plugin {plugin.name!r}: name AirflowPlugin in its file."
            )
            yield LoadWarning(_IGNORED, message, file)
        unused = [(name, why) for name, why in idle.items() if getattr(plugin, name, None)]
        unused += [each for listener in plugin.listeners for each in _unused_hooks(listener)]
        for name, why in unused:
            yield LoadWarning(
                _IGNORED, f"{name} of the plugin {plugin.name!r} has no effect. {why}", file
            )


def _unused_hooks(listener: object) -> Iterator[tuple[str, str]]:
    """The hooks of a listener that are never called, each with the reason."""
    from pluggy import PluginValidationError

    from orchestrator.authoring.extensions import listeners

    manager = listeners.ListenerManager()
    try:
        manager.add_listener(listener)
    except PluginValidationError as error:
        yield "A listener", " ".join(str(error).split())
        return
    if not (hooks := manager.pm.get_hookcallers(listener) or ()):
        yield "A listener", "It must be a module or an object with @hookimpl functions."
    known = [name for name, hook in vars(manager.hook).items() if hook.has_spec()]
    for name in (hook.name for hook in hooks):
        if name not in known:
            yield (
                name,
                _OF_LISTENERS.get(name, f"There is no such hook.{did_you_mean(name, known)}"),
            )


def _backend_warnings() -> Iterator[LoadWarning]:
    try:
        xcom_backends.configured()
    except Exception as error:
        message = f"Tasks that push or pull an XCom will fail. {one_line(error)}"
        yield LoadWarning(_BROKEN, message, "environment")


def _policy_warnings(bundle: Bundle) -> Iterator[LoadWarning]:
    try:
        sources = policies.load(bundle.policy_folders)
    except (Exception, SystemExit):  # loading a DAG file says so
        return
    file = f"{policies.LOCAL_SETTINGS}.py"
    if policies.LOCAL_SETTINGS not in sys.modules and Path(bundle.dags_folder, file).is_file():
        message = f"{file} is not read from the DAG folder. Move it to `config`, beside `dags`."
        yield LoadWarning(airflow_settings.CODE, message, file)
    for source in sources:
        for name, instead in _OF_LOCAL_SETTINGS.items():
            if getattr(source, name, None) not in (None, sys.modules["json"]):
                place = _shown(bundle, getattr(source, "__file__", None) or repr(source))
                yield LoadWarning(airflow_settings.CODE, f"{name} has no effect. {instead}", place)
