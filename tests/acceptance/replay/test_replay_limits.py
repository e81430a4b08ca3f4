"""What a replay is not given, and what it does not do: secrets, hidden DAGs and other runs."""

import io
import zipfile
from types import SimpleNamespace

import pytest
from support.command import wait_for, write

SECRET = "tok-4f9a7c1e22"
CODE = """
    import os
    from concurrent.futures import ThreadPoolExecutor
    from pathlib import Path
    from airflow.sdk import DAG, Variable, task
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator as Trigger
    from helper import SETTINGS

    with DAG("guarded"):
        @task(multiple_outputs=True)
        def login():
            return {"user": "etl", "token": Variable.get("guarded_token")}

        @task
        def urls():
            return ["/open", "/closed?key=" + Variable.get("guarded_token")]

        @task
        def push(ti=None):
            pulled = ThreadPoolExecutor().submit(ti.xcom_pull, "login", key="token")
            return "swallowed" if pulled.exception() else pulled.result()

        @task
        def greet(user):
            if "JOURNAL" in os.environ:  # which a second replay must not find
                (Path(__file__).parent / "greeted").touch(exist_ok=False)
            return [user, SETTINGS, Variable.get("guarded_mode", "default")]

        session = login()
        session >> push()
        greet(session["user"])
        task(lambda url: url, task_id="fetch").expand(url=urls())
        Trigger(task_id="start", trigger_dag_id="guarded_child", trigger_run_id="child",
                conf={"key": "{{ var.value.guarded_token }}", "day": 5})

    with DAG("guarded_daily", params={"region": "eu"}):
        @task
        def flag(ti=None):
            if ti.try_number == 1:
                ti.xcom_push("bad", True)

        @task
        def window(ti=None, ds=None, prev_data_interval_end_success=None):
            assert ds != "2025-03-02" or ti.try_number > 1
            return [f"{prev_data_interval_end_success}"[:10], ti.xcom_pull("flag", key="bad")]

        flag() >> window()

    with DAG("guarded_child", is_paused_upon_creation=False):
        task(lambda params=None: params, task_id="read")()
"""
FILES = {
    "guarded.py": CODE,
    "helper.py": """
        from pathlib import Path
        SETTINGS = (Path(__file__).parent / "conf" / "settings.json").read_text()
    """.rstrip(),
    "conf/payroll.json": "4200",
    "conf/settings.json": '{"region": "north"}',
    "customers.csv": "name\nA customer",
    "deploy.sh": f"DB_PASS={SECRET}",
    "login.yaml": f"password: {SECRET}",
    "other.py": "# A module of another DAG.",
}
HIDDEN = """
    from airflow.sdk import DAG, task

    with DAG("guarded_payroll", access_control={}):
        task(lambda: 4200, task_id="salaries")()
"""


