"""An edit of a connection, a Variable or a pool keeps what it does not touch."""

from concurrent.futures import ThreadPoolExecutor

import pytest

WHOLE = {
    "conn_type": "http",
    "host": "https://ann:in-the-url@shop.test/v1",
    "port": 443,
    "schema": "sales",
    "login": "ann",
    "password": "hunter2",
    "extra": '{"region": "eu"}',
    "description": "The shop",
}


@pytest.fixture
def name(probe):
    return probe.dag_id


@pytest.fixture
def route(cluster, name):
    cluster.api("POST", "/connections", [{"conn_id": name, **WHOLE}])
    return f"/connections/{name}"


def test_connections_edit_changes_and_empties_only_the_fields_given(cluster, name, route):
    cluster.cli("connections", "edit", name, "--conn-login", "bob", "--conn-port", "")
    assert cluster.api("GET", route) == {"conn_id": name, **WHOLE, "login": "bob", "port": None}
    unknown = cluster.cli("connections", "edit", f"{name}x", "--conn-host", "h", code=2)
    assert f"Did you mean '{name}'" in unknown.err


def test_edits_at_the_same_moment_all_hold(cluster, name, route):
    wishes = dict.fromkeys(("host", "schema", "login", "password", "description"), "new")
    with ThreadPoolExecutor(len(wishes)) as threads:
        list(threads.map(lambda field: cluster.api("PATCH", route, {field: "new"}), wishes))
    assert cluster.api("GET", route) == {"conn_id": name, **WHOLE, **wishes}


def test_a_listed_host_hides_its_password_and_keeps_it_through_an_edit(cluster, name, route):
    (listed,) = cluster.api("GET", "/connections", search=name)
    assert listed["host"] == "https://ann:***@shop.test/v1"
    cluster.api("PATCH", route, {"host": listed["host"].replace("v1", "v2")})
    assert cluster.api("GET", route)["host"] == "https://ann:in-the-url@shop.test/v2"
    assert cluster.request("PATCH", route, {"host": "https://***:***@x"}).status_code == 400


@pytest.mark.parametrize(
    ("kind", "field", "old", "new"), [("variables", "value", "a", "b"), ("pools", "slots", 1, 2)]
)
def test_a_variable_or_pool_keeps_what_is_not_given(cluster, name, kind, field, old, new):
    def after(setting):
        cluster.api("PATCH", f"/{kind}", {name: setting})
        found = cluster.api("GET", f"/{kind}/{name}")
        return found[field], found["description"]

    assert cluster.request("PATCH", f"/{kind}", {name: {"description": "x"}}).status_code == 404
    assert after({field: old, "description": "first"}) == (old, "first")
    cluster.cli(kind, "set", name, new)
    assert after({}) == (new, "first")
    assert after({"description": "second"}) == (new, "second")
    assert after({"description": ""}) == (new, None)
