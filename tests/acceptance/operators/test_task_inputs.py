import pytest


@pytest.fixture(scope="module")
def run(run_file):
    env = {
        "AIRFLOW_VAR_REGION": "from the environment",
        "AIRFLOW_VAR_API_TOKEN": "t0ken-value",
        "AIRFLOW_CONN_DW": "postgres://ann:pa55word@db.test/sales?sslmode=require",
        "AIRFLOW__TEAM__SIZE": "4",
    }
    return run_file("input_tasks", env=env)


def test_the_environment_wins_over_what_is_stored(run):
    expected = ["from the environment", {"rows": 3}, None, "require", 4]
    assert run[0]["read"]["return_value"] == expected


def test_secrets_from_the_environment_are_masked(run):
    assert "token *** password ***" in run[1]


def test_a_dataclass_from_the_dags_own_file_reaches_the_next_task(run):
    assert run[0]["receive"]["return_value"] == 7
