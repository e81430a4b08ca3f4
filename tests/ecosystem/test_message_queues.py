"""The published providers watch SQS, Redis and Kafka, and go back to a Glue job, on loopback."""

import json
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.cluster import Cluster
from support.command import clean_environment, states, wait_for

from workers.bundles.environments import Environments

HERE = Path(__file__).parent
BUNDLE = HERE / "dag_files" / "queues"
NO_CLOUD = {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": "*"}

pytestmark = pytest.mark.timeout(900)


def connections(cluster, places):
    def kafka(group):
        where = {"bootstrap.servers": places["kafka"], "group.id": group}
        how = {"auto.offset.reset": "earliest", "enable.auto.commit": False}
        return {"conn_type": "kafka", "extra": where | how | {"session.timeout.ms": 6000}}

    aws = {"endpoint_url": places["aws"], "region_name": "us-east-1"}
    return {
        "aws_default": {"conn_type": "aws", "login": "fake", "password": "fake-key", "extra": aws},
        "redis_default": cluster.redis.url,
        "kafka_default": kafka("plain"),
        "kafka_stream": kafka("stream"),
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("queues")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    (kept := cache / "orchestrator-tests" / "environments").mkdir(parents=True, exist_ok=True)
    command = [Environments(kept, print).python_for(BUNDLE), HERE / "queue_services.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(command, env=clean_environment(**NO_CLOUD), **pipes) as services,
        Cluster(folder / "cluster") as cluster,
    ):

        def tell(line):
            print(line, file=services.stdin, flush=True)
            return json.loads(services.stdout.readline())

        places = json.loads(services.stdout.readline())
        (listed := folder / "connections.json").write_text(json.dumps(connections(cluster, places)))
        cluster.cli("connections", "import", listed)
        (home := cluster.folder / "homes" / "worker" / "cache").mkdir(parents=True)
        (home / "environments").symlink_to(kept)
        cluster.with_workers("worker", AWS_ENDPOINT_URL=places["aws"], **NO_CLOUD)
        cluster.submit(BUNDLE)
        yield SimpleNamespace(cluster=cluster, tell=tell)


def payloads(cluster, name, count):
    def read():
        (watcher,) = cluster.api("GET", "/assets/detail", uri=f"{name}_orders")["watchers"]
        assert not watcher["error"]
        runs = (cluster.run(f"from_{name}", run["run_id"]) for run in cluster.runs(f"from_{name}"))
        found = [run.wait()["tasks"]["read"]["return_value"] for run in runs][::-1]
        return found if sum(map(len, found)) >= count else None

    return [payload for of_run in wait_for(read, f"events of {name}", 120) for payload in of_run]


def test_each_message_of_sqs_starts_the_consumer(site):
    for count, text in enumerate(("one", "two"), 1):
        site.tell(f"sqs {text}")
        assert payloads(site.cluster, "sqs", count)[-1]["message_batch"][0]["Body"] == text


def test_a_message_of_redis_starts_the_consumer(site):
    wait_for(lambda: site.cluster.broker().publish("orders", "hello"), "a subscriber")
    assert payloads(site.cluster, "redis", 1)[0]["data"] == "hello"


def test_kafka_is_read_by_its_queue_trigger_and_by_its_shared_stream(site):
    for text in ("one", "two"):
        site.tell(f"kafka {text}")
    for name in ("stream", "kafka"):
        assert payloads(site.cluster, name, 2) == ["one", "two"]


def test_the_retry_of_a_durable_operator_starts_no_second_job(site):
    run = site.cluster.trigger("glue")
    assert states(run.wait()) == {"durable": "success", "fleeting": "success"}
    assert [site.tell(f"glue {job}") for job in ("durable", "fleeting")] == [1, 2]
