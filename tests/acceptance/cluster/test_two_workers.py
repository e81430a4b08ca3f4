import pytest
import requests
from support.command import states, wait_for

from orchestrator.broker.celery_app import publisher_app


def flower_tasks(cluster, probe):
    found = cluster.flower("/api/tasks").json().values()
    return [task for task in found if (task["name"] or "").startswith(probe.dag_id)]


def test_both_workers_take_a_run_that_survives_a_kill_and_a_flush(new_cluster, probe):
    cluster = new_cluster(lease=4)
    cluster.start_flower()
    cluster.with_workers("w1", "w2", slots=2)
    probe.hold("part")
    body = """
        with DAG(ID, default_args=AGAIN):
            step("split") >> steps("part", 12) >> step("join")
    """
    run = probe.start(cluster, body)
    probe.wait_for("start", 4, task="part")
    running = [task for task in run.show()["tasks"].values() if task["state"] == "running"]
    assert sorted(task["worker"] for task in running) == ["w1", "w1", "w2", "w2"]
    wait_for(lambda: len(cluster.flower("/api/workers?refresh=1").json()) == 2, "Flower's workers")

    cluster.kill("w1")
    cluster.broker().flushall()
    probe.release()

    ended = run.wait()
    assert set(states(ended).values()) == {"success"}
    retried = [task for task in ended["tasks"].values() if task["tries"] == 2]
    assert [task["worker"] for task in retried] == ["w2", "w2"]
    assert len(probe.journal("start")) == 14 + 2

    def lost():
        return [task for task in flower_tasks(cluster, probe) if task["state"] == "FAILURE"]

    wait_for(lambda: len(lost()) == 2, "Flower to learn of the lost attempts")
    assert all("worker lost" in task["exception"] for task in lost())


def test_flower_shows_true_outcomes_has_a_password_and_can_end_an_attempt(new_cluster, probe):
    cluster = new_cluster()
    cluster.start_flower()
    cluster.with_workers("w1")
    probe.hold("endless")
    probe.fail("bad")
    run = probe.start(cluster, 'with DAG(ID):\n    step("good"), step("bad"), step("endless")')

    def shown():
        return {t["name"].partition(".")[2]: t["state"] for t in flower_tasks(cluster, probe)}

    wanted = {"good": "SUCCESS", "bad": "FAILURE", "endless": "STARTED"}
    wait_for(lambda: shown() == wanted, "the outcomes in Flower")
    for route in ("/", "/api/tasks", "/metrics"):
        assert requests.get(cluster.flower_url + route).status_code == 401
    assert cluster.flower("/metrics").ok

    probe.wait_for("start", task="endless")
    (endless,) = (task for task in flower_tasks(cluster, probe) if task["state"] == "STARTED")
    assert cluster.flower(f"/api/task/revoke/{endless['uuid']}?terminate=true", "POST").ok
    assert "Flower" in run.wait_for("endless", state="failed")["reason"]
    wait_for(lambda: shown()["endless"] == "REVOKED", "the revoked row")


@pytest.mark.long
def test_flower_remembers_only_the_latest_attempts(new_cluster):
    cluster = new_cluster()
    cluster.start_flower()

    def is_listed(number):
        return cluster.flower(f"/api/task/info/attempt{number}").ok

    with publisher_app(cluster.redis.url).events.default_dispatcher("gone@host") as events:
        wait_for(lambda: events.send("task-received", uuid="attempt0") or is_listed(0), "Flower")
        for number in range(1, 10_100):
            events.send("task-received", uuid=f"attempt{number}", name="dag.task")
    wait_for(lambda: is_listed(10_099), "the last attempt")
    assert not is_listed(1)
