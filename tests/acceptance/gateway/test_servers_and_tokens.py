"""Workers outlast their servers, and stop with their tokens."""

import random

import pytest
from support.cluster import Cluster
from support.command import wait_for
from support.faults import ALL_RAN_ONCE, LEASE, frozen, let_it_last, outcomes
from support.flaky_proxy import LOSE_REQUEST, PASS, TOO_LARGE, FlakyProxy
from support.probe_bundle import wait_until_dead
from support.relay import Relay

TWO_LINES = """
    @task
    def asks():
        begin(), wait_while_held()
        print("asking")
        return Variable.get("missing", "nothing")
    with DAG(ID):
        step("ends", 7) >> step("after"), asks(), step("goes_on")
"""


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("servers"), lease=LEASE) as cluster:
        yield cluster


@pytest.fixture
def cluster(_shared):
    yield _shared
    for name, service in _shared.services.items():
        if name.startswith("w") and service.exit_code is None:
            _shared.retire(name)


def start_three(cluster, probe):
    probe.hold("ends", "asks", "goes_on")
    run = probe.start(cluster, TWO_LINES)
    probe.wait_for("start", 3)
    return run


def assert_no_harm(probe, run):
    probe.release()
    ended = run.wait()
    assert outcomes(ended) == ALL_RAN_ONCE and len(probe.journal("start")) == 4
    assert [ended["tasks"][name]["return_value"] for name in ("ends", "asks")] == [7, "nothing"]
    assert run.log("asks").count("asking") == 1


def test_the_death_of_every_server_for_several_leases_kills_no_task(cluster, probe):
    run = start_three(cluster.with_workers("w"), probe)
    cluster.kill("server")
    probe.release("ends"), probe.release("asks")
    let_it_last(2.5)
    cluster.start_server()
    assert_no_harm(probe, run)


def test_a_worker_moves_to_another_server_when_its_own_freezes_or_dies(cluster, probe):
    first, second = (cluster.start_other_server(name) for name in ("frozen", "dying"))
    cluster.with_workers("w", ORCHESTRATOR_URL=f"{first}, {second}, {cluster.url}")
    run = start_three(cluster, probe)
    with frozen(cluster.services["frozen"].pid):
        probe.release("ends")
        run.wait_for("after", state="success")
        cluster.kill("dying")
        assert_no_harm(probe, run)
    cluster.kill("frozen")


def test_a_worker_that_reaches_no_server_is_named_as_the_cause(cluster, probe):
    with FlakyProxy(cluster.port) as proxy:
        cluster.with_workers("w", ORCHESTRATOR_URL=proxy.url)
        probe.submit(cluster, 'with DAG(ID):\n    step("only")')
        assert cluster.trigger(probe.dag_id).wait()["state"] == "success"
        proxy.fate = lambda body: LOSE_REQUEST
        run = cluster.trigger(probe.dag_id)
        wait_for(lambda: "w: no server has heard from it" in run.explain("only"), "the cause")
        assert [worker["status"] for worker in cluster.api("GET", "/workers")] == ["unwell"]
        proxy.fate = lambda body: PASS
        assert outcomes(run.wait()) == ALL_RAN_ONCE
        cluster.wait_until_healthy()
        cluster.retire("w")


@pytest.mark.parametrize("reaches_a_server", [True, False])
def test_revoking_a_workers_token_ends_its_lease(cluster, probe, reaches_a_server):
    name = f"leaked-{reaches_a_server}"
    with FlakyProxy(cluster.port) as proxy:
        token = cluster.new_token(name, "worker")
        cluster.with_workers("w", ORCHESTRATOR_TOKEN=token, ORCHESTRATOR_URL=proxy.url)
        probe.hold("only#1")
        run = probe.start(cluster, 'with DAG(ID):\n    step("only", **AGAIN)')
        (started,) = probe.wait_for("start")
        cluster.with_workers("w2")
        proxy.fate = lambda body: PASS if reaches_a_server else LOSE_REQUEST
        cluster.cli("tokens", "revoke", name)
        wait_until_dead(started["pid"])
        assert outcomes(run.wait()) == {("success", 2)}
    assert "revoked" in run.task("only")["attempts"][0]["reason"]
    worker = cluster.services["w"]
    wait_for(lambda: worker.exit_code is not None, "it to exit")
    assert worker.exit_code == 2 and "revoked" in worker.output()
    assert "Traceback" not in worker.output()


def test_a_bundle_that_is_slow_to_come_from_postgres_is_waited_for(cluster, probe):
    (probe.bundle / "model.bin").write_bytes(random.Random(0).randbytes(3_000_000))
    with Relay(cluster.postgres.port) as link:
        url = link.in_place_of(cluster.postgres.url)
        server = cluster.start_other_server("distant", ORCHESTRATOR_DATABASE_URL=url)
        cluster.with_workers("w", ORCHESTRATOR_URL=server)
        link.bytes_per_second = 500_000  # twelve seconds, as it travels in hexadecimal
        assert probe.start(cluster, 'with DAG(ID):\n    step("only")').wait()["state"] == "success"
        cluster.retire("w"), cluster.retire("distant")
    assert "Trying again" not in cluster.services["w"].output()


def test_a_proxys_limit_on_size_fails_a_large_result_by_name_and_no_long_log(cluster, probe):
    body = """
        with DAG(ID):
            task(lambda: print("line\\n" * 10**6), task_id="talks")()
            task(lambda: "x" * 2**21, task_id="returns", show_return_value_in_logs=False)()
    """
    with FlakyProxy(cluster.port, lambda body: TOO_LARGE if len(body) > 2**20 else PASS) as proxy:
        run = probe.start(cluster.with_workers("w", ORCHESTRATOR_URL=proxy.url), body)
        tasks = run.wait()["tasks"]
        cluster.retire("w")
    assert tasks["talks"]["state"] == "success"
    assert cluster.cli("tasks", "logs", *run.ids, "talks").out.count("line\n") == 10**6
    assert tasks["returns"]["state"] == "failed" and "A proxy" in tasks["returns"]["reason"]
