"""What all operations of Airflow's API share: the login, the errors, health and version."""

import re

import pytest
import requests
from support.airflow_api import operations
from support.airflow_packages import openapi
from support.command import CHECKOUT

from orchestrator.web.airflow_api.serving import ROUTER


def test_health_and_version_need_no_login(api):
    anyone = api.using("orc_wrong")
    assert anyone.get("/version")["version"].startswith(f"{api.version + 1}.")
    health = anyone.get("/health" if api.version == 1 else "/monitor/health")
    assert {part["status"] for part in health.values()} == {"healthy"}
    assert health["scheduler"]["latest_scheduler_heartbeat"]


@pytest.mark.parametrize("path", ["/auth/token", "/auth/token/cli"])
def test_a_token_is_the_password_of_any_user(cluster, path):
    def log_in(password, how="json"):
        login = {how: {"username": "whoever", "password": password}}
        return requests.post(f"{cluster.url}/airflow{path}", **login, timeout=30)

    for how in ("json", "data"):
        answer = log_in(cluster.token, how)
        assert (answer.status_code, answer.json()) == (201, {"access_token": cluster.token})
    assert log_in("wrong").status_code == 401
    assert log_in(cluster.worker_token).status_code == 403
    assert log_in(["hunter2"]).status_code == 422
    assert "hunter2" not in log_in(["hunter2"]).text


def test_what_has_no_meaning_here_says_what_to_use(v1):
    assert "orchestrator tokens" in v1.get("/users", status=501, limit=5)["detail"]


def test_an_unknown_parameter_is_refused(api):
    assert "colour" in str(api.get("/version", colour="red", status=api.invalid)["detail"])


def test_a_wrong_address_or_method_gets_the_error_body_of_its_version(api):
    keys = {"detail", "status", "title", "type"} if api.version == 1 else {"detail"}
    for method, path, status in (("GET", "/nothing", 404), ("PUT", "/version", 405)):
        answer = requests.request(method, api.url + path, timeout=30)
        assert (answer.status_code, answer.json().keys()) == (status, keys)


def test_basic_takes_a_token_as_its_password_and_a_cookie_is_no_login(cluster, api):
    def status(**options):
        return requests.get(f"{api.url}/dags?limit=1", timeout=30, **options).status_code

    assert status(auth=("anyone", cluster.token)) == 200
    assert status(auth=(cluster.token, "wrong")) == 403
    assert status(headers={"Authorization": "Basic ?"}) == status() != 200
    browser = requests.Session()
    browser.post(f"{cluster.url}/login", data={"token": cluster.token}, timeout=30)
    assert browser.get(f"{cluster.url}/cluster", allow_redirects=False).status_code == 200
    assert browser.get(f"{api.url}/dags").status_code == status()


def test_a_body_that_is_not_json_or_too_large_is_refused(cluster, api):
    def status(data, kind="application/json"):
        headers = {"Content-Type": kind, "Authorization": f"Bearer {cluster.token}"}
        url = f"{api.url}/dags/~/dagRuns/list"
        return requests.post(url, data=data, headers=headers, timeout=30).status_code

    for data in (
        b"",
        b"{",
        b"[]",
        b"\xff",
        b'{"duration_gt": NaN}',
        b'{"page_limit": 1, "states": 1e999}',
        b"[" * 100_000,
    ):
        assert status(data) == api.invalid, data[:20]
    assert status(b"{}", "text/plain") == (415 if api.version == 1 else 422)
    assert status(b" " * 17 * 2**20) == 413


@pytest.mark.parametrize("version", [1, 2])
def test_every_operation_is_served_or_refused_and_the_docs_count_them(version):
    def shape(path):
        return re.sub(r"\{[^}]*\}", "{}", path).removeprefix(f"/api/v{version}")

    theirs = {(method, shape(path)) for method, path in operations(version)}
    prefix = f"/api/v{version}/"
    ours = {(o.method, shape(o.path)): o for o in ROUTER.operations if o.path.startswith(prefix)}
    assert ours.keys() == theirs
    served = sum(operation.is_served for operation in ours.values())
    assert f"{served} of {len(theirs)}" in (CHECKOUT / "docs" / "airflow-api.md").read_text()


def test_every_parameter_that_airflow_has_is_known(api, etl):
    """A value may be refused, but a client's parameter is never an unknown one."""
    shared = openapi(api.version)["components"].get("parameters", {})
    known = {"dag_id": "runs_etl", "dag_run_id": "ok", "task_id": "double"}
    for (method, path), operation in operations(api.version).items():
        listed = [*openapi(1)["paths"][path].get("parameters", ())] if api.version == 1 else []
        listed += operation.get("parameters", ())
        every = (shared[p["$ref"].rpartition("/")[2]] if "$ref" in p else p for p in listed)
        query = {p["name"]: _example(p) for p in every if p["in"] == "query"}
        query.pop("order_by", None)
        if method == "GET" and query:
            address = re.sub(r"\{(\w+)\}", lambda part: known.get(part[1], "1"), path)
            while (answer := api.request(method, address, **query)).status_code in (400, 422):
                assert "no such parameter" not in answer.text, (path, answer.text)
                if not (refused := [n for n in query if re.search(rf"\b{n}\b", answer.text)]):
                    break
                del query[refused[0]]


def _example(parameter):
    schema = str(parameter["schema"])
    return "2024-01-01T00:00:00Z" if "date-time" in schema else "1"
