"""What all operations of Airflow's API share: the login, the errors, health and version."""

import pytest
import requests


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
