import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.cluster import DEFAULT_LIST
from support.command import states, wait_for
from support.faults import ALL_RAN_ONCE, frozen, let_it_last, outcomes, stopped
from support.probe_bundle import is_alive
from support.relay import Relay

TWO_LINES = """
    with DAG(ID):
        step("ends") >> step("after"), step("goes_on")
"""


def start_two(cluster, probe):
    probe.hold("ends", "goes_on")
    run = probe.start(cluster, TWO_LINES)
    probe.wait_for("start", 2)
    return run


def assert_no_harm(cluster, probe, run):
    cluster.wait_until_healthy()
    probe.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE and len(probe.journal("start")) == 3
    assert all(cluster.services[name].exit_code is None for name in ("w1", "coordinator", "server"))


@pytest.mark.parametrize("leases", [0, 1, 4], ids=["a restart", "one lease", "four leases"])
def test_an_outage_kills_no_task_and_loses_no_outcome(fault_cluster, probe, leases):
    run = start_two(fault_cluster, probe)
    with stopped(fault_cluster.postgres):
        probe.release("ends")
        probe.wait_for("end")
        assert (
            "Cannot reach Postgres" in fault_cluster.cli("runs", "list", probe.dag_id, code=3).err
        )
        let_it_last(leases)
    assert_no_harm(fault_cluster, probe, run)


def test_calls_to_a_frozen_database_fail_by_a_deadline_and_all_recovers(fault_cluster, probe):
    run = start_two(fault_cluster, probe)
    with frozen(fault_cluster.postgres.pid, children=True):
        probe.release("ends")
        assert fault_cluster.health()["database"] == "unreachable"
        assert fault_cluster.request("GET", run.route).status_code == 503
    assert_no_harm(fault_cluster, probe, run)


@pytest.mark.parametrize(
    "statements",
    [(b"EXECUTE for_a_set", b'"message_id"'), (b"EXECUTE for_a_set", b'"held"')],
    ids=["claim", "outcome"],
)
def test_a_commit_whose_reply_is_lost_counts_once(fault_cluster, probe, statements):
    with Relay(fault_cluster.postgres.port) as relay:
        url = relay.in_place_of(fault_cluster.postgres.url)
        server = fault_cluster.start_other_server("far-server", ORCHESTRATOR_DATABASE_URL=url)
        fault_cluster.with_workers("far", queues="far", ORCHESTRATOR_URL=server)
        probe.submit(
            fault_cluster, 'with DAG(ID):\n    step("first", 7, queue="far") >> step("second")'
        )
        relay.lose_the_reply_to(*statements)
        ended = (run := fault_cluster.trigger(probe.dag_id)).wait()
        assert relay.replies_lost == 1
        fault_cluster.retire("far")
    assert outcomes(ended) == ALL_RAN_ONCE and len(probe.journal("start")) == 2
    assert ended["tasks"]["first"]["return_value"] == 7 and run.log("first").count("began") == 1


def test_clearing_marking_and_cancelling_in_a_loop_deadlocks_nothing(fault_cluster, probe):
    run = probe.start(fault_cluster, 'with DAG(ID):\n    steps("wide", 60) >> step("last")')
    probe.wait_for("start")

    def meddle(seed):
        rng = random.Random(seed)
        for _ in range(25):
            target = {"task": "wide", "map_index": rng.randrange(60), "downstream": True}
            choices = [("clear", target), ("mark", target | {"state": "failed"}), ("cancel", None)]
            ((action, body),) = rng.choices(choices, [6, 3, 1])
            assert fault_cluster.request("POST", f"{run.route}/{action}", body).status_code in (
                200,
                409,
            )

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(meddle, range(3)))
    run.command("clear", only_failed=True)
    assert set(states(run.wait()).values()) == {"success"}
    assert "Traceback" not in fault_cluster.services["coordinator"].output()


def test_queued_tasks_never_start_after_a_cancel(fault_cluster, probe):
    probe.hold("all")
    run = probe.start(fault_cluster, 'with DAG(ID):\n    steps("each", 10)')
    probe.wait_for("start", 2)
    run.command("cancel")
    wait_for(
        lambda: not fault_cluster.broker().llen(DEFAULT_LIST), "the stale messages to be taken"
    )
    probe.release()
    fault_cluster.trigger(probe.dag_id).wait()
    assert len(probe.journal("start", run=run.run_id)) == 2


def test_a_mark_that_races_a_failure_has_one_winner_and_the_rest_agrees(fault_cluster, probe):
    probe.fail("racing")
    probe.submit(fault_cluster, 'with DAG(ID):\n    step("racing") >> step("after")')
    for round_ in range(1, 7):
        probe.hold("racing")
        run = fault_cluster.trigger(probe.dag_id)
        probe.wait_for("start", round_, task="racing")
        probe.release()
        run.command("mark", task="racing", state="success")
        assert states(run.wait()) == {"racing": "success", "after": "success"}


def test_a_hundred_tasks_at_once_need_only_a_few_connections(new_cluster, probe):
    cluster = new_cluster(postgres={"max_connections": "30"}).with_workers("a", "b", slots=50)
    probe.hold("all")
    run = probe.start(cluster, 'with DAG(ID, max_active_tasks=100):\n    steps("each", 100)')
    probe.wait_for("start", 100)
    probe.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE
    assert not any("Cannot reach" in service.output() for service in cluster.services.values())


def test_a_worker_that_has_lost_the_server_for_good_is_given_up_in_the_end(fault_cluster, probe):
    with Relay(fault_cluster.port) as relay:
        url = relay.in_place_of(f"{fault_cluster.url}/")
        shortest = {"ORCHESTRATOR_URL": url, "ORCHESTRATOR_LEASE_SECONDS": 3}
        fault_cluster.with_workers("far", queues="far", **shortest)
        probe.hold("only")
        run = probe.start(fault_cluster, 'with DAG(ID):\n    step("only", queue="far")')
        (started,) = probe.wait_for("start")
        relay.cut()
        assert "worker lost" in run.wait(seconds=150)["tasks"]["only"]["reason"]
        assert not is_alive(started["pid"])
        fault_cluster.kill("far")
