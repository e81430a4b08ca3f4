import pytest
from support.command import write

DAG = """
    from airflow import DAG
    from airflow.operators.bash import BashOperator as Bash

    with DAG("shop", schedule=None, access_control={"sales": {"can_read"}}, owner_links={"a": "b"}):
        Bash(task_id="macros", bash_command="echo {{ macros.mine.a() ~ macros.theirs.b() }}")
        Bash(task_id="policies", bash_command="echo $AIRFLOW_CTX_REGION", resources={"cpus": 1})
        Bash.partial(task_id="mapped", bash_command="true").expand(executor_config=[{"pod": 1}])
"""
PLUGIN = """
    from airflow.plugins_manager import AirflowPlugin

    def {macro}():
        return "{macro}"

    class Plugin(AirflowPlugin):
        name, macros, {unused} = "{name}", [{macro}], [object()]
"""
FILES = {
    "dags/shop.py": DAG,
    "airflow.cfg": "[core]",
    "plugins/broken.py": "from airflow.plugins_manager import AirflowPlugin\nimport absent_package",
    "plugins/email.py": PLUGIN.format(name="mine", macro="a", unused="appbuilder_views"),
    "plugins/.airflowignore": "retired",
    "plugins/retired.py": "raise SystemExit",
}
INSTALLED = {
    "company-1.0.dist-info/METADATA": "Name: company\nVersion: 1.0",
    "company-1.0.dist-info/entry_points.txt": """
        [airflow.plugins]
        theirs = company_plugin:Plugin
        [airflow.policy]
        rules = company_rules
    """,
    "company_plugin.py": PLUGIN.format(name="theirs", macro="b", unused="ti_deps"),
    "company_rules.py": """
        from airflow.policies import hookimpl

        @hookimpl
        def task_policy(task):
            task.retries += 1

        @hookimpl
        def get_airflow_context_vars(context):
            return {"region": context["task"].owner}
    """,
    "airflow_local_settings.py": """
        def task_policy(task):
            task.retries, task.owner = 6, "north"

        STATE_COLORS = {"queued": "gray"}
    """,
}


@pytest.fixture(scope="module")
def project(new_folder):
    return new_folder(FILES)


@pytest.fixture(scope="module")
def environment(new_folder):
    return {"PYTHONPATH": new_folder(INSTALLED).path, "AIRFLOW__SENTRY__SENTRY_ON": "True"}


@pytest.fixture(scope="module")
def report(orchestrator, project, environment):
    arguments = ("check", project.path / "dags", "--strict", "--json")
    return orchestrator(*arguments, env=environment, code=2).json


@pytest.mark.parametrize(
    ("text", "file", "line"),
    [
        ("owner_links", "shop.py", 4),
        ("resources of 'policies'", "shop.py", 6),
        ("executor_config of 'mapped'", "shop.py", 7),
        ("absent_package", "broken.py", 2),
        ("appbuilder_views", "email.py", None),
        ("ti_deps", "company_plugin:Plugin", None),
        ("STATE_COLORS", "airflow_local_settings.py", None),
        ("AIRFLOW__SENTRY__SENTRY_ON", "environment", None),
        ("airflow.cfg", "airflow.cfg", None),
    ],
)
def test_check_names_what_has_no_effect(report, text, file, line):
    (warning,) = (each for each in report["warnings"] if text in each["message"])
    assert warning["file"].endswith(file) and warning["line"] == line


def test_check_names_nothing_else(report):
    assert (len(report["warnings"]), report["errors"]) == (9, [])


def test_policies_on_the_path_and_of_packages_are_applied(report):
    assert {task["retries"] for task in report["dags"]["shop"]["tasks"].values()} == {7}


def test_a_broken_plugin_is_no_obstacle_to_the_others(project, environment):
    results = project.results("dags", **environment)
    assert (results["macros"], results["policies"]) == ("ab", "north")


def test_a_plugin_that_ends_its_process_is_named_and_hides_no_dag(new_folder):
    dag = "from airflow import DAG\ndag = DAG('plain', schedule=None)"
    folder = new_folder({"dags/plain.py": dag, "plugins/ends.py": "import os\nos._exit(3)"})
    report = folder.check(code=0)
    assert list(report["dags"]) == ["plain"]
    assert [each["file"] for each in report["warnings"]] == ["plugins/ends.py"]


def test_a_worker_and_a_submission_name_the_settings_of_both_machines(
    new_cluster, project, environment
):
    there = {"AIRFLOW__TRACES__OTEL_ON": "True", "PYTHONPATH": environment["PYTHONPATH"]}
    cluster = new_cluster().with_workers("w", **there)
    assert "company_plugin:Plugin: ti_deps of the plugin" in cluster.services["w"].output()
    assert "AIRFLOW__TRACES__OTEL_ON has no effect" in cluster.services["w"].output()
    here = {"AIRFLOW__SENTRY__SENTRY_ON": "True"}
    said = cluster.cli("submit", project.path / "dags", env=here).text
    for name in ("OTEL_ON", "SENTRY_ON", "airflow.cfg", "owner_links", "broken.py"):
        assert name in said


def test_plugins_and_policies_in_airflows_home_are_used_or_named(orchestrator, tmp_path):
    dag = """
        from airflow import DAG
        from airflow.operators.bash import BashOperator

        with DAG("flat", schedule=None):
            BashOperator(task_id="macro", bash_command="echo {{ macros.mine.a() }}")
    """
    plugin = PLUGIN.format(name="mine", macro="a", unused="ti_deps")
    write(tmp_path / "home" / "plugins" / "mine.py", plugin)
    write(tmp_path / "library" / "airflow_local_settings.py", "")
    given = orchestrator.given(AIRFLOW_HOME=tmp_path / "home", PYTHONPATH=tmp_path / "library")
    file = write(tmp_path / "project" / "dags" / "flat.py", dag)
    assert given.run(file)["tasks"]["macro"]["return_value"] == "a"
    assert "ti_deps of the plugin 'mine'" in given("check", file, "--strict", code=2).text

    write(tmp_path / "project" / "plugins" / "other.py", plugin.replace("ti_deps", "timetables"))
    said = given("check", file.parent, "--strict", code=2).text
    assert "It is left out, as another plugin is named 'mine'" in said
