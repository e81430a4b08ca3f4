"""Flower's buttons for a worker, and draining one of two that have the same name."""

from support.command import wait_for

ONE_TASK = 'with DAG(ID):\n    step("only")'


def test_flower_can_take_a_queue_from_a_teams_worker_and_is_told_what_it_cannot_do(
    new_cluster, probe
):
    cluster = new_cluster()
    token = cluster.new_token("own", "worker", team="admin")
    cluster.with_workers("w@host", ORCHESTRATOR_TOKEN=token).start_flower()
    probe.submit(cluster, ONE_TASK)
    wait_for(
        lambda: "w@host" in cluster.flower("/api/workers?refresh=1").json(), "Flower to see it"
    )

    def press(button, **data):
        return cluster.flower(f"/api/worker/{button}/w@host", "POST", data=data)

    grown = press("pool/grow", n=1)
    assert not grown.ok and "--slots" in grown.text
    assert "does not serve" in press("queue/cancel-consumer", queue="other").text

    assert press("queue/cancel-consumer", queue="admin/default").ok
    wait_for(lambda: cluster.api("GET", "/workers")[0]["queues"] == [], "the queue to go")
    run = cluster.trigger(probe.dag_id)
    wait_for(lambda: "none serves the queue 'default'" in run.explain("only"), "an explanation")
    assert press("queue/add-consumer", queue="default").ok
    assert run.wait()["state"] == "success"
    assert "Traceback" not in cluster.services["w@host"].output()


def test_of_two_workers_with_one_name_one_drains(new_cluster):
    cluster = new_cluster()
    settings = {"ORCHESTRATOR_URL": cluster.url, "ORCHESTRATOR_TOKEN": cluster.worker_token}
    twins = [cluster.start(name, "worker", "--name", "twin", **settings) for name in "ab"]
    wait_for(lambda: len(cluster.api("GET", "/workers")) == 2, "both to sign on")
    assert "go on: twin:" in cluster.cli("workers", "drain", "twin", "--wait").err
    wait_for(lambda: any(twin.exit_code == 0 for twin in twins), "one to exit")
    assert cluster.consuming() == {"twin"}
