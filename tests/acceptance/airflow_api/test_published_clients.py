"""Airflow's own clients, with only the address and the password changed."""

import json

from support.airflow_packages import run_airflowctl, run_client

VERSION_1 = """
    import time
    from airflow_client.client import apis, models

    dags, runs, tasks = apis.DAGApi(api), apis.DAGRunApi(api), apis.TaskInstanceApi(api)
    assert apis.MonitoringApi(api).get_health().metadatabase.status.value == "healthy"
    assert [d.dag_id for d in dags.get_dags(tags=["runs_all"]).dags] == ["runs_daily", "runs_etl"]
    assert dags.get_dag_details("runs_etl").params["limit"]["value"] == 3
    assert len(dags.get_tasks("runs_etl").tasks) == 5
    assert not dags.patch_dag("runs_chain", models.DAG(is_paused=False)).is_paused

    runs.post_dag_run("runs_chain", models.DAGRun(dag_run_id="client:1", conf={"a": 1}))
    while runs.get_dag_run("runs_chain", "client:1").state.value != "success":
        time.sleep(0.03)
    clear = models.ClearTaskInstances(dag_run_id="client:1", only_failed=False)
    assert len(dags.post_clear_task_instances("runs_chain", clear).task_instances) == 3
    note = models.SetDagRunNote(note="seen")
    assert runs.set_dag_run_note("runs_chain", "client:1", note).note == "seen"
    runs.update_dag_run_state("runs_chain", "client:1", models.UpdateDagRunState(state="failed"))
    runs.delete_dag_run("runs_chain", "client:1")

    assert runs.get_dag_runs("runs_etl", state=["failed", "success"]).total_entries == 2
    assert tasks.get_task_instances("runs_etl", "a:b+c").total_entries == 7
    assert tasks.get_mapped_task_instance("runs_etl", "ok", "double", 1).state.value == "success"
    assert "second line" in tasks.get_log("runs_etl", "ok", "extract", 1).content
    xcom = apis.XComApi(api).get_xcom_entry("runs_etl", "ok", "publish.report", "a/b c+d")
    assert xcom.value == "[1, 'two', None, True]"
    try:
        dags.get_dag("nothing")
    except client.exceptions.NotFoundException:
        print("done")
"""

VERSION_2 = """
    import time

    dags, runs, tasks = client.DAGApi(api), client.DagRunApi(api), client.TaskInstanceApi(api)
    assert client.MonitorApi(api).get_health().scheduler.status == "healthy"
    assert [d.dag_id for d in dags.get_dags(tags=["runs_all"]).dags] == ["runs_daily", "runs_etl"]
    assert dags.get_dag_details("runs_etl").latest_dag_version.version_number == 1
    assert client.TaskApi(api).get_tasks("runs_etl").total_entries == 5
    assert not dags.patch_dag("runs_chain", client.DAGPatchBody(is_paused=False)).is_paused

    body = client.TriggerDAGRunPostBody(dag_run_id="client:2", logical_date=None)
    assert runs.trigger_dag_run("runs_chain", body).logical_date is None
    while runs.get_dag_run("runs_chain", "client:2").state != "success":
        time.sleep(0.03)
    clear = client.ClearTaskInstancesBody(dag_run_id="client:2", only_failed=False)
    assert tasks.post_clear_task_instances("runs_chain", clear).total_entries == 3
    patch = client.PatchTaskInstanceBody(new_state="failed", note="why")
    (task,) = tasks.patch_task_instance("runs_chain", "client:2", "c", patch).task_instances
    assert (task.state, task.note) == ("failed", "why")
    assert runs.patch_dag_run("runs_chain", "client:2", client.DAGRunPatchBody(note="seen")).note
    runs.delete_dag_run("runs_chain", "client:2")

    assert runs.get_dag_runs("runs_etl", state=["failed", "success"]).total_entries == 2
    assert tasks.get_task_instances("runs_etl", "a:b+c").total_entries == 7
    assert tasks.get_task_instance_tries("runs_etl", "a:b+c", "check").total_entries == 2
    assert "second line" in str(tasks.get_log("runs_etl", "ok", "extract", 1).content)
    assert client.XComApi(api).get_xcom_entries("runs_etl", "ok", "~").total_entries == 8
    try:
        dags.get_dag("nothing")
    except client.exceptions.NotFoundException:
        print("done")
"""


def test_the_client_of_airflow_2(cluster, etl):
    assert run_client(1, cluster, VERSION_1) == "done\n"


def test_the_client_of_airflow_3(cluster, etl):
    assert run_client(2, cluster, VERSION_2) == "done\n"


def test_airflowctl(cluster, v2, etl, tmp_path):
    xcom = "runs_chain ctl a key"
    commands = {
        "dags list": "The ETL",
        "dags get-details runs_etl": "P1DT1H1S",
        "dags list-version runs_etl": "version_number",
        "dags next-execution runs_paused": "2100-01-01",
        "dags unpause runs_chain": "runs_chain",
        "dags trigger runs_chain --dag-run-id ctl": "queued",
        "dagrun get runs_etl a:b+c": "failed",
        "dagrun list --dag-id runs_etl --state success": "2024-02-01",
        f"xcom add {xcom} 123": "123",
        f"xcom edit {xcom} 456": "456",
        f"xcom get {xcom}": "456",
        "xcom list runs_chain ctl a": "timestamp",
        f"xcom delete {xcom}": "",
        "version --remote": "3.3.2",
    }
    results = run_airflowctl(cluster, tmp_path, *(command.split() for command in commands))
    for (command, expected), (code, output) in zip(commands.items(), results, strict=True):
        assert code == 0 and expected in output, (command, output)
    assert json.loads(results[6][1])[0]["dag_run_id"] == "a:b+c"
    cluster.run("runs_chain", "ctl").wait()
    v2.delete("/dags/runs_chain/dagRuns/ctl")  # others clear this DAG's runs by date
