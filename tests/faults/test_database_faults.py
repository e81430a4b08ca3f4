import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cluster import DEFAULT_LIST
from support.command import states, wait_for
from support.faults import ALL_RAN_ONCE, frozen, let_it_last, outcomes, stopped
from support.relay import Relay
from support.stage import is_alive

TWO_LINES = """
    with DAG(ID):
        step("ends") >> step("after"), step("goes_on")
"""


def start_two(cluster, stage):
    stage.hold("ends", "goes_on")
    run = stage.start(cluster, TWO_LINES)
    stage.wait_for("start", 2)
    return run


def assert_no_harm(cluster, stage, run):
    cluster.wait_until_healthy()
    stage.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE and len(stage.journal("start")) == 3
    assert all(cluster.services[name].exit_code is None for name in ("w1", "coordinator", "server"))


@pytest.mark.parametrize("leases", [0, 1, 4], ids=["a restart", "one lease", "four leases"])
def test_an_outage_kills_no_task_and_loses_no_outcome(sturdy, stage, leases):
    run = start_two(sturdy, stage)
    with stopped(sturdy.postgres):
        stage.release("ends")
        stage.wait_for("end")
        assert "Cannot reach Postgres" in sturdy.cli("runs", "list", stage.dag_id, code=3).err
        let_it_last(leases)
    assert_no_harm(sturdy, stage, run)


def test_calls_to_a_frozen_database_fail_by_a_deadline_and_all_recovers(sturdy, stage):
    run = start_two(sturdy, stage)
    with frozen(sturdy.postgres.pid, children=True):
        stage.release("ends")
        assert sturdy.health()["database"] == "unreachable"
        assert sturdy.request("GET", run.route).status_code == 503
    assert_no_harm(sturdy, stage, run)


@pytest.mark.parametrize(
    "statements",
    [(b"SET state='running'",), (b"INSERT INTO attempts", b"COMMIT")],
    ids=["claim", "outcome"],
)
def test_a_commit_whose_reply_is_lost_counts_once(sturdy, stage, statements):
    with Relay(sturdy.postgres.port) as relay:
        url = relay.in_place_of(sturdy.postgres.url)
        sturdy.with_workers("far", queues="far", ORCHESTRATOR_DATABASE_URL=url)
        stage.submit(sturdy, 'with DAG(ID):\n    step("first", 7, queue="far") >> step("second")')
        relay.lose_the_reply_to(*statements)
        ended = (run := sturdy.trigger(stage.dag_id)).wait()
        assert relay.replies_lost == 1
        sturdy.retire("far")
    assert outcomes(ended) == ALL_RAN_ONCE and len(stage.journal("start")) == 2
    assert ended["tasks"]["first"]["return_value"] == 7 and run.log("first").count("began") == 1


def test_clearing_marking_and_cancelling_in_a_loop_deadlocks_nothing(sturdy, stage):
    run = stage.start(sturdy, 'with DAG(ID):\n    steps("wide", 60) >> step("last")')
    stage.wait_for("start")

    def meddle(seed):
        rng = random.Random(seed)
        for _ in range(25):
            target = {"task": "wide", "map_index": rng.randrange(60), "downstream": True}
            choices = [("clear", target), ("mark", target | {"state": "failed"}), ("cancel", None)]
            ((action, body),) = rng.choices(choices, [6, 3, 1])
            assert sturdy.request("POST", f"{run.route}/{action}", body).status_code in (200, 409)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(meddle, range(3)))
    run.command("clear", only_failed=True)
    assert set(states(run.wait()).values()) == {"success"}
    assert "Traceback" not in sturdy.services["coordinator"].output()


def test_queued_tasks_never_start_after_a_cancel(sturdy, stage):
    stage.hold("all")
    run = stage.start(sturdy, 'with DAG(ID):\n    steps("each", 10)')
    stage.wait_for("start", 2)
    run.command("cancel")
    wait_for(lambda: not sturdy.broker().llen(DEFAULT_LIST), "the stale messages to be taken")
    stage.release()
    sturdy.trigger(stage.dag_id).wait()
    assert len(stage.journal("start", run=run.run_id)) == 2


def test_a_mark_that_races_a_failure_has_one_winner_and_the_rest_agrees(sturdy, stage):
    stage.fail("racing")
    stage.submit(sturdy, 'with DAG(ID):\n    step("racing") >> step("after")')
    for round_ in range(1, 7):
        stage.hold("racing")
        run = sturdy.trigger(stage.dag_id)
        stage.wait_for("start", round_, task="racing")
        stage.release()
        run.command("mark", task="racing", state="success")
        assert states(run.wait()) == {"racing": "success", "after": "success"}


def test_a_hundred_tasks_at_once_need_only_a_few_connections(new_cluster, stage):
    cluster = new_cluster(postgres={"max_connections": "30"}).with_workers("a", "b", slots=50)
    stage.hold("all")
    run = stage.start(cluster, 'with DAG(ID, max_active_tasks=100):\n    steps("each", 100)')
    stage.wait_for("start", 100)
    stage.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE
    assert not any("Cannot reach" in service.output() for service in cluster.services.values())


def test_a_worker_that_has_lost_postgres_for_good_is_given_up_in_the_end(sturdy, stage):
    with Relay(sturdy.postgres.port) as relay:
        url = relay.in_place_of(sturdy.postgres.url)
        shortest = {"ORCHESTRATOR_DATABASE_URL": url, "ORCHESTRATOR_LEASE_SECONDS": 3}
        sturdy.with_workers("far", queues="far", **shortest)
        stage.hold("only")
        run = stage.start(sturdy, 'with DAG(ID):\n    step("only", queue="far")')
        (started,) = stage.wait_for("start")
        relay.cut()
        assert "worker lost" in run.wait(seconds=150)["tasks"]["only"]["reason"]
        assert not is_alive(started["pid"])
        sturdy.kill("far")
