import os
import signal

import pytest
from support.cluster import DEFAULT_LIST
from support.command import wait_for
from support.faults import ALL_RAN_ONCE, frozen, let_it_last, outcomes, stopped
from support.relay import Relay

from orchestrator.broker.celery_app import ATTEMPT_TASK, publisher_app

TWENTY = 'with DAG(ID):\n    steps("each", 20)'


def fill_the_slots(cluster, probe):
    probe.hold("all")
    run = probe.start(cluster, TWENTY)
    probe.wait_for("start", 2)
    wait_for(lambda: cluster.broker().llen(DEFAULT_LIST), "a message that waits")
    return run


def flush(cluster):
    cluster.broker().flushall()


def restart_quickly_four_times(cluster):
    for _ in range(4):
        os.kill(cluster.redis.pid, signal.SIGKILL)
        cluster.redis.stop()
        cluster.redis.start()


def stay_away_for_longer_than_a_lease(cluster):
    with stopped(cluster.redis):
        wait_for(lambda: not cluster.consuming(), "the worker's slots to stop counting")
        assert cluster.health()["broker"] == "unreachable"
        let_it_last(1.2)


def become_a_replica(cluster):
    cluster.broker().execute_command("REPLICAOF", "127.0.0.1", cluster.redis.port)
    let_it_last(0.6)
    cluster.broker().execute_command("REPLICAOF", "NO", "ONE")


def run_out_of_memory(cluster):
    cluster.broker().config_set("maxmemory", 1)
    let_it_last(0.6)
    cluster.broker().config_set("maxmemory", 0)


@pytest.mark.parametrize(
    "fault",
    [
        flush,
        restart_quickly_four_times,
        stay_away_for_longer_than_a_lease,
        become_a_replica,
        run_out_of_memory,
    ],
)
def test_every_task_runs_once_and_no_service_restarts_whatever_redis_does(
    fault_cluster, probe, fault
):
    run = fill_the_slots(fault_cluster, probe)
    fault(fault_cluster)
    probe.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE and len(probe.journal("start")) == 20
    assert all(fault_cluster.services[name].exit_code is None for name in ("w1", "coordinator"))


def test_the_leader_keeps_its_lease_and_records_outcomes_while_redis_is_frozen(
    fault_cluster, probe
):
    probe.hold("first")
    run = probe.start(fault_cluster, 'with DAG(ID):\n    step("first") >> step("second")')
    probe.wait_for("start")
    epoch = fault_cluster.sql("SELECT epoch FROM leader")
    with frozen(fault_cluster.redis.pid):
        probe.release()
        wait_for(lambda: run.show()["tasks"]["second"]["state"] != "pending", "the hand-off")
        let_it_last(2)
        assert fault_cluster.health()["coordinator"] == "ok"
    assert (
        outcomes(run.wait()) == ALL_RAN_ONCE
        and fault_cluster.sql("SELECT epoch FROM leader") == epoch
    )


def test_a_worker_whose_connections_go_silent_resumes_unaided(fault_cluster, probe):
    with Relay(fault_cluster.redis.port) as relay:
        url = relay.in_place_of(fault_cluster.redis.url)
        fault_cluster.with_workers("far", queues="far", ORCHESTRATOR_BROKER_URL=url)
        probe.submit(fault_cluster, 'with DAG(ID):\n    steps("each", 3, queue="far")')
        relay.silence()
        assert outcomes(fault_cluster.trigger(probe.dag_id).wait()) == ALL_RAN_ONCE
        fault_cluster.retire("far")


def test_a_duplicate_or_stale_message_runs_nothing_and_leaves_the_log_alone(fault_cluster, probe):
    probe.hold("only")
    run = probe.start(fault_cluster, 'with DAG(ID):\n    step("only")')
    probe.wait_for("start")
    ((row, token),) = fault_cluster.sql(
        "SELECT id, token FROM task_instances WHERE state = 'running'"
    )

    def deliver(*messages):
        with publisher_app(fault_cluster.redis.url) as app:
            for message in messages:
                app.send_task(ATTEMPT_TASK, message)
        wait_for(lambda: not fault_cluster.broker().llen(DEFAULT_LIST), "the worker to take them")

    deliver((row, token), (row, "stale"), (10**9, token))
    probe.release()
    run.wait()
    deliver((row, token))
    fault_cluster.trigger(probe.dag_id).wait()
    assert outcomes(run.show()) == ALL_RAN_ONCE and len(probe.journal("start", run=run.run_id)) == 1
    assert run.log("only").count("began") == 1


def test_waiting_for_a_slot_neither_floods_the_queue_nor_fails_a_task(fault_cluster, probe):
    run = fill_the_slots(fault_cluster, probe)
    let_it_last(2)
    assert fault_cluster.broker().llen(DEFAULT_LIST) <= 2
    probe.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE


def test_an_entry_in_the_queue_that_is_no_message_stops_no_work(fault_cluster, probe):
    fault_cluster.broker().lpush(DEFAULT_LIST, "not JSON", '{"json": "but no message"}')
    assert outcomes(probe.start(fault_cluster, TWENTY).wait()) == ALL_RAN_ONCE
