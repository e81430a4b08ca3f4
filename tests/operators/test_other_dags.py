import pytest
from support.command import write


@pytest.fixture(scope="module")
def tasks(run_file):
    return run_file("parent_and_child", "--dag", "parent", "--slots", 2)[0]


def test_waiting_for_another_dag_leaves_it_the_slots(tasks):
    names = ["waits", "resets", "sees_run", "sees_mapped_task", "sees_group", "passes_an_id_on"]
    assert {(tasks[name]["state"], tasks[name]["tries"]) for name in names} == {("success", 1)}
    assert tasks["run_id"]["return_value"] == "manual__2024-03-05T00:00:00+00:00"


@pytest.mark.parametrize(
    ("task", "state", "cause"),
    [
        ("taken", "failed", "reset_dag_run"),
        ("gives_way", "skipped", "manual__2024-03-05"),
        ("date_taken", "skipped", "manual__2024-03-05"),
        ("unknown", "failed", "chlid"),
        ("child_fails", "failed", "of child is failed"),
        ("sees_failure", "failed", "failed_states"),
        ("skips_on_failure", "skipped", "skipped_states"),
        ("misspelt", "failed", "Did you mean 'outer.inner.work'"),
        ("no_run", "failed", "timeout"),
    ],
)
def test_any_other_ending_names_its_cause(tasks, task, state, cause):
    assert tasks[task]["state"] == state
    assert cause in tasks[task]["reason"]


def test_a_marker_warns_that_clearing_does_not_follow_it(orchestrator, tmp_path):
    dag = """
        from airflow import DAG
        from airflow.sensors.external_task import ExternalTaskMarker

        with DAG("marked", schedule=None):
            ExternalTaskMarker(task_id="mark", external_dag_id="other", external_task_id="load")
    """
    done = orchestrator("run", write(tmp_path / "marked.py", dag))
    assert "does not clear 'load' in 'other'" in done.text
