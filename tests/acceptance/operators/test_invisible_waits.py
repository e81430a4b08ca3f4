import pytest
from support.command import wait_for


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("waits")


@pytest.fixture(scope="module")
def tasks(run_file, folder):
    options = ("--dag", "surrounded_waits", "--slots", 8)
    return run_file("surrounded_waits", *options, airflow=2, env={"WAITS_FOLDER": folder})[0]


@pytest.mark.parametrize("task", ["hooks", "callback", "mapped"])
def test_what_ran_before_a_wait_is_still_in_memory_after_it(tasks, task):
    assert {each["state"] for name, each in tasks.items() if name.startswith(task)} == {"success"}


@pytest.mark.parametrize("task", ["wrapped", "macro", "two_moments"])
def test_code_around_a_wait_runs_once(tasks, folder, task):
    assert tasks[task]["state"] == "success"
    assert len((folder / f"{task}.log").read_text().split()) == 1


@pytest.mark.parametrize("task", ["rendered", "loaded"])
def test_a_sensor_goes_on_with_the_arguments_that_it_began_with(tasks, task):
    assert tasks[task]["state"] == "success"


def test_a_deferrable_sensor_calls_the_execute_complete_of_its_subclass(tasks):
    assert tasks["completing"]["return_value"] is True


def test_a_task_that_waits_counts_towards_its_limit(tasks, folder):
    assert (folder / "turns.log").read_text().split() == ["in", "out", "in", "out"]


def test_other_tasks_see_a_waiting_sensor_as_running(tasks):
    assert tasks["move"]["return_value"] == ["running"]


def test_a_secret_that_a_sensor_carries_is_stored_sealed_and_stays_masked(cluster, probe):
    key, secret = f"{probe.dag_id}_password", "carried-hunter2"
    cluster.cli("variables", "set", key, secret)
    body = """
        from airflow.providers.standard.sensors.filesystem import FileSensor
        with DAG(ID):
            path = FOLDER + "/{{ var.value.get(dag.dag_id ~ '_password') }}"
            FileSensor(task_id="wait", filepath=path, poke_interval=0.2)
    """
    run = probe.start(cluster, body)
    wait_for(lambda: "Poke 3" in str(run.log("wait")), "a third poke")
    stored = cluster.sql("SELECT carried, resumption FROM task_instances WHERE carried IS NOT NULL")
    assert stored and secret not in str(stored)
    (probe.folder / secret).touch()
    assert run.wait()["state"] == "success" and secret not in str(run.log("wait"))
