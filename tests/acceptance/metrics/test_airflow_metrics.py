"""`Stats` and the engine's own metrics arrive under the names that real Airflow sends."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from support.command import CASES, wait_for
from support.statsd_server import StatsdServer

DAG_FILE = CASES / "metrics" / "measured.py"
RECORDED = {v: json.loads(DAG_FILE.with_name(f"airflow{v}.json").read_text()) for v in "23"}


@pytest.fixture
def statsd():
    with StatsdServer() as server:
        yield server


def assert_as_recorded(statsd, version):
    wait_for(lambda: statsd.values("dagrun.duration.failed.measured"))
    totals = statsd.totals()
    assert {name: totals.get(name) for name in RECORDED[version]} == RECORDED[version]
    assert statsd.values("shop.checkout") == [1500]


@pytest.mark.parametrize("version", "23")
def test_run_sends_what_airflow_sends(orchestrator, statsd, version):
    orchestrator.run(DAG_FILE, "--airflow", version, env=statsd.settings)
    assert_as_recorded(statsd, version)


def test_a_cluster_sends_each_thing_once_across_a_change_of_coordinator(new_cluster, statsd):
    cluster = new_cluster(**statsd.settings).with_workers("w1", slots=3)
    cluster.retire("coordinator")
    cluster.start("coordinator", "coordinator", **statsd.settings)
    cluster.submit(DAG_FILE, "--airflow", 2)
    wait_for(lambda: statsd.values("scheduler_heartbeat"))
    cluster.trigger("measured").wait()
    cluster.retire("coordinator")  # before the newest of that has been reported
    cluster.start("coordinator", "coordinator", **statsd.settings)
    assert_as_recorded(statsd, "2")
    wait_for(lambda: statsd.values("dagbag_size")[-1] == 1)
    wait_for(lambda: statsd.values("executor.open_slots")[-1] == 3)
    assert statsd.values("pool.running_slots.default_pool")


def test_tags_lists_and_odd_names(orchestrator, statsd, new_folder):
    dag = """
        from airflow.sdk import DAG, task
        from airflow.stats import Stats
        with DAG("odd"):
            @task
            def send():
                Stats.incr("shop.a:1|c\\nforged", tags={"region": "a,b|c"})
                Stats.incr("shop.private")
            send()
    """
    folder = new_folder({"odd.py": dag}).path
    only_shop = statsd.settings | {"AIRFLOW__METRICS__METRICS_ALLOW_LIST": r"^shop\.a, ti_succ"}
    for setting, line in {
        "INFLUXDB": "airflow.shop.a_1_c_forged,region=a_b_c:1|c",
        "DATADOG": "airflow.shop.a_1_c_forged:1|c|#region:a_b_c",
    }.items():
        statsd.lines.clear()
        env = only_shop | {f"AIRFLOW__METRICS__STATSD_{setting}_ENABLED": "True"}
        orchestrator.run(folder, env=env | {"DD_ORIGIN_DETECTION_ENABLED": "false"})
        wait_for(lambda: len(statsd.lines) >= 2)
        own, engines = statsd.lines
        assert own == line
        assert "ti_successes" in engines
        assert "odd" in engines


def test_a_wrong_setting_is_named(orchestrator, statsd):
    env = statsd.settings | {"AIRFLOW__METRICS__STATSD_PORT": "udp"}
    refusal = orchestrator("run", DAG_FILE, env=env, code=2).err
    assert "AIRFLOW__METRICS__STATSD_PORT must be a number" in refusal


def test_an_opentelemetry_collector_gets_both(orchestrator):
    found = {}

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics:
                found.update((m.name, m) for scope in resource.scope_metrics for m in scope.metrics)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"ON": "True", "HOST": "127.0.0.1", "PORT": server.server_port}
        env = {f"AIRFLOW__METRICS__OTEL_{key}": value for key, value in settings.items()}
        orchestrator.run(DAG_FILE, "--airflow", 3, env=env)
        server.shutdown()
    assert {name.partition("|")[0].lower() for name in RECORDED["3"]} <= found.keys()
    (orders,) = found["airflow.shop.orders"].sum.data_points
    assert (orders.as_int, orders.attributes[0].value.string_value) == (3, "north")
    assert found["airflow.shop.backlog"].gauge.data_points[0].as_int == 5
    assert found["airflow.shop.checkout"].exponential_histogram.data_points[0].sum == 1500
