"""Each file asserts what real Airflow gave, in its tasks or as it loads."""

import pytest
from support.command import states

SHARED = """
    import enum, importlib.metadata, json, sys
    from datetime import timedelta
    import airflow
    from airflow import DAG
    from airflow.decorators import task
    from airflow.models.param import Param
    from airflow.operators.bash import BashOperator
    from airflow.sensors.base import PokeReturnValue
    from airflow.version import version

    class Region(str, enum.Enum):
        NORTH = "north"

    class Size(int, enum.Enum):
        LARGE = 3

    PARAMS = {"rows": Param(1, type="integer"), "ids": Param([], items={"type": "integer"})}
    with DAG("values", schedule=None, params=PARAMS) as dag:
        @task
        def versions():
            provider = {"__name__": "airflow.providers.any"}
            exec("from airflow import __version__; from airflow.version import version", provider)
            ours = airflow.__version__, version, importlib.metadata.version("apache-airflow")
            return [*ours, provider["__version__"], provider["version"]]

        @task
        def whole(params=None):
            return repr([params["rows"], params["ids"]])

        @task(multiple_outputs=True)
        def named(ti=None):
            ti.xcom_push(Region.NORTH, "pushed")
            assert ti.xcom_pull("named", key="north") == "pushed"
            return {Region.NORTH: {Size.LARGE: 1}}

        @task
        def echo(value):
            return value

        @task.sensor
        def sensed() -> dict:
            return PokeReturnValue(True, 5)

        @task.external_python(python=sys.executable, string_args=[" a ", "b\\nc"])
        def lines():
            return virtualenv_string_args

        @task
        def as_json(ti=None):
            context = ti.get_template_context()
            return isinstance(context, dict) and json.loads(json.dumps(context, default=str))["ds"]

        @task
        def generator():
            return (number for number in range(3))

        @task(multiple_outputs=True)
        def empty_key():
            return {"": 1}

        @task(retries=1, retry_delay=timedelta(0))
        def gives_up(task=None, ti=None):
            assert ti.queued_dttm <= ti.start_date
            task.retries = 0
            assert ti.try_number == 2

        gives_up(), versions(), whole(), sensed(), lines(), as_json(), generator(), empty_key()
        echo.override(task_id="by_key")(named()[Region.NORTH])
        echo.override(task_id="argument")(Region.NORTH)
        echo.override(task_id="task_type")(dag.get_task("whole").task_type)
        BashOperator(task_id="no_value", bash_command="true", env={"TABLE": None})
        item = {"bash_command": "echo $A", "default_args": {"env": {"A": "north"}}}
        defaults = BashOperator.partial(task_id="defaults").expand_kwargs([item])
        defaults.partial_kwargs["retries"] = 4
"""


@pytest.fixture(scope="module", params=[2, 3])
def airflow(request):
    return request.param


@pytest.fixture(scope="module")
def file(new_folder):
    return new_folder({"values.py": SHARED}).path / "values.py"


@pytest.fixture(scope="module")
def run(orchestrator, file, airflow):
    conf = '{"rows": 5.0, "ids": [1.0, 2]}'
    return orchestrator.run(file, "--airflow", airflow, "--date", "2024-03-05", "--conf", conf)


@pytest.fixture(scope="module")
def results(run):
    return {name: task.get("return_value") for name, task in run["tasks"].items()}


def test_providers_see_airflow_3_and_other_code_the_version_of_its_file(results, airflow):
    assert results["versions"] == [{2: "2.11.2", 3: "3.3.2"}[airflow]] * 3 + ["3.3.2"] * 2


def test_a_param_that_is_an_integer_arrives_as_one(results):
    assert results["whole"] == "[5, [1, 2]]"


def test_members_of_enums_become_what_they_do_in_airflow(results, airflow):
    assert results["by_key"] == {{2: "3", 3: "Size.LARGE"}[airflow]: 1}
    assert results["argument"] == "Region.NORTH"


def test_decorated_tasks_are_as_airflows(results):
    assert results["sensed"] == 5
    assert results["lines"] == ["a", "b", "c"]
    assert results["task_type"] == "_PythonDecoratedOperator"


def test_the_context_is_a_dict_in_airflow_3(results, airflow):
    assert results["as_json"] == {2: False, 3: "2024-03-05"}[airflow]


def test_an_item_may_bring_default_args(results):
    assert results["defaults[0]"] == "north"


def test_what_airflow_fails_is_not_passed_off_as_a_success(run, airflow):
    failed = {name for name, state in states(run).items() if state != "success"}
    assert failed == {"generator", "no_value", {2: "gives_up", 3: "empty_key"}[airflow]}


def test_a_setting_can_be_changed_in_partial_kwargs(orchestrator, file):
    tasks = orchestrator("check", file, "--json").json["dags"]["values"]["tasks"]
    assert tasks["defaults"]["retries"] == 4


def test_a_dag_that_assets_start_needs_a_default_for_each_param(new_folder):
    dag = """
        from airflow.sdk import DAG, Asset, Param
        dag = DAG("needy", schedule=[Asset("orders")], params={"table": Param(type="string")})
    """
    (error,) = new_folder({"needy.py": dag}).check(code=2)["errors"]
    assert "each param needs a valid default" in error["message"]
