"""A Redis that others use too, reached over TLS."""

import ssl
import tempfile
from itertools import takewhile
from pathlib import Path

import pytest
import redis
from support.certificates import write_certificate
from support.cluster import Cluster
from support.command import wait_for
from support.ports import free_port

from orchestrator.broker import address
from orchestrator.broker.celery_app import publisher_app, worker_app
from orchestrator.core.errors import BadInput

# What Airflow's Celery keeps, under the names that ours would have without a prefix.
THEIR_LISTS = ("default", "celery", "_kombu.binding.default", "unacked", "unacked_index")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """A cluster whose Redis also has a TLS port, as `tls_url`. It trusts `authority`."""
    with (
        Cluster(tmp_path_factory.mktemp("secured")) as cluster,
        tempfile.TemporaryDirectory() as folder,
    ):
        Path(folder).chmod(0o755)  # Redis may run as another user
        cluster.authority, port = write_certificate(Path(folder, "redis.pem")), free_port()
        for setting in ("tls-cert-file", "tls-key-file"):
            cluster.broker().config_set(setting, str(cluster.authority))
        cluster.broker().config_set("tls-auth-clients", "no", "tls-port", port)
        plain = cluster.redis.url.replace(f":{cluster.redis.port}/", f":{port}/")
        cluster.tls_url = plain.replace("redis://", "rediss://")
        yield cluster


def ping(url):
    address.connect(url).ping()


def publish(url):
    with publisher_app(url).connection_for_write() as connection:
        connection.channel()


def consume(url):
    with worker_app(url).connection_for_read() as connection:
        connection.transport.create_channel(connection.transport)


@pytest.mark.parametrize("connect", [ping, publish, consume])
@pytest.mark.parametrize("fault", ["unknown authority", "another name"])
def test_every_connection_checks_the_certificate(secured, connect, fault):
    trusting = f"{secured.tls_url}?ssl_ca_certs={secured.authority}"
    connect(trusting)
    misnamed = trusting.replace("127.0.0.1", "localhost")
    with pytest.raises(Exception, match="certificate verify failed"):
        connect(secured.tls_url if fault == "unknown authority" else misnamed)


def test_a_url_can_say_to_check_nothing_in_either_spelling():
    for word in ("none", "CERT_NONE"):
        tls = address.parse(f"rediss://host/0?ssl_cert_reqs={word}").tls
        assert tls == {"ssl_cert_reqs": ssl.CERT_NONE, "ssl_check_hostname": False}


@pytest.mark.parametrize(
    ("url", "complaint"),
    [
        ("redis://host/0?ssl_ca_certs=ca.pem", "must start with rediss://"),
        ("rediss://host/0?ssl_cert_reqs=yes", "required or none"),
        ("rediss://host/0?ssl_ca_cert=ca.pem", "the option 'ssl_ca_cert'"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(url, complaint):
    with pytest.raises(BadInput, match=complaint):
        address.connect(url)


def test_a_cluster_works_over_tls_and_touches_only_its_own_keys(secured, probe, monkeypatch):
    broker = secured.broker()
    for name in THEIR_LISTS:
        broker.lpush(name, "a message of Airflow's")
    url = f"{secured.tls_url}?ssl_ca_certs={secured.authority}"
    settings = secured.settings
    monkeypatch.setattr(
        secured, "settings", lambda name: settings(name) | {"ORCHESTRATOR_BROKER_URL": url}
    )
    with secured.broker().monitor() as monitor:
        secured.start_coordinator()
        secured.start_flower()
        run = probe.start(secured.with_workers("w1"), "with DAG(ID):\n    step('a') >> step('b')")
        assert run.wait()["state"] == "success"
        wait_for(lambda: secured.flower("/api/workers?refresh=1").json(), "a reply to Flower")
        queues = secured.flower("/api/queues/length").json()["active_queues"]
        assert queues == [{"name": "default", "messages": 0}]
        secured.retire("w1")
        broker.echo("done")
        commands = (seen["command"] for seen in monitor.listen())
        sent = [text.split(" ") for text in takewhile("ECHO done".__ne__, commands)]

    named = {name for command in sent for name in keys_and_channels(broker, command)}
    assert {"celeryev", "pidbox", "default"} <= {
        word for name in named for word in ("celeryev", "pidbox", "default") if word in name
    }
    assert [name for name in named if not name.startswith("orchestrator:")] == []
    assert [broker.llen(name) for name in THEIR_LISTS] == [1] * len(THEIR_LISTS)


def keys_and_channels(broker, command):
    if command[0].upper().endswith(("SUBSCRIBE", "PUBLISH")):
        return command[1:2]
    try:
        return broker.command_getkeys(*command)
    except redis.ResponseError:  # it has none
        return []
