"""`@asset`: a function that is an asset, a DAG and that DAG's one task."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from orchestrator.authoring.assets.definitions import Asset, AssetAll, BaseAsset
from orchestrator.authoring.current import get_current_context
from orchestrator.authoring.dag.dag import DAG
from orchestrator.operators.python.operators import PythonOperator

_NOT_INLETS = ("self", "context", "outlet_events")


class _AssetDecorator:
    """The class of `asset`. Arguments that are not about the asset go to the DAG."""

    def __call__(
        self,
        *,
        schedule: Any,
        name: str | None = None,
        uri: object = None,
        group: str | None = None,
        extra: dict[str, Any] | None = None,
        watchers: Collection[object] = (),
        **dag_options: Any,
    ) -> Callable[[Callable[..., Any]], Asset]:
        def define(function: Callable[..., Any]) -> Asset:
            own_name = name or function.__name__
            made = Asset(own_name, uri or own_name, group=group, extra=extra, watchers=watchers)
            _make_dag(function, [made], {"dag_id": own_name, "schedule": schedule}, dag_options)
            return made

        return define

    def multi(
        self, *, schedule: Any, outlets: Collection[BaseAsset], **dag_options: Any
    ) -> Callable[[Callable[..., Any]], AssetAll]:
        if not outlets:
            raise ValueError("@asset.multi needs at least one outlet.")

        def define(function: Callable[..., Any]) -> AssetAll:
            defaults = {"dag_id": function.__name__, "schedule": schedule}
            _make_dag(function, list(outlets), defaults, dag_options)
            return AssetAll(*outlets)

        return define


def _make_dag(
    function: Any, outlets: list[BaseAsset], defaults: dict[str, Any], options: dict[str, Any]
) -> None:
    given = {name: value for name, value in options.items() if value is not None}
    with DAG(**{"catchup": False, **defaults, **given}):
        if hasattr(function, "override"):  # a @task
            function.override(outlets=outlets)()
        else:
            _make_task(function, outlets)


def _make_task(function: Callable[..., Any], outlets: list[BaseAsset]) -> None:
    needed = _needed_parameters(function)
    inlets = {name: Asset.ref(name=name) for name in needed if name not in _NOT_INLETS}

    def call() -> Any:
        context = get_current_context()
        given = {"self": outlets[0], "context": context, "outlet_events": context["outlet_events"]}
        given |= {name: reference.resolve() for name, reference in inlets.items()}
        return function(**{name: given[name] for name in needed})

    PythonOperator(
        task_id=function.__name__,
        python_callable=call,
        inlets=list(inlets.values()),
        outlets=outlets,
        doc_md=function.__doc__,
    )


def _needed_parameters(function: Callable[..., Any]) -> list[str]:
    parameters = inspect.signature(function).parameters.values()
    needed = [parameter for parameter in parameters if parameter.default is parameter.empty]
    for parameter in needed:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(
                f"An @asset function cannot take {parameter}. It may name other assets, "
                "self, context and outlet_events."
            )
    return [parameter.name for parameter in needed]


asset = _AssetDecorator()
