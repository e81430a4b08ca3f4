"""Pausing a DAG, and the choice of Airflow's version that unpausing may need."""

import os
import pty
from datetime import UTC, datetime, timedelta

from support.command import states, wait_for

DAILY = """\
from datetime import datetime
from airflow import DAG
from airflow.decorators import task
with DAG({!r}, schedule="@daily", start_date=datetime(2024, 3, 1), catchup=False, {}):
    task(lambda ds=None: ds, task_id="day")()
"""


def test_pausing_stops_a_run_between_two_tasks_and_says_so(cluster, probe):
    probe.hold("extract")
    run = probe.start(cluster, "with DAG(ID):\n    step('extract') >> step('drop_and_swap')")
    probe.wait_for("start", task="extract")
    cluster.cli("dags", "pause", probe.dag_id)
    probe.release()
    run.wait_for("extract", state="success")
    assert cluster.trigger(probe.dag_id).wait()["state"] == "success"
    assert states(run.show())["drop_and_swap"] == "pending"
    assert "the DAG is paused" in run.explain("drop_and_swap")
    cluster.cli("dags", "unpause", probe.dag_id)
    assert run.wait()["state"] == "success"


def test_a_run_that_another_dag_triggers_waits_for_the_pause_to_end(cluster, probe):
    body = """
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
        with DAG(ID + "_child"):
            step("inner")
        with DAG(ID):
            TriggerDagRunOperator(task_id="go", trigger_dag_id=ID + "_child", trigger_run_id="one")
    """
    assert probe.start(cluster, body).wait()["state"] == "success"
    child = cluster.run(f"{probe.dag_id}_child", "one")
    assert "the DAG is paused" in child.explain("inner") and child.show()["state"] == "queued"
    cluster.cli("dags", "unpause", child.dag_id)
    assert child.wait()["state"] == "success"


def days_back(cluster, dag_id):
    """How far the day that its only run loaded lies before the day on which that was made."""
    (made,) = wait_for(lambda: cluster.runs(dag_id), "a run")
    day = cluster.run(dag_id, made["run_id"]).wait()["tasks"]["day"]["return_value"]
    loaded = datetime.fromisoformat(day).replace(tzinfo=UTC)
    return (datetime.fromisoformat(made["queued_at"]) - loaded) // timedelta(days=1)


def test_a_script_must_say_which_airflow_before_a_guess_picks_the_day(cluster, probe):
    probe.file.write_text(DAILY.format(probe.dag_id, ""))
    cluster.submit(probe.file, "--name", probe.dag_id)
    refused = cluster.cli("dags", "unpause", probe.dag_id, "--yes", code=2).err
    assert "As Airflow 2: 1 run" in refused and "As Airflow 3: 1 run" in refused
    assert cluster.request("PATCH", f"/dags/{probe.dag_id}", {"paused": False}).status_code == 409
    assert cluster.api("GET", f"/dags/{probe.dag_id}")["paused"]

    cluster.cli("dags", "unpause", probe.dag_id, "--airflow", 3)
    assert days_back(cluster, probe.dag_id) == 0
    probe.file.write_text(DAILY.format(probe.dag_id, "tags=['edited']"))
    cluster.submit(probe.file, "--name", probe.dag_id)
    assert cluster.api("GET", f"/dags/{probe.dag_id}")["airflow"] == 3
    again = cluster.cli("dags", "unpause", probe.dag_id, "--airflow", 2, code=2)
    assert "submit it with --airflow 2" in again.err


def test_a_backfill_waits_for_the_choice_too_and_leaves_the_dag_paused(cluster, probe):
    probe.file.write_text(DAILY.format(probe.dag_id, ""))
    cluster.submit(probe.file)
    backfill = ("dags", "backfill", probe.dag_id, "--from", "2024-03-05", "--to", "2024-03-05")
    assert "--airflow 2 or --airflow 3" in cluster.cli(*backfill, code=2).err
    cluster.cli(*backfill, "--airflow", 3)
    (run,) = cluster.runs(probe.dag_id)
    assert run["data_interval"] == [run["logical_date"]] * 2
    assert cluster.api("GET", f"/dags/{probe.dag_id}")["paused"]


def test_a_dag_that_starts_unpaused_waits_for_the_choice_which_a_terminal_asks_for(cluster, probe):
    probe.file.write_text(DAILY.format(probe.dag_id, "is_paused_upon_creation=False"))
    assert "--airflow 2|3" in cluster.submit(probe.file).err
    wait_for(lambda: not cluster.sql("SELECT 1 FROM events WHERE dag_id = %s", probe.dag_id))
    assert cluster.runs(probe.dag_id) == []
    assert "--airflow 2|3" in cluster.api("GET", f"/dags/{probe.dag_id}")["problem"]

    keyboard, terminal = pty.openpty()
    with cluster.cli.start("dags", "unpause", probe.dag_id, stdin=terminal) as asking:
        os.write(keyboard, b"2\n")
        assert "Which is it for?" in asking.communicate()[1]
    os.close(keyboard), os.close(terminal)
    assert days_back(cluster, probe.dag_id) == 1
    assert cluster.api("GET", f"/dags/{probe.dag_id}")["problem"] is None


def test_a_choice_that_does_not_load_leaves_the_question_open(cluster, probe):
    hidden = "**{'concur' + 'rency': 4}"
    probe.file.write_text(DAILY.format(probe.dag_id, hidden))
    cluster.submit(probe.file)
    refused = cluster.cli("dags", "unpause", probe.dag_id, "--airflow", 3, code=2)
    assert "does not load as Airflow 3" in refused.err and cluster.runs(probe.dag_id) == []
    cluster.cli("dags", "unpause", probe.dag_id, "--airflow", 2)
    assert days_back(cluster, probe.dag_id) == 1
