"""What `tasks clear` asks, and that it then does no more."""

import subprocess

MARKED = """
    from airflow.sensors.external_task import ExternalTaskMarker

    with DAG(ID):
        names = {{"external_dag_id": ID + "_child", "external_task_id": "wait"}}
        tomorrow = "{{{{ macros.ds_add(ds, 1) }}}}"
        done = ExternalTaskMarker(task_id="done", execution_date=tomorrow, **names)
        step("load") >> step({middle!r}) >> done

    with DAG(ID + "_child"):
        step("before") >> step("wait") >> step("report")
"""


def test_the_question_names_newer_code_and_what_a_marker_leads_to(cluster, probe):
    probe.submit(cluster, MARKED.format(middle="old"))
    child = cluster.trigger(f"{probe.dag_id}_child", logical_date="2024-01-02", run_id="c1")
    run = cluster.trigger(probe.dag_id, logical_date="2024-01-01")
    child.wait(), run.wait()
    probe.submit(cluster, MARKED.format(middle="renamed"))
    clear = ("tasks", "clear", *run.ids, "load", "--downstream")
    assert "The newest is 2: --latest" in cluster.cli(*clear, stdin="n\n", code=2).err

    asked = cluster.cli(*clear, "--latest", stdin="y\n").err
    for part in ("newer code: renamed.", "so removed: old.", "_child c1: wait, report."):
        assert part in asked
    tries = {name: task["tries"] for name, task in child.wait()["tasks"].items()}
    assert tries == {"before": 1, "wait": 2, "report": 2}


def test_a_task_that_fails_while_the_question_waits_is_not_cleared_unseen(cluster, probe):
    probe.fail("all")
    probe.hold("late")
    run = probe.start(cluster, 'with DAG(ID):\n    step("early"), step("late")')
    run.wait_for("early", state="failed")
    with cluster.cli.start("runs", "rerun", *run.ids, stdin=subprocess.PIPE) as rerun:
        assert rerun.stderr.read(len("Clear early?")) == "Clear early?"
        probe.release()
        run.wait()
        rerun.stdin.write("y\n")
        rerun.stdin.close()
        assert "has changed since the preview" in rerun.stderr.read()
    assert rerun.returncode == 2 and run.show()["state"] == "failed"
