import pytest
from support.command import states, write


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sensors")
    (folder / "empty" / "still_empty").mkdir(parents=True)
    write(folder / "a" / "b" / "data.csv", "")
    return folder


@pytest.fixture(scope="module")
def tasks(run_file, folder):
    return run_file("sensor_tasks", airflow=2, folder=str(folder))[0]


@pytest.mark.parametrize(
    ("task", "processes"), [("built_in", 1), ("deferrable", 3), ("subclass", 1), ("inner", 1)]
)
def test_a_command_is_poked_from_one_process_unless_it_is_deferrable(
    tasks, folder, task, processes
):
    pokes = (folder / task).read_text().split()
    assert (len(pokes), len(set(pokes))) == (3, processes)


def test_many_pokes_are_one_try_and_one_start(tasks, folder):
    assert (tasks["built_in"]["state"], tasks["built_in"]["tries"]) == ("success", 1)
    assert len((folder / "starts").read_text().split()) == 1


def test_a_sensor_in_poke_mode_remembers_its_earlier_pokes(tasks):
    assert tasks["remembers"]["return_value"] == tasks["silent"]["return_value"] == 3


@pytest.mark.parametrize(
    ("task", "state", "tries"),
    [
        ("never_fail", "skipped", 1),
        ("soft_error", "failed", 1),
        ("soft_refusal", "skipped", 1),
        ("third_code", "failed", 1),
        ("timeout", "failed", 1),
        ("execution_timeout", "failed", 2),
        ("empty_folder", "skipped", 1),
        ("deep_glob", "success", 1),
    ],
)
def test_a_sensor_ends_as_its_arguments_say(tasks, task, state, tries):
    assert (tasks[task]["state"], tasks[task]["tries"]) == (state, tries)


def test_sensors_for_a_time_wake_for_it_whatever_their_interval(tasks):
    names = ["moving_target", "templated_target", "wait", "midnight", "midnight_async", "delta"]
    assert {tasks[name]["state"] for name in [*names, "tuesday"]} == {"success"}
    assert tasks["delta_async"]["return_value"] is True


def test_waiting_sensors_leave_the_only_slot_to_the_task_that_they_wait_for(orchestrator, tmp_path):
    dag = f"""
        from airflow.providers.standard.operators.bash import BashOperator
        from airflow.providers.standard.sensors.filesystem import FileSensor
        from airflow.sdk import DAG

        with DAG("crowd", default_args={{"poke_interval": 1, "priority_weight": 9}}):
            FileSensor.partial(task_id="mapped").expand(filepath=["{tmp_path}/made"] * 3)
            for number in range(3):
                FileSensor(task_id=f"plain_{{number}}", filepath="{tmp_path}/made")
            BashOperator(task_id="make", bash_command="touch {tmp_path}/made", priority_weight=1)
    """
    run = orchestrator.run(write(tmp_path / "crowd.py", dag), "--slots", 1)
    assert list(states(run).values()) == ["success"] * 7


def test_tasks_test_pokes_in_place_and_logs_each_poke(orchestrator, tmp_path):
    dag = f"""
        from airflow.providers.standard.sensors.bash import BashSensor
        from airflow.sdk import DAG

        with DAG("tried"):
            command = "cd {tmp_path}; echo >> pokes; test $(wc -l < pokes) = 3"
            BashSensor(task_id="wait", bash_command=command, poke_interval=0, mode="reschedule")
    """
    log = orchestrator("tasks", "test", "tried", "wait", "--dags", write(tmp_path / "d.py", dag))
    assert all(f"Poke {number}:" in log.text for number in (1, 2, 3))


@pytest.mark.parametrize(
    ("argument", "cause"),
    [("mode='reshedule'", "Did you mean 'reschedule'"), ("timeout='20'", "timeout must be")],
)
def test_a_bad_argument_is_refused_when_the_file_loads(orchestrator, tmp_path, argument, cause):
    dag = f"""
        from airflow import DAG
        from airflow.sensors.filesystem import FileSensor

        FileSensor(task_id="wait", filepath="x", {argument}, dag=DAG("bad", schedule=None))
    """
    assert cause in orchestrator("check", write(tmp_path / "bad.py", dag), code=2).text
