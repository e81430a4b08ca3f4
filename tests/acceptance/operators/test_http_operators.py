import json
from base64 import b64encode

import pytest
from support.servers import LOOPBACK, HttpServer


@pytest.fixture(scope="module")
def server():
    with HttpServer() as server:
        server.answer("/api/orders", "créé")
        server.answer("/api/pages", {"item": "a", "next": 2}, {"item": "b", "next": None})
        server.answer("/api/broken", 500)
        server.answer("/api/text", "plain")
        server.answer("/api/json", 201)
        server.answer("/api/late", 404, 404, "here")
        server.answer("/api/rates", {}, {"EUR": 1})
        server.answer("/api/busy", 503, "free")
        yield server


@pytest.fixture(scope="module")
def tasks(run_file, server):
    uri = f"http://ann:s%40fe@{LOOPBACK}:{server.port}/api?X-Tenant=north&timeout=60"
    return run_file("http_tasks", airflow=2, env={"AIRFLOW_CONN_SHOP": uri})[0]


def test_a_request_carries_its_rendered_fields_and_the_connections(tasks, server):
    (request,) = server.requests_to("/api/orders")
    assert (request.method, request.body) == ("POST", b"day=2024-03-05")
    assert (request.headers["X-Run"], request.headers["X-Tenant"]) == ("20240305", "north")
    assert request.headers["Authorization"] == f"Basic {b64encode(b'ann:s@fe').decode()}"
    assert "timeout" not in request.headers
    assert tasks["post"]["return_value"] == "créé"


def test_pages_are_fetched_until_the_function_names_no_more(tasks, server):
    assert tasks["pages"]["return_value"] == ["2024-03-05", "a", "b"]
    queries = [request.query for request in server.requests_to("/api/pages")]
    assert queries == [{"size": "2"}, {"size": "2", "page": "2"}]


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ("error", "500"),
        ("sensor_error", "500"),
        ("bad_answer", "response_check"),
        ("no_connection", "AIRFLOW_CONN_HTTP_DEFAULT"),
    ],
)
def test_a_failure_names_its_cause(tasks, task, cause):
    assert tasks[task]["state"] == "failed"
    assert cause in tasks[task]["reason"]


def test_the_status_check_can_be_turned_off(tasks):
    assert tasks["unchecked"]["state"] == "success"


def test_a_line_break_in_a_header_sends_nothing(tasks, server):
    assert (tasks["injection"]["state"], server.requests_to("/api/never")) == ("failed", [])


@pytest.mark.parametrize(
    ("task", "path", "pokes"),
    [("appears", "late", 3), ("checked", "rates", 2), ("allowed", "busy", 2)],
)
def test_a_sensor_pokes_until_the_answer_is_right(tasks, server, task, path, pokes):
    assert (tasks[task]["state"], len(server.requests_to(f"/api/{path}"))) == ("success", pokes)


def test_a_hook_is_found_by_its_class_or_by_the_connections_type(tasks, server):
    assert tasks["hooks"]["return_value"] == ["plain", 201]
    assert json.loads(server.requests_to("/api/json")[0].body) == {"a": 1}
