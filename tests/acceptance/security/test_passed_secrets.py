"""A secret that passes from task to task reaches the next one, and no person."""

import json

from support.command import states, write

PASSWORD = 'pä"ss w0rd/41'
PASSING = """
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator

    def use(value):
        note("got", value=value)
        print("using", value)
        return {"nested": [(value, datetime(2024, 1, 1))]}

    @task
    def push(value, ti):
        ti.xcom_push("early", f"key={value}")
        return [value, "plain"]

    with DAG(ID):
        shell = BashOperator(task_id="shell", bash_command="echo '{{ conn.%s.password }}'" % ID)
        task(use)(shell.output)
        task(use, task_id="each").expand(value=push(shell.output))
        conf = {"key": "{{ ti.xcom_pull('shell') }}"}
        shell >> TriggerDagRunOperator(
            task_id="pass_on", trigger_dag_id=ID + "_child", trigger_run_id="child", conf=conf
        )

    with DAG(ID + "_child", is_paused_upon_creation=False):
        task(use)("{{ dag_run.conf.key }}")
"""


def test_xcoms_and_conf_are_true_for_tasks_and_masked_for_a_viewer(cluster, probe):
    cluster.api("POST", "/connections", [{"conn_id": probe.dag_id, "password": PASSWORD}])
    run, child = probe.start(cluster, PASSING), cluster.run(f"{probe.dag_id}_child", "child")
    ended = run.wait()
    assert set(states(ended).values()) == {"success"} and child.wait()["conf"] == {"key": "***"}
    assert sorted(got["value"] for got in probe.journal("got")) == ["plain", *[PASSWORD] * 3]
    assert ended["tasks"]["shell"]["return_value"] == "***"
    assert ended["tasks"]["use"]["return_value"] == {"nested": [["***", "2024-01-01T00:00:00"]]}
    assert run.task("push")["xcom"] == {"early": "key=***", "return_value": ["***", "plain"]}

    shown = [cluster.cli("tasks", "show", *run.ids, "use").out, cluster.page(child.route).text]
    for each in (run, child):
        for name in each.show()["tasks"]:
            task, _, index = name.rstrip("]").partition("[")
            where = {"map_index": index or -1}
            shown += [json.dumps(each.task(task, **where)), each.log(task, **where)]
            panel = f"/dags/{each.dag_id}/panel?run={each.run_id}&task={task}&index={index or -1}"
            shown.append(cluster.page(f"{panel.replace('+', '%2B')}&tab=xcom").text)
    assert "".join(shown).count("using ***") == 3
    assert [text for text in shown if "w0rd" in text] == []


def test_run_hides_the_secrets_of_its_environment_from_a_task_that_never_asked(
    orchestrator, tmp_path
):
    file = write(
        tmp_path / "dump.py",
        """
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.sdk import DAG

        with DAG("dump"):
            BashOperator(task_id="env", bash_command="echo $AIRFLOW_VAR_API_TOKEN $AIRFLOW_CONN_DB")
        """,
    )
    env = {
        "AIRFLOW_VAR_API_TOKEN": "made-up-token-7",
        "AIRFLOW_CONN_DB": "mysql://a:made-up-pass-8@db",
    }
    done = orchestrator("run", file, "--json", env=env)
    assert done.json["tasks"]["env"]["return_value"] == "*** mysql://a:***@db"
    assert "made-up" not in done.text


def test_a_secret_in_an_asset_update_stays_out_of_its_consumers_log(cluster, probe):
    cluster.api("POST", "/connections", [{"conn_id": probe.dag_id, "password": PASSWORD}])
    body = """
        from airflow.sdk import BaseHook
        table = Asset(ID)
        with DAG(ID):
            @task(outlets=[table])
            def produce(outlet_events=None):
                outlet_events[table].extra = {"key": BaseHook.get_connection(ID).password}
            produce()
        with DAG(ID + "_user", schedule=[table], is_paused_upon_creation=False):
            @task
            def consume(triggering_asset_events=None):
                print("using", key := triggering_asset_events[table][0].extra["key"])
                note("got", value=key)
            consume()
    """
    probe.start(cluster, body)
    (got,) = probe.wait_for("got")
    (run := cluster.run(f"{probe.dag_id}_user", got["run"])).wait()
    assert got["value"] == PASSWORD and "using ***" in run.log("consume")


def test_a_secret_in_a_key_a_default_or_another_spelling_is_not_shown(cluster, probe):
    cluster.api("POST", "/connections", [{"conn_id": probe.dag_id, "password": PASSWORD}])
    body = """
        import json
        from airflow.sdk import BaseHook
        password = BaseHook.get_connection(ID).password
        with DAG(ID, params={"key": password}, description=f"uses {password}"):
            @task
            def leak(ti=None):
                ti.xcom_push(password, 1)
                print(password.encode(), json.dumps(json.dumps(password)))
            leak()
    """
    run = probe.start(cluster, body)
    assert run.wait()["state"] == "success" and run.task("leak")["xcom"] == {"***": 1}
    assert "w0rd" not in run.log("leak") + cluster.page(f"/dags/{probe.dag_id}/trigger").text
