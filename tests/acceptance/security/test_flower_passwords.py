"""Flower on a cluster without single sign-on, and behind a proxy that serves it under a path."""

import os
import re
import shutil
import signal

import pytest
import requests
from support.command import PROGRAM, clean_environment, write
from support.ports import free_port

from orchestrator.standalone.child_process import ChildProcess, StopPolicy

ANN = ("ann", "one")
NGINX = """
    daemon off; master_process off; pid nginx.pid; events {}
    http {
        access_log off;
        client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
        uwsgi_temp_path tmp; scgi_temp_path tmp;
        server { listen 127.0.0.1:%(keeps)d; location /ops/flower { proxy_pass %(flower)s; } }
        server { listen 127.0.0.1:%(strips)d; location /ops/flower/ { proxy_pass %(flower)s/; } }
    }
"""


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    """Starts a program, and waits until it listens."""
    logs, started = tmp_path_factory.mktemp("flower"), []

    def start(command, port, **variables):
        child = ChildProcess(
            f"on-{port}",
            list(map(str, command)),
            logs=logs,
            environment=clean_environment(**variables),
            stopping=StopPolicy(ask=signal.SIGKILL),
        )
        started.append(child)
        child.wait_until(lambda: child.listens_on(port), 60)
        return f"http://127.0.0.1:{port}"

    yield start
    for child in started:
        child.stop()


@pytest.fixture(scope="module")
def start_flower(cluster, start):
    def start_flower(**variables):
        command = (*PROGRAM, "flower", "--port", port := free_port())
        return start(command, port, ORCHESTRATOR_BROKER_URL=cluster.redis.url, **variables)

    return start_flower


@pytest.fixture(scope="module")
def flower(cluster, start_flower):
    return start_flower(
        ORCHESTRATOR_URL=cluster.url,
        FLOWER_BASIC_AUTH="ann:one,bob:two",
        ORCHESTRATOR_FLOWER_URL="http://flows.test/ops/flower/",
    )


def test_each_of_several_logins_gets_in_and_no_other(flower):
    logins = (ANN, ("bob", "two"), ("ann", "two"), ("ann", "one,bob:two"), ("änn", "one"), None)
    for route in ("/", "/api/tasks", "/metrics"):
        found = [requests.get(flower + route, auth=login).status_code for login in logins]
        assert found == [200, 200, 401, 401, 401, 401]
    assert requests.get(f"{flower}/healthcheck").ok


def test_it_works_under_a_path_whether_or_not_the_proxy_strips_that(flower, start, tmp_path):
    ports = {"keeps": free_port(), "strips": free_port()}
    settings = write(tmp_path / "nginx.conf", NGINX % (ports | {"flower": flower}))
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    start((nginx, "-p", tmp_path, "-e", "stderr", "-c", settings), ports["strips"])
    for port in ports.values():
        proxy = f"http://127.0.0.1:{port}"
        page = requests.get(f"{proxy}/ops/flower", auth=ANN)
        links = set(re.findall(r'(?:href|src)="(/[^"]*)"', page.text))
        assert {"/ops/flower/tasks", "/ops/flower/broker"} < links
        assert [link for link in links if not requests.get(proxy + link, auth=ANN).ok] == []


def test_while_the_server_is_away_a_password_works_unless_there_is_a_provider(start_flower):
    away = {"ORCHESTRATOR_URL": f"http://127.0.0.1:{free_port()}", "FLOWER_BASIC_AUTH": "ann:one"}
    assert requests.get(start_flower(**away), auth=ANN).ok
    refusal = requests.get(start_flower(**away, ORCHESTRATOR_OIDC_ISSUER="set"), auth=ANN)
    assert refusal.status_code == 503 and "cannot reach the server" in refusal.text


def test_a_malformed_login_is_refused_at_the_start(cluster):
    variables = {"FLOWER_BASIC_AUTH": "ann:one,bob"}
    refusal = cluster.admin("flower", "--port", free_port(), env=variables, code=2)
    assert "FLOWER_BASIC_AUTH must look like" in refusal.err


def test_login_says_that_this_cluster_has_no_provider(cluster):
    assert "no single sign-on" in cluster.cli("login", code=2).err
    assert requests.get(f"{cluster.url}/login/sso").status_code == 404
    assert "single sign-on" not in requests.get(f"{cluster.url}/login").text
