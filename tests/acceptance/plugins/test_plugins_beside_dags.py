"""What a plugin imports and does as it loads, and how that bears on the DAG files beside it."""

import pytest

FILES = {
    "plugins/on_path.py": """
        import sys
        from airflow.plugins_manager import AirflowPlugin

        sys.path.append(__file__[:-3] + ".d")

        class Plugin(AirflowPlugin):
            name = "on_path"
    """,
    "plugins/on_path.d/tucked_away.py": "WORD = 'found'",
    "plugins/with_view.py": """
        import flask
        from airflow.plugins_manager import AirflowPlugin
        from airflow.security import permissions
        from airflow.www.auth import has_access
        from flask_appbuilder import BaseView, expose

        class Status(BaseView):
            @expose("/")
            @has_access([(permissions.ACTION_CAN_READ, permissions.RESOURCE_WEBSITE)])
            def list(self):
                return self.render_template("status.html")

        def shout(text):
            return text.upper()

        def as_json(value):
            return flask.json.dumps(value)

        class Plugin(AirflowPlugin):
            name, macros = "viewed", [shout, as_json]
            flask_blueprints = [flask.Blueprint("status", __name__, template_folder="templates")]
            appbuilder_views = [{"name": "Status", "view": Status()}]
    """,
    "dags/plain.py": """
        from importlib.util import find_spec
        import tucked_away, with_view
        from airflow import DAG, macros
        from airflow.macros.viewed import shout
        from airflow.decorators import task
        from airflow.operators.bash import BashOperator

        with DAG("plain", schedule=None):
            task(lambda: shout(macros.provided.answer.__name__), task_id="in_python")()
            task(lambda: tucked_away.WORD, task_id="path")()
            task(lambda: str(find_spec("flask_appbuilder")), task_id="probe")()
            BashOperator(task_id="macro", bash_command="echo {{ macros.viewed.shout('hi') }}")
            BashOperator(task_id="misuse", bash_command="echo {{ macros.viewed.as_json(1) }}")
            BashOperator(task_id="provided", bash_command="echo {{ macros.provided.answer() }}")
    """,
}
PROVIDER = {
    "shop-1.0.dist-info/METADATA": "Name: shop\nVersion: 1.0",
    "shop-1.0.dist-info/entry_points.txt": "[apache_airflow_provider]\nprovider_info = shop:info",
    "shop/__init__.py": """
        def info():
            plugin = {"name": "provided", "plugin-class": "shop.plugin.Plugin"}
            return {"package-name": "shop", "name": "Shop", "plugins": [plugin]}
    """,
    "shop/plugin.py": """
        from airflow.plugins_manager import AirflowPlugin
        from airflow.www.views import AirflowBaseView
        from flask_appbuilder import expose

        class Docs(AirflowBaseView):
            pass

        def answer():
            return 42

        class Plugin(AirflowPlugin):
            name, macros, appbuilder_views = "provided", [answer], [{"view": Docs()}]
    """,
}


@pytest.fixture(scope="module")
def project(new_folder):
    return new_folder(FILES)


@pytest.fixture(scope="module")
def environment(new_folder):
    return {"PYTHONPATH": new_folder(PROVIDER).path}


@pytest.fixture(scope="module")
def report(project, environment):
    return project.check(0, **environment)


@pytest.fixture(scope="module")
def tasks(project, environment, orchestrator):
    return orchestrator.run(project.path / "dags", "--dag", "plain", env=environment)["tasks"]


def test_only_the_views_of_the_bundles_own_plugin_are_named(report):
    named = [(each["code"], each["file"]) for each in report["warnings"]]
    assert named == [("ignored-plugin", "plugins/with_view.py")] * 2
    assert "with_view" not in str(report["migration"]["blockers"])


def test_macros_work_beside_views_also_in_a_plugin_that_only_its_provider_names(tasks):
    assert (tasks["macro"]["return_value"], tasks["provided"]["return_value"]) == ("HI", "42")


def test_python_code_imports_macros_as_modules(tasks):
    assert tasks["in_python"]["return_value"] == "ANSWER"


def test_other_code_does_not_take_the_stand_ins_for_flask(tasks):
    assert tasks["probe"]["return_value"] == "None"
    assert "add flask to requirements.txt" in tasks["misuse"]["reason"]


def test_a_path_that_a_plugin_adds_is_there_for_tasks_too(tasks):
    assert tasks["path"]["return_value"] == "found"
