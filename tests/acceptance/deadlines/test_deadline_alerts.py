"""A run that has not succeeded by its deadline raises the alert, once, as in Airflow 3."""

import json

from support.command import CASES, wait_for

CASE = CASES / "deadlines"
RECORDED = json.loads((CASE / "airflow3.json").read_text())
DATE = "2024-03-05T00:00:00+00:00"


def alerts_in(file):
    found = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
    return sorted(found, key=lambda alert: alert["label"])


def test_run_raises_the_recorded_alerts(orchestrator, tmp_path):
    environment = {"ALERTS": tmp_path / "alerts", "AIRFLOW_VAR_GRACE": 90}
    run = orchestrator.run(CASE, "--date", DATE, env=environment)
    assert run["state"] == "success"
    assert alerts_in(tmp_path / "alerts") == list(RECORDED.values())


def test_a_cluster_raises_them_too_and_shows_what_was_missed(cluster, new_folder, tmp_path):
    files = {str(path.relative_to(CASE)): path.read_text() for path in CASE.glob("*/*.py")}
    parts, alerts = "plugins/deadline_parts.py", tmp_path / "alerts"
    files[parts] = files[parts].replace('os.environ["ALERTS"]', repr(str(alerts)))
    cluster.submit(new_folder(files).path)
    unset = cluster.trigger("month_end", logical_date="2024-02-01")
    wait_for(lambda: len(alerts_in(alerts)) == len(RECORDED) - 1)
    wait_for(lambda: any(each["error"] for each in unset.show()["deadlines"]))
    shown = cluster.cli("runs", "show", *unset.ids).out
    assert "raises no alert: The variable 'grace' does not exist" in shown
    assert "The deadline 'books' was missed, at 2024-03-31 18:00:00 UTC." in shown
    assert "was missed, at 2024-03-31 18:00:00 UTC." in cluster.page(unset.route).text

    alerts.unlink()
    cluster.cli("variables", "set", "grace", "90")
    cluster.trigger("month_end", logical_date=DATE)
    wait_for(lambda: len(alerts_in(alerts)) == len(RECORDED))
    assert alerts_in(alerts) == list(RECORDED.values())


def test_a_run_that_is_late_queued_or_failed_alerts_once_and_one_on_time_does_not(cluster, probe):
    body = """
        from airflow.sdk import DeadlineAlert, DeadlineReference, SyncCallback

        def alert(context):
            with open(f"{FOLDER}/alerts", "a") as file:
                print(context["dag_run"]["dag_id"], context["dag_run"]["state"], file=file)

        def add(name, seconds, **options):
            queued = DeadlineReference.DAGRUN_QUEUED_AT
            deadline = DeadlineAlert(queued, timedelta(seconds=seconds), SyncCallback(alert))
            with DAG(f"{ID}_{name}", deadline=deadline, **options):
                EmptyOperator(task_id=name) if name == "prompt" else step(name)

        from airflow.providers.standard.operators.empty import EmptyOperator
        add("slow", 2)
        add("queued", 2, max_active_runs=0)
        add("broken", 2)
        add("prompt", 5)
        add("cleared", 3600)
    """
    probe.hold("slow")
    probe.fail("broken")
    probe.submit(cluster, body)
    names = ("broken", "queued", "slow", "prompt")
    runs = {name: cluster.trigger(f"{probe.dag_id}_{name}") for name in names}
    wait_for(lambda: runs["prompt"].show()["deadlines"][0]["missed"] is False)
    probe.release()
    assert runs["slow"].wait()["deadlines"][0]["missed"]
    (alerts := probe.folder / "alerts").touch()
    wait_for(lambda: len(alerts.read_text().splitlines()) >= 3)
    raised = sorted(line.split("_")[-1].split() for line in alerts.read_text().splitlines())
    assert [name for name, _ in raised] == ["broken", "queued", "slow"]
    assert [state for _, state in raised[1:]] == ["queued", "running"]
    runs["queued"].command("cancel")

    (cleared := cluster.trigger(f"{probe.dag_id}_cleared")).wait()
    cleared.command("clear", task="cleared")
    assert cleared.wait()["deadlines"][0]["missed"] is False
