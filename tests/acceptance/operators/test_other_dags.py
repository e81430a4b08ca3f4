import pytest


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
        ("no_run", "failed", "ExternalTaskSensor gave up after its timeout"),
    ],
)
def test_any_other_ending_names_its_cause(tasks, task, state, cause):
    assert tasks[task]["state"] == state
    assert cause in tasks[task]["reason"]
