"""Patches that let DAGs written for older provider packages run on the newest ones."""

from collections.abc import Callable
from functools import partial, wraps
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from orchestrator.airflow_compat import probes
from orchestrator.airflow_compat.shims.utils import import_string
from orchestrator.authoring import current
from orchestrator.authoring.tasks.default_args import with_defaults
from orchestrator.core.spec.dag import Dialect

_PROVIDERS = "airflow.providers"
_OURS = "orchestrator.airflow_compat.removed_operators"
_DATABASES = {
    "postgres": "PostgresOperator",
    "mysql": "MySqlOperator",
    "microsoft.mssql": "MsSqlOperator",
    "sqlite": "SqliteOperator",
    "oracle": "OracleOperator",
    "jdbc": "JdbcOperator",
    "snowflake": "SnowflakeOperator",
}
_BIGQUERY = ("ExecuteQuery", "CreateEmptyTable", "CreateExternalTable")

# By module: where a removed name is now. "*" stands for a whole module that was renamed.
REMOVED: dict[str, dict[str, str]] = {
    **{
        f"{provider}.operators.{provider.rpartition('.')[2]}": {name: f"{_OURS}.sql.{name}"}
        for provider, name in _DATABASES.items()
    },
    "google.cloud.operators.bigquery": {
        f"BigQuery{name}Operator": f"{_OURS}.bigquery.BigQuery{name}Operator" for name in _BIGQUERY
    },
    "http.operators.http": {"SimpleHttpOperator": f"{_PROVIDERS}.http.operators.http.HttpOperator"},
    "cncf.kubernetes.operators.kubernetes_pod": {
        "*": f"{_PROVIDERS}.cncf.kubernetes.operators.pod"
    },
    "slack.notifications.slack_notifier": {"*": f"{_PROVIDERS}.slack.notifications.slack"},
}


class _UnlessAirflow2:
    """A flag that is true unless the current file follows Airflow 2.

    It is read at each use, since a fork server imports for files of both dialects.
    """

    def __bool__(self) -> bool:
        return current.dialect() is not Dialect.AIRFLOW_2


def _give_airflow_2_psycopg2(hooks: ModuleType) -> None:
    if getattr(hooks, "USE_PSYCOPG3", False):
        vars(hooks)["USE_PSYCOPG3"] = _UnlessAirflow2()

    # What a plain postgresql:// URL means, which SQLAlchemy 2.1 changed.
    def default_driver() -> Any:
        newer = _UnlessAirflow2() and find_spec("psycopg")
        return import_module(f"sqlalchemy.dialects.postgresql.psycopg{'' if newer else 2}").dialect

    import_module("sqlalchemy.dialects").registry.impls["postgresql"] = default_driver


def _take_boolean_auto_remove(operators: ModuleType) -> None:
    original = operators.DockerOperator.__init__

    @wraps(original)
    def initialise(self: Any, **kwargs: Any) -> None:
        if isinstance(kwargs.get("auto_remove"), bool):
            kwargs["auto_remove"] = "success" if kwargs["auto_remove"] else "never"
        original(self, **kwargs)

    operators.DockerOperator.__init__ = with_defaults(initialise)


def _fall_back_on_stand_ins(helpers: ModuleType) -> None:
    """common-compat tries each version's path for a name. If none works, a stand-in will do."""
    original = helpers.create_module_getattr

    def create_module_getattr(*args: Any, **kwargs: Any) -> Callable[[str], Any]:
        find = original(*args, **kwargs)

        def find_or_stand_in(name: str) -> Any:
            try:
                return find(name)
            except ImportError:
                if probes.is_probing(probes.importer()):
                    raise
            with probes.as_last_resort():
                return find(name)

        return find_or_stand_in

    vars(helpers)["create_module_getattr"] = create_module_getattr


def _patch_openlineage(module: ModuleType) -> None:
    from orchestrator.airflow_compat import openlineage

    is_listener = module.__name__.endswith(".listener")
    (openlineage.patch_listener if is_listener else openlineage.patch_utils)(module)


_PATCHES: dict[str, Callable[[ModuleType], None]] = {
    "common.compat._compat_utils": _fall_back_on_stand_ins,
    "postgres.hooks.postgres": _give_airflow_2_psycopg2,
    "openlineage.plugins.listener": _patch_openlineage,
    "openlineage.utils.utils": _patch_openlineage,
    "docker.operators.docker": _take_boolean_auto_remove,
}

# The modules that may be gone, with the packages that held them, and those that need amending.
RESTORED = frozenset(
    f"{_PROVIDERS}.{path}" for module in REMOVED for path in (module, module.rpartition(".")[0])
)
PATCHED = RESTORED | {f"{_PROVIDERS}.{module}" for module in _PATCHES}


def patch(module: ModuleType) -> None:
    """Patch a provider's module that has just been run. What it defines itself always wins."""
    short = module.__name__.removeprefix(f"{_PROVIDERS}.")
    if short in _PATCHES:
        _PATCHES[short](module)
    if short in REMOVED:
        own = vars(module).get("__getattr__")
        vars(module)["__getattr__"] = partial(_removed_name, module.__name__, REMOVED[short], own)


def _removed_name(
    module: str, removed: dict[str, str], own: Callable[[str], Any] | None, name: str
) -> Any:
    """The `__getattr__` of a patched module, which serves the names that were removed from it."""
    if name in removed:
        return import_string(removed[name])
    if own:
        return own(name)
    if "*" in removed and not name.startswith("__"):
        return getattr(import_module(removed["*"]), name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")
