"""Connections are tested on workers, against servers that these tests start on loopback."""

import base64
import json
import socket
import textwrap
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from playwright.sync_api import expect
from support.browser import log_in, press
from support.command import wait_for, write
from support.package_index import make_wheel
from support.servers import ServedInThread

PASSWORD = "right-password"
PROVIDER = """
    from airflow.hooks.base import BaseHook

    class Mute(BaseHook):
        conn_name_attr = "conn_id"

        def __init__(self, conn_id):
            self.conn_id = conn_id

    class Chatty(Mute):
        def test_connection(self):
            found = self.get_connection(self.conn_id)
            print("logging in with", found.password)
            raise ValueError(f"{self.conn_id} refused {found.password} and {found.extra}")

    def info():
        hooks = [
            {"connection-type": name.lower(), "hook-class-name": f"shop_hooks.{name}"}
            for name in ("Mute", "Chatty")
        ]
        return {"package-name": "shop-provider", "connection-types": hooks}
"""


class Shop(ServedInThread):
    """It lets in whoever has the password, and notes every password that it is sent."""

    def __init__(self):
        passwords = self.passwords = []

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                login = self.headers.get("Authorization", " ").split(" ")[1]
                passwords.append(base64.b64decode(login).decode().partition(":")[2])
                self.send_response(200 if passwords[-1] == PASSWORD else 401)
                self.end_headers()

            do_GET = do_POST = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.fields = {"conn_type": "http", "host": "127.0.0.1", "port": self._server.server_port}
        self.fields |= {"login": "ann", "password": PASSWORD}


@pytest.fixture
def shop():
    with Shop() as served:
        yield served


def test_a_connection_is_tested_before_it_is_saved_and_after(
    anonymous_page, cluster, operator, shop
):
    page = log_in(anonymous_page, cluster, operator)
    page.goto("/cluster/connections?new=shop&search=shop")
    form = page.get_by_role("form", name="New")
    for name, value in (shop.fields | {"password": "wrong"}).items():
        form.locator(f'[name="{name}"]').fill(str(value))
    press(form, "Test")
    expect(form.get_by_role("alert")).to_contain_text("It does not work.401")
    form.get_by_label("Password").fill(PASSWORD)
    press(form, "Test")
    expect(form.get_by_role("alert")).to_contain_text("It works.")
    assert cluster.request("GET", "/connections/shop", token=operator).status_code == 404

    press(form, "Add connection")
    row = page.locator('tr[data-name="shop"]:not([data-team=""])')
    press(row, "Test")
    expect(page.get_by_role("dialog")).to_contain_text("It works.")
    page.keyboard.press("Escape")
    press(row, "Edit")
    (form := page.get_by_role("form", name="Edit")).get_by_label("Login").fill("bob")
    press(form, "Test")
    expect(form.get_by_role("alert")).to_contain_text("Nothing has been saved.")
    assert shop.passwords == ["wrong", *[PASSWORD] * 3]


def test_a_password_that_one_may_not_read_goes_only_to_its_own_host(cluster, team, operator, shop):
    cluster.api("POST", "/connections", [{"conn_id": team, **shop.fields}])
    done = cluster.client(operator)("connections", "test", team)
    assert f"{team} works on the worker w" in done.out
    with Shop() as other:
        elsewhere = {"conn_id": team, "fields": {"port": other.fields["port"]}}
        assert cluster.request("POST", "/connections/test", elsewhere, operator).status_code == 403
        masked = {"connection_id": team, **other.fields, "password": "***"}
        for asker in (operator, cluster.token):
            route = "/../../airflow/api/v2/connections/test"
            assert cluster.request("POST", route, masked, asker).status_code == 400
        assert other.passwords == []


