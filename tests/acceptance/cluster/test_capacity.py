import pytest
from support.cluster import DEFAULT_LIST, Cluster
from support.command import states, wait_for


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("three")) as cluster:
        yield cluster.with_workers("w1", "w2", "w3")


@pytest.mark.parametrize(
    ("dag_options", "task_options", "runs", "most"),
    [
        ("", "pool=ID", 2, 5),
        ("", "pool=ID, pool_slots=2", 2, 2),
        ("max_active_tasks=3", "", 1, 3),
        ("", "max_active_tis_per_dag=4", 3, 4),
        ("", "max_active_tis_per_dagrun=2", 3, 6),
        ("max_active_runs=2, max_active_tasks=1", "", 4, 2),
    ],
)
def test_a_limit_is_reached_and_never_passed(three, probe, dag_options, task_options, runs, most):
    three.api("PATCH", "/pools", {probe.dag_id: {"slots": 5}})
    probe.hold("all")
    probe.submit(
        three, f"with DAG(ID, {dag_options}):\n    steps('each', 12, 0.03, {task_options})"
    )
    started = [three.trigger(probe.dag_id) for _ in range(runs)]
    probe.wait_for("start", most)
    probe.release()
    assert {run.wait()["state"] for run in started} == {"success"}
    assert probe.most_at_once() == most


def test_a_small_run_overtakes_five_thousand_ready_tasks(three, probe):
    body = """
        with DAG(ID + "_big", max_active_tasks=64):
            steps("bulk", 5000)
        with DAG(ID):
            chain(*(step(f"small_{n}") for n in range(5)))
    """
    probe.submit(three, body)
    big = three.trigger(f"{probe.dag_id}_big")
    probe.wait_for("end", 20, task="bulk")
    small = three.trigger(probe.dag_id)
    ended_before = len(probe.journal("end"))
    assert small.wait()["state"] == "success"
    order = [entry["task"] for entry in probe.journal("end")]
    big.command("cancel")
    assert order.index("small_4") - ended_before < 500


def test_a_small_run_is_next_in_redis_though_another_has_messages_waiting(three, probe):
    body = """
        with DAG(ID + "_big", max_active_tasks=64):
            steps("bulk", 20)
        with DAG(ID):
            step("small")
    """
    probe.hold("bulk")
    probe.submit(three, body)
    big = three.trigger(f"{probe.dag_id}_big")
    probe.wait_for("start", 12)
    small, redis = three.trigger(probe.dag_id), three.broker()
    wait_for(lambda: redis.llen(DEFAULT_LIST) >= 7)
    assert b".small" in redis.lindex(DEFAULT_LIST, -1)
    probe.release()
    assert big.wait()["state"] == small.wait()["state"] == "success"


def test_the_heaviest_ready_task_goes_first(three, probe):
    body = """
        with DAG(ID, max_active_tasks=1):
            for weight in (2, 9, 5):
                step(f"weight_{weight}", priority_weight=weight)
    """
    probe.start(three, body).wait()
    assert [entry["task"][-1] for entry in probe.journal("start")] == ["9", "5", "2"]


def test_what_can_never_run_says_why_holds_nobody_up_and_runs_once_that_is_mended(three, probe):
    body = """
        with DAG(ID + "_blocked", default_args={"priority_weight": 100}):
            steps("flood", 1000, queue="nobody")
        with DAG(ID):
            step("no_pool", pool=ID), step("too_big", pool=ID, pool_slots=2)
            step("no_worker", queue=ID), step("free")
    """
    probe.submit(three, body)
    blocked, run = three.trigger(f"{probe.dag_id}_blocked"), three.trigger(probe.dag_id)
    run.wait_for("free", state="success")
    assert "does not exist" in run.explain("no_pool")
    assert "no worker serves the queue" in run.explain("no_worker")
    three.cli("pools", "set", probe.dag_id, 1)
    run.wait_for("no_pool", state="success")
    assert "needs 2 slots" in run.explain("too_big")
    three.cli("pools", "set", probe.dag_id, 2)
    three.start_worker("special", queues=probe.dag_id)
    assert run.wait()["tasks"]["no_worker"]["worker"] == "special"
    blocked.command("cancel")


def test_a_drained_worker_finishes_what_it_runs_takes_nothing_new_and_goes(three, probe):
    three.with_workers("leaving", slots=2, queues=probe.dag_id)
    probe.hold("first")
    run = probe.start(
        three, "with DAG(ID, default_args={'queue': ID}):\n    step('first') >> step('next')"
    )
    probe.wait_for("start")
    three.cli("workers", "drain", "leaving")
    (listed,) = (w for w in three.cli("workers", "list", "--json").json if w["name"] == "leaving")
    assert [listed[key] for key in ("status", "running", "slots")] == ["draining", 1, 2]
    probe.release()
    wait_for(lambda: three.services["leaving"].exit_code == 0, "the worker to exit")
    wait_for(lambda: "no worker serves the queue" in run.explain("next"), "the next task to wait")
    assert states(run.show())["first"] == "success" and not probe.journal(task="next")
    assert "leaving" not in three.cli("workers", "list").out


@pytest.mark.parametrize(
    "sensor",
    [
        "PythonSensor(task_id=n, python_callable=is_made, poke_interval=0.2)",
        'PythonSensor(task_id=n, python_callable=is_made, poke_interval=3, mode="reschedule")',
        'FileSensor(task_id=n, filepath=FOLDER + "/made", poke_interval=3)',
    ],
    ids=["poke", "reschedule", "built-in"],
)
def test_two_hundred_sensors_on_four_slots_do_not_hold_up_what_they_wait_for(three, probe, sensor):
    if "four" not in three.services:
        three.with_workers("four", slots=4, queues="four")
    body = f"""
        from airflow.providers.standard.sensors.filesystem import FileSensor
        from airflow.providers.standard.sensors.python import PythonSensor
        is_made = lambda: os.path.exists(FOLDER + "/made")
        with DAG(ID, max_active_tasks=500, default_args={{"queue": "four", "priority_weight": 9}}):
            for n in map("sensor{{}}".format, range(200)):
                {sensor}
        with DAG(ID + "_maker"):
            task(lambda: open(FOLDER + "/made", "w").close(), task_id="make", queue="four")()
    """
    waiting = probe.start(three, body)
    wait_for(lambda: sum(task["tries"] for task in waiting.show()["tasks"].values()) >= 3)
    assert three.trigger(f"{probe.dag_id}_maker").wait()["state"] == "success"
    ended = waiting.wait()
    assert {(task["state"], task["tries"]) for task in ended["tasks"].values()} == {("success", 1)}