@pytest.fixture(scope="module")
def scene(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    for name, text in FILES.items():
        write(folder / "dags" / name, text)
    cluster.cli("variables", "set", "guarded_token", SECRET)
    cluster.submit(folder / "dags", "--name", "guarded")
    (run := cluster.trigger("guarded", run_id="first")).wait()
    wait_for(lambda: cluster.runs("guarded_child")[0]["state"] == "success")
    token = cluster.new_token("guarded-reader", "viewer")
    laptop = cluster.client(token).given(ORCHESTRATOR_HOME=folder / "home", JOURNAL="on")

    def replay(task, *more, of=("guarded", "first"), **options):
        done = laptop("tasks", "replay", *of, task, "--json", *more, **options)
        assert SECRET not in done.text
        return done

    return SimpleNamespace(folder=folder, run=run, token=token, replay=replay)


def test_an_input_that_held_a_secret_is_named_and_must_be_given(scene):
    refused = scene.replay("push", code=2)
    assert "Give it with --xcom login:token=JSON" in refused.err and not refused.out
    assert "still has ***" in scene.replay("push", "--xcom", 'login:token="***"', code=2).err
    given = scene.replay("push", "--xcom", 'login={"user": "etl", "token": "mine"}')
    assert given.json["return_value"] == "mine"


def test_only_the_secret_item_of_a_list_is_withheld(scene):
    assert scene.replay("fetch[0]").json["return_value"] == "/open"
    assert '["/open","/closed?key=***"]' in scene.replay("fetch[1]", code=2).err
    given = scene.replay("fetch[1]", "--xcom", 'urls=["/open", "/closed?key=mine"]')
    assert given.json["return_value"] == "/closed?key=mine"


def test_a_secret_in_the_conf_is_named_and_must_be_given(scene):
    child = {"of": ("guarded_child", "child")}
    assert """--conf '{"key": "***"}'""" in scene.replay("read", code=2, **child).err
    given = scene.replay("read", "--conf", '{"key": "mine"}', **child)
    assert given.json["return_value"] == {"key": "mine", "day": 5}


def test_it_runs_beside_a_secret_that_it_does_not_read_and_names_a_variable_that_it_lacks(scene):
    done = scene.replay("greet")
    assert done.json["return_value"] == ["etl", FILES["conf/settings.json"], "default"]
    assert "The Variable 'guarded_mode' is not defined on this machine" in done.err
    assert "as it seems to hold a secret: deploy.sh\n" in done.err
    assert "no operator there: customers.csv and login.yaml" in done.err

    (helper,) = scene.folder.glob("home/replays/*/dags/helper.py")
    helper.write_text("SETTINGS = 'edited'")
    again = scene.replay("greet")
    assert again.json["return_value"] == done.json["return_value"]
    assert next(helper.parent.glob("helper.py.edited-*")).read_text() == "SETTINGS = 'edited'"


def test_it_starts_no_run(scene, cluster):
    done = scene.replay("start", env={"AIRFLOW_VAR_GUARDED_TOKEN": "mine"})
    assert "It would have triggered guarded_child" in done.err
    assert len(cluster.runs("guarded_child")) == 1


def test_what_has_changed_since_the_try_is_left_out_or_named(scene, cluster):
    days = [f"2025-03-0{day}" for day in (1, 2, 3)]
    for day in days:
        (run := cluster.trigger("guarded_daily", run_id=day, logical_date=f"{day}T00:00Z")).wait()
    assert run.show()["tasks"]["window"]["return_value"] == [days[0], True]
    for day, task in ((days[1], "window"), (days[0], "window"), (days[2], "flag")):
        cluster.run("guarded_daily", day).command("clear", task=task)
        assert cluster.run("guarded_daily", day).wait()["state"] == "success"
    edited = write(scene.folder / "edited" / "guarded.py", CODE.replace('"eu"', '"us"'))
    write(edited.with_name("helper.py"), "SETTINGS = None")
    done = scene.replay("window", "--dags", edited, of=("guarded_daily", days[2]))
    assert done.json["return_value"] == [days[0], None]
    assert "flag has run since that try" in done.err and 'region was "eu" and is "us"' in done.err


def files_for(cluster, run, token):
    response = cluster.request("GET", f"{run.route}/tasks/greet/replay/files", token=token)
    names = zipfile.ZipFile(io.BytesIO(response.content)).namelist()
    return {name.removeprefix("dags/") for name in names}


def ask(cluster, scene, **question):
    route = f"{scene.run.route}/tasks/greet/replay/answers"
    return cluster.request("POST", route, question, token=scene.token)


def test_each_caller_gets_the_files_and_answers_that_they_may_read(scene, cluster):
    named = {"guarded.py", "helper.py", "conf/settings.json"}
    assert files_for(cluster, scene.run, scene.token) == named | {"other.py", "conf/payroll.json"}
    assert files_for(cluster, scene.run, None) == FILES.keys() - {"deploy.sh", "login.yaml"}
    everything = ask(cluster, scene, type="PullXComs", dag_id="guarded", run_id="first", key=None)
    assert "etl" in everything.text and SECRET not in everything.text
    assert SECRET not in ask(cluster, scene, type="FindRuns", dag_ids=["guarded_child"]).text
    for question in (
        {"type": "GetVariable", "key": "guarded_token"},
        {"type": "FindRuns", "limit": "x"},
    ):
        assert ask(cluster, scene, **question).status_code == 400

    write(scene.folder / "dags" / "payroll.py", HIDDEN)
    cluster.submit(scene.folder / "dags", "--name", "guarded")
    cluster.trigger("guarded_payroll", run_id="pay").wait()
    assert files_for(cluster, scene.run, scene.token) == named
    hidden = {"dag_id": "guarded_payroll", "run_id": "pay"}
    assert ask(cluster, scene, type="PullXComs", key=None, **hidden).json()["value"] == []
    assert "guarded_payroll" not in ask(cluster, scene, type="FindRuns").text
    assert "no DAG" in scene.replay("salaries", of=hidden.values(), code=2).err