def test_the_hook_comes_from_the_teams_own_bundle_and_tells_no_secret(cluster, team, tmp_path):
    wheel = make_wheel(tmp_path / "bundle", "shop_provider", "1.0")
    with zipfile.ZipFile(wheel, "a") as files:
        files.writestr("shop_hooks.py", textwrap.dedent(PROVIDER))
        entry = "[apache_airflow_provider]\nprovider_info = shop_hooks:info\n"
        files.writestr("shop_provider-1.0.dist-info/entry_points.txt", entry)
    write(wheel.with_name("requirements.txt"), f"--no-index\n./{wheel.name}\n")
    write(wheel.with_name("dag.py"), f"from airflow.sdk import DAG\ndag = DAG({team!r})")
    cluster.submit(wheel.parent, "--team", team, "--name", "shop")

    def test(conn_type, owner=team):
        fields = {"conn_type": conn_type, "password": "p4ssw0rd", "extra": '{"api_key": "k3y"}'}
        body = {"conn_id": "mine", "stored": False, "fields": fields}
        return cluster.api("POST", "/connections/test", body, team=owner)

    result = test("chatty")
    assert (result["outcome"], result["bundle"]) == ("failed", f"{team}/shop")
    assert result["message"] == 'ValueError: mine refused *** and {"api_key": "***"}'
    for result, words in (
        (test("mute"), "Mute, has no test_connection()"),
        (test("chatty", f"{team}_other"), "No installed provider has a hook for the type 'chatty'"),
        (test("postgres"), "orchestrator providers add postgres"),
    ):
        assert result["outcome"] == "untested" and words in result["message"]
    traces = [service.output() for service in cluster.services.values()]
    traces += (cluster.sql(f"SELECT * FROM {table}") for table in ("audit", "jobs", "findings"))
    assert "p4ssw0rd" not in str(traces)


def test_a_folder_passes_if_it_exists(cluster, team, tmp_path):
    for folder, outcome in ((tmp_path, "passed"), (tmp_path / "gone", "failed")):
        fields = {"conn_type": "fs", "extra": json.dumps({"path": str(folder)})}
        body = {"conn_id": "files", "stored": False, "fields": fields}
        assert cluster.api("POST", "/connections/test", body, team=team)["outcome"] == outcome


def test_a_server_that_never_answers_fails_in_time(cluster, team, operator):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        fields = {"conn_type": "http", "host": "127.0.0.1", "port": silent.getsockname()[1]}
        cluster.api("POST", "/connections", [{"conn_id": "slow", **fields}], team=team)
        done = cluster.client(operator)("connections", "test", "slow", "--timeout", "0.3", code=1)
    assert "no answer in 0.3 s" in done.out


def test_a_job_under_way_holds_no_password_in_plain_text(cluster, operator):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        body = {"connection_id": "held", "conn_type": "http", "password": PASSWORD}
        body |= {"host": "127.0.0.1", "port": silent.getsockname()[1]}
        cluster.request("POST", "/../../airflow/api/v2/connections/enqueue-test", body, operator)
        with silent.accept()[0]:
            (job,) = cluster.sql(jobs := "SELECT * FROM jobs WHERE kind = 'test_connection'")
    assert PASSWORD not in str(job)
    wait_for(lambda: not cluster.sql(jobs), "the job to be deleted")


def test_a_team_with_workers_of_its_own_is_never_tested_on_the_shared(
    cluster, team, operator, shop
):
    cluster.api("POST", "/connections", [{"conn_id": "shop", **shop.fields}], team=team)
    unserved = {"conn_id": "shop", "queue": "nobodys"}
    refusal = cluster.request("POST", "/connections/test", unserved, operator)
    assert refusal.status_code == 503 and "serves the queue 'nobodys'" in refusal.text
    own = cluster.new_token(f"{team}-workers", "worker", team=team)
    refusal = cluster.request("POST", "/connections/test", {"conn_id": "shop"}, operator)
    assert refusal.status_code == 503 and f"none of the team {team!r}" in refusal.text
    cluster.with_workers(team, ORCHESTRATOR_TOKEN=own)
    try:
        result = cluster.api("POST", "/connections/test", {"conn_id": "shop"}, team=team)
    finally:
        cluster.retire(team)
    assert (result["outcome"], result["worker"]) == ("passed", team)


def test_airflows_clients_test_at_once_or_by_a_token(cluster, operator, shop):
    def send(method, route, body=None, asker=operator, **headers):
        headers["Authorization"] = f"Bearer {asker}"
        url = f"{cluster.url}/airflow/api/{route}"
        return requests.request(method, url, json=body, headers=headers, timeout=60)

    body = {"connection_id": "shop", **shop.fields}
    assert send("POST", "v1/connections/test", body).json()["status"] is True
    assert send("POST", "v2/connections/test", body | {"password": "no"}).json()["status"] is False

    queued = send("POST", "v2/connections/enqueue-test", body | {"commit_on_success": True})
    ticket = {"Airflow-Connection-Test-Token": queued.json()["token"]}
    assert queued.status_code == 202

    def state():
        return send("GET", "v2/connections/enqueue-test", **ticket).json()["state"]

    wait_for(lambda: state() != "pending")
    assert state() == "success"
    stranger = cluster.new_token(f"stranger{shop.fields['port']}", "operator")
    assert send("GET", "v2/connections/enqueue-test", asker=stranger, **ticket).status_code == 404
    assert send("POST", "v2/connections/test", body | {"password": "***"}).json()["status"] is True
