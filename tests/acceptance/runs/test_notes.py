"""Notes on runs and task instances."""

import pytest
from support.command import write

CODE = """
    from airflow.sdk import DAG, task

    with DAG("noted", max_active_runs=1):
        task(lambda n: n, task_id="each").expand(n=[1, 2])
    with DAG("noted_stuck", max_active_runs=1):
        task(print, task_id="only", queue="noted_unserved")()
"""
MARKUP = "<b>late</b>\n\x1b[31msee ops"


@pytest.fixture(scope="module")
def run(cluster, tmp_path_factory):
    write((folder := tmp_path_factory.mktemp("noted")) / "noted.py", CODE)
    cluster.submit(folder)
    (started := cluster.trigger("noted", run_id="first", note="at the start")).wait()
    return started


def test_notes_are_shown_as_text_outlast_a_clear_and_can_be_removed(cluster, run):
    assert run.show()["note"] == "at the start"
    cluster.cli("runs", "note", *run.ids, MARKUP)
    cluster.cli("tasks", "note", *run.ids, "each[1]", "<i>slow</i>")
    run.command("clear")
    report = run.wait()
    assert report["note"] == MARKUP and report["tasks"]["each[1]"]["tries"] == 2
    assert [task.get("note") for task in report["tasks"].values()] == [None, "<i>slow</i>"]

    shown = cluster.cli("runs", "show", *run.ids).out
    assert "Note: <b>late</b>\n  " in shown and "Note on each[1]: <i>slow</i>" in shown
    assert "\x1b" not in shown
    assert "&lt;b&gt;late" in cluster.page(run.route).text
    assert "&lt;i&gt;slow" in cluster.page("/dags/noted/panel?run=first&task=each&index=1").text

    cluster.api("PUT", f"{run.route}/note", {"note": ""})
    assert run.show()["note"] is None
    done = [(e["action"], e["detail"]) for e in cluster.api("GET", "/audit", target="noted")]
    assert {("set note", None), ("set note", "each[1]"), ("remove note", None)} <= set(done)


@pytest.mark.parametrize(
    ("route", "note", "status", "told"),
    [
        ("/note", "x" * 1001, 400, "1,000 characters"),
        ("/tasks/each/note", "x", 400, "is mapped"),
        ("/tasks/eachh/note", "x", 404, "Did you mean 'each'"),
    ],
)
def test_a_bad_note_is_refused(cluster, run, route, note, status, told):
    answer = cluster.request("PUT", run.route + route, {"note": note})
    assert answer.status_code == status and told in answer.text


def test_a_task_takes_a_note_before_its_run_starts(cluster, run):
    (ahead := cluster.trigger("noted_stuck")).wait_for("only", state="scheduled")
    queued = cluster.trigger("noted_stuck")
    cluster.api("PUT", f"{queued.route}/tasks/only/note", {"note": "early"})
    ahead.command("cancel")
    queued.wait_for("only", state="scheduled", note="early")
    queued.command("cancel")
