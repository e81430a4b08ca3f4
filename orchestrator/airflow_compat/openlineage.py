"""Patches for the places where the OpenLineage provider relies on Airflow's own internals."""

from types import ModuleType, SimpleNamespace
from typing import Any

from orchestrator.airflow_compat.names import lookup
from orchestrator.airflow_compat.shims.database import configure_orm
from orchestrator.authoring import current
from orchestrator.authoring.assets.events import Event
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.core.spec.dag import Dialect
from orchestrator.protocol.questions import FindAssetEvents


def patch_utils(utils: ModuleType) -> None:
    """Patch `utils.utils` of the provider, before its other modules import from it."""
    original = utils.get_fully_qualified_class_name
    vars(utils).update(
        get_fully_qualified_class_name=lambda operator: _as_in_airflow(original(operator)),
        _get_eagerly_loaded_dagrun_consumed_asset_events=_consumed_events,
    )


def patch_listener(listener: ModuleType) -> None:
    """Its pool of processes has no database to connect to, and inherits our `Stats`."""
    vars(listener)["_executor_initializer"] = configure_orm


def _as_in_airflow(path: str) -> str:
    """The path that a built-in operator has in Airflow, which events and settings name it by."""
    module, _, name = path.rpartition(".")
    if not module.startswith("orchestrator."):
        return path
    is_new = current.dialect() is Dialect.AIRFLOW_3
    if name == "_PythonDecoratedOperator":
        return f"{lookup.STANDARD if is_new else 'airflow'}.decorators.python.{name}"
    homes = [home for home, names in lookup.modules().items() if names.get(name) == (module, name)]
    wanted = (lookup.STANDARD,) if is_new else ("airflow.operators.", "airflow.sensors.")
    home = min((home for home in homes if home.startswith(wanted)), key=len, default=None)
    return f"{home}.{name}" if (home := home or lookup.import_path_of(name)) else path


def _consumed_events(dag_id: str, dag_run_id: str) -> list[SimpleNamespace]:
    """The events that have triggered the run which this process is about, with their sources."""
    events = [Event(event) for event in current.supervisor().ask(FindAssetEvents())]
    return [
        SimpleNamespace(**vars(event) | {"id": None, "asset_id": None, **_source_of(event)})
        for event in events
    ]


def _source_of(event: Event) -> dict[str, Any]:
    place: tuple[Any, Any, Any] = (event.source_dag_id, event.source_run_id, event.source_task_id)
    ti = all(place) and DagRun.fetch_task_instance(*place, map_index=event.source_map_index)
    return {"source_task_instance": ti or None}
