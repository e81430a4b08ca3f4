"""What Airflow has and we lack can be imported, and fails when it is used."""

import subprocess
import sys

import pytest
from support.command import write

PREAMBLE = """
from orchestrator.airflow_compat import import_hook
from orchestrator.authoring import current
from orchestrator.core.spec.dag import Dialect
import_hook.install()
current.update(dialect=Dialect({}))
"""
EVERY_IMPORT = """
from orchestrator.airflow_compat.names import catalog
for module, names in catalog._modules(current.dialect()).items():
    for statement in [f"import {module}", *(f"from {module} import {name}" for name in names)]:
        try:
            exec(statement, {})
        except ImportError as error:
            if "provider package" not in str(error):
                print(statement, error)
print("done")
"""


@pytest.fixture
def run(tmp_path):
    """Run a file, and return its last line of output."""

    def last_line(text, version=3):
        file = write(tmp_path / "file.py", PREAMBLE.format(version) + text)
        done = subprocess.run([sys.executable, file], capture_output=True, text=True)
        return done.stderr.splitlines()[-1] if done.returncode else done.stdout.strip()

    return last_line


@pytest.mark.parametrize("version", [2, 3])
def test_every_module_and_name_of_airflow_imports(run, version):
    assert run(EVERY_IMPORT, version) == "done"


def test_it_serves_in_hints_checks_and_as_a_base_and_facts_are_real(run):
    text = """
from typing import Optional
from airflow.exceptions import AirflowException, PoolNotFound
from airflow.models.base import ID_LEN
from airflow.models.serialized_dag import SerializedDagModel as Model
from airflow.sdk import BaseOperator, TaskGroup
from airflow.sdk.definitions.dag import TaskGroup as same
from airflow.utils.types import DagRunTriggeredByType
def typed(a: Model | None, b: Optional[Model], c: list[Model], d: int | Model[int]): pass
class Mine(BaseOperator, Model): pass
print(ID_LEN, isinstance(1, (Model, str)), issubclass(Mine, Model), same is TaskGroup,
      issubclass(PoolNotFound, AirflowException), DagRunTriggeredByType.CLI.value)
"""
    assert run(text) == "250 False True True True cli"


def test_a_class_that_we_have_is_no_stand_in_to_isinstance(run):
    text = """
from airflow.sdk import DAG, literal, task
from airflow.sdk.definitions._internal.templater import LiteralValue
from airflow.sdk.definitions.xcom_arg import MapXComArg
with DAG("etl"):
    print(isinstance(task(lambda: [], task_id="t")().map(str), MapXComArg),
          isinstance(literal(""), LiteralValue))
"""
    assert run(text) == "True True"


@pytest.mark.parametrize(
    ("use", "named"),
    [
        ("Model()", "SerializedDagModel is"),
        ("Model.get('etl')", "SerializedDagModel.get is"),
        ("class Mine(Model): pass\nMine()", "SerializedDagModel, the base of Mine, is"),
    ],
)
def test_using_it_names_what_the_author_wrote(run, use, named):
    said = run(f"from airflow.models.serialized_dag import SerializedDagModel as Model\n{use}")
    assert f"airflow.models.serialized_dag.{named} not supported. Airflow's tables" in said


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("from airflow.models.base import ID_LENN", "Did you mean 'ID_LEN'?"),
        ("import airflow.models.nothing", "There is no module airflow.models.nothing."),
        ("from airflow.www.auth import has_access", "Airflow 3"),
    ],
)
def test_what_airflow_rejects_fails_at_once(run, statement, message):
    said = run(statement)
    assert said.startswith(("ImportError", "ModuleNotFoundError")) and message in said


def test_a_probe_takes_the_branch_that_works(run):
    text = """
import importlib.util, airflow.models.asset
try:
    from airflow.serialization.serialized_objects import DagSerialization as DAG
except ImportError:
    from airflow.models import DAG
try:
    import airflow.executors.base_executor
    has_executors = True
except ImportError:
    has_executors = False
try:
    from airflow.models.dagcode import DagCode
except ImportError:
    raise SystemExit("It is needed, so a stand-in is better than nothing.")
print(DAG("etl").dag_id, has_executors, importlib.util.find_spec("airflow.api_fastapi.app"))
print(hasattr(airflow.models.asset, "AssetModel"))
"""
    assert run(text) == "etl False None\nFalse"
