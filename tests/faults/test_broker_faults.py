import os
import signal

import pytest
from support.cluster import DEFAULT_LIST
from support.command import wait_for
from support.faults import ALL_RAN_ONCE, frozen, let_it_last, outcomes, stopped
from support.relay import Relay

from orchestrator.broker.celery_app import ATTEMPT_TASK, publisher_app

TWENTY = 'with DAG(ID):\n    steps("each", 20)'


def fill_the_slots(cluster, stage):
    stage.hold("all")
    run = stage.start(cluster, TWENTY)
    stage.wait_for("start", 2)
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
def test_every_task_runs_once_and_no_service_restarts_whatever_redis_does(sturdy, stage, fault):
    run = fill_the_slots(sturdy, stage)
    fault(sturdy)
    stage.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE and len(stage.journal("start")) == 20
    assert all(sturdy.services[name].exit_code is None for name in ("w1", "coordinator"))


def test_the_leader_keeps_its_lease_and_records_outcomes_while_redis_is_frozen(sturdy, stage):
    stage.hold("first")
    run = stage.start(sturdy, 'with DAG(ID):\n    step("first") >> step("second")')
    stage.wait_for("start")
    epoch = sturdy.sql("SELECT epoch FROM leader")
    with frozen(sturdy.redis.pid):
        stage.release()
        wait_for(lambda: run.show()["tasks"]["second"]["state"] != "pending", "the hand-off")
        let_it_last(2)
        assert sturdy.health()["coordinator"] == "ok"
    assert outcomes(run.wait()) == ALL_RAN_ONCE and sturdy.sql("SELECT epoch FROM leader") == epoch


def test_a_worker_whose_connections_go_silent_resumes_unaided(sturdy, stage):
    with Relay(sturdy.redis.port) as relay:
        url = relay.in_place_of(sturdy.redis.url)
        sturdy.with_workers("far", queues="far", ORCHESTRATOR_BROKER_URL=url)
        stage.submit(sturdy, 'with DAG(ID):\n    steps("each", 3, queue="far")')
        relay.silence()
        assert outcomes(sturdy.trigger(stage.dag_id).wait()) == ALL_RAN_ONCE
        sturdy.retire("far")


def test_a_duplicate_or_stale_message_runs_nothing_and_leaves_the_log_alone(sturdy, stage):
    stage.hold("only")
    run = stage.start(sturdy, 'with DAG(ID):\n    step("only")')
    stage.wait_for("start")
    ((row, token),) = sturdy.sql("SELECT id, token FROM task_instances WHERE state = 'running'")

    def deliver(*messages):
        with publisher_app(sturdy.redis.url) as app:
            for message in messages:
                app.send_task(ATTEMPT_TASK, message)
        wait_for(lambda: not sturdy.broker().llen(DEFAULT_LIST), "the worker to take them")

    deliver((row, token), (row, "stale"), (10**9, token))
    stage.release()
    run.wait()
    deliver((row, token))
    sturdy.trigger(stage.dag_id).wait()
    assert outcomes(run.show()) == ALL_RAN_ONCE and len(stage.journal("start", run=run.run_id)) == 1
    assert run.log("only").count("began") == 1


def test_waiting_for_a_slot_neither_floods_the_queue_nor_fails_a_task(sturdy, stage):
    run = fill_the_slots(sturdy, stage)
    let_it_last(2)
    assert sturdy.broker().llen(DEFAULT_LIST) <= 2
    stage.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE


def test_an_entry_in_the_queue_that_is_no_message_stops_no_work(sturdy, stage):
    sturdy.broker().lpush(DEFAULT_LIST, "not JSON", '{"json": "but no message"}')
    assert outcomes(stage.start(sturdy, TWENTY).wait()) == ALL_RAN_ONCE
