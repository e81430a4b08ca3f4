"""Warnings about the plugins, policies and Airflow settings of a bundle that have no effect."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from orchestrator.airflow_compat import import_hook
from orchestrator.authoring import current
from orchestrator.authoring.extensions import plugins, policies
from orchestrator.config import airflow_settings
from orchestrator.core import limits
from orchestrator.core.spec.dag import Dialect, DialectChoice
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.protocol.notices import Discovered, TimeLimit
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.loading.airflowignore import IgnoreFiles
from orchestrator.runtime.loading.load_errors import load_error_of

_IGNORED, _BROKEN = "ignored-plugin", "broken-plugin"
_NOT_SHOWN = "The pages cannot be extended."
_OF_PLUGINS = {
    "listeners": "Listeners are not called. Use callbacks, which a task_policy can add.",
    "timetables": "Use a built-in timetable.",
    "priority_weight_strategies": "Use priority_weight.",
    "ti_deps": "Use a sensor or a short circuit.",
    "executors": "Every task runs on a worker.",
    "hook_lineage_readers": "No lineage is kept.",
    **dict.fromkeys(("partition_mappers", "windows"), "Assets have no partitions."),
    "deadline_references": "Use dagrun_timeout.",
    **dict.fromkeys(("operator_extra_links", "global_operator_extra_links"), _NOT_SHOWN),
    **dict.fromkeys(
        ("admin_views", "appbuilder_views", "external_views", "react_apps"), _NOT_SHOWN
    ),
    **dict.fromkeys(("menu_links", "appbuilder_menu_items", "flask_blueprints"), _NOT_SHOWN),
    **dict.fromkeys(("fastapi_apps", "fastapi_root_middlewares"), "The API cannot be extended."),
}
_OF_LOCAL_SETTINGS = {
    "get_dagbag_import_timeout": "Set AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT.",
    "policy": "Call it task_policy.",
    "json": "XComs and specs have a format of their own.",
    "LOGGING_CONFIG": "Task logs are kept in Postgres.",
    **dict.fromkeys(("STATE_COLORS", "DASHBOARD_UIALERTS"), _NOT_SHOWN),
}


def report_discovery(found: Discovered, root: str) -> None:
    """Tell the supervisor which files were found, with these warnings. Its last report counts."""
    bundle, supervisor = Bundle(root), current.supervisor()
    warnings = airflow_settings.ignored(os.environ, root)
    import_hook.install()
    bundle.activate()
    choice = next(iter(found.files.values()), DialectChoice(Dialect.AIRFLOW_2, ""))
    current.update(dialect=choice.version)
    if (hidden := plugins.home_folder()) and hidden != (used := plugins.folder()):
        message = f"These plugins are not loaded, as those in {_shown(bundle, f'{used}/')} are."
        warnings.append(LoadWarning(_IGNORED, message, str(hidden)))
    for source in _plugin_sources(choice):
        file = _shown(bundle, source.place)
        # In case it hangs or ends the process.
        stopped = LoadWarning(_BROKEN, "Importing this plugin did not come to an end.", file)
        supervisor.tell(replace(found, warnings=(*warnings, stopped)))
        supervisor.tell(TimeLimit(limits.LOAD_SECONDS, "a plugin did not load in time"))
        warnings += _plugin_warnings(bundle, source, file)
    supervisor.tell(replace(found, warnings=tuple(warnings)))
    supervisor.tell(replace(found, warnings=(*warnings, *_policy_warnings(bundle))))


def _plugin_sources(choice: DialectChoice) -> Iterator[plugins.PluginSource]:
    top = plugins.folder()
    ignored = top and IgnoreFiles(top, choice)
    for source in plugins.sources():
        path = Path(source.place)
        if top and ignored and path.is_relative_to(top):
            folders = (folder for folder in path.parents if top in folder.parents)
            if not (ignored.hides(path) or any(ignored.hides(each, True) for each in folders)):
                yield source
        elif airflow_settings.is_chosen(source.place):
            yield source


def _shown(bundle: Bundle, place: str) -> str:
    return bundle.relative(place) if bundle.holds(place) else place


def _plugin_warnings(
    bundle: Bundle, source: plugins.PluginSource, file: str
) -> Iterator[LoadWarning]:
    known = len(plugins.defined)
    if fault := source.try_load():
        error = load_error_of(fault, bundle, source.place)
        message = f"This plugin cannot be imported, so it is left out. {error.message}"
        yield LoadWarning(_BROKEN, message, file, error.line if error.file == file else None)
    for plugin in plugins.defined[known:]:
        name = plugin.name or plugin.__name__
        for attribute, instead in _OF_PLUGINS.items():
            if getattr(plugin, attribute, None):
                message = f"{attribute} of the plugin {name!r} has no effect. {instead}"
                yield LoadWarning(_IGNORED, message, file)
        if "on_load" in vars(plugin):
            message = f"on_load of the plugin {name!r} is not called. Do that work in a policy."
            yield LoadWarning(_IGNORED, message, file)


def _policy_warnings(bundle: Bundle) -> Iterator[LoadWarning]:
    try:
        sources = policies.load(bundle.policy_folders)
    except (Exception, SystemExit):  # loading a DAG file says so
        return
    file = f"{policies.LOCAL_SETTINGS}.py"
    if policies.LOCAL_SETTINGS not in sys.modules and Path(bundle.dags_folder, file).is_file():
        message = f"{file} is not read from the DAG folder. Move it to `config`, beside `dags`."
        yield LoadWarning(airflow_settings.CODE, message, file)
    if used := getattr(sys.modules.get(policies.LOCAL_SETTINGS), "__file__", None):
        for own in (Path(folder, file) for folder in bundle.policy_folders):
            if own.is_file() and not own.samefile(used):
                message = f"It is not read, as {_shown(bundle, used)} comes first on the path."
                yield LoadWarning(airflow_settings.CODE, message, _shown(bundle, str(own)))
    for source in sources:
        for name, instead in _OF_LOCAL_SETTINGS.items():
            if getattr(source, name, None) not in (None, sys.modules["json"]):
                place = _shown(bundle, getattr(source, "__file__", None) or repr(source))
                yield LoadWarning(airflow_settings.CODE, f"{name} has no effect. {instead}", place)
