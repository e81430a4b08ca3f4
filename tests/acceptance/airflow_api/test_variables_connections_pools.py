"""Variables, connections and pools through Airflow's API."""

import json
import secrets
from urllib.parse import quote

import pytest


@pytest.fixture
def team(cluster):
    """A team of the test's own, so that its lists hold nothing else."""
    return f"t{secrets.token_hex(4)}"


@pytest.fixture
def token(cluster, team):
    return cluster.new_token(team, "operator", team=team)


def audited(cluster, actor):
    return [(e["action"], e["target"]) for e in reversed(cluster.api("GET", "/audit", actor=actor))]


def test_variables_are_made_listed_edited_and_deleted(api, token):
    api, key = api.using(token), "b/with space"
    for each in (key, "a", "c"):
        api.post("/variables", {"key": each, "value": "1", "description": "first"})
    again = api.request("POST", "/variables", {"key": "c", "value": "2"})
    assert again.status_code == (200 if api.version == 1 else 409)
    for order, keys in ((None, [key, "a"]), ("-id", ["c", "a"]), ("key", ["a", key])):
        found = api.get("/variables", order_by=order, limit=2)
        assert ([each["key"] for each in found["variables"]], found["total_entries"]) == (keys, 3)
    path, body = f"/variables/{quote(key, safe='')}", {"key": key, "value": "2"}
    assert api.patch(path, body | {"description": None}, update_mask="description")["value"] == "1"
    edited = api.patch(f"/variables/{key}", body)
    assert (edited["value"], edited["description"]) == ("2", None)
    api.patch(path, body | {"key": "other"}, status=400)
    api.post("/variables", {"key": "no value"}, status=api.invalid)
    api.delete(path, status=204)
    for method in ("GET", "PATCH", "DELETE"):
        api.call(method, path, body, status=404)


def test_a_masked_variable_is_never_written_back(cluster, v1, v2, token):
    v1, v2 = v1.using(token), v2.using(token)
    v2.post("/variables", {"key": "a_password", "value": "hunter2"})
    v2.post("/variables", {"key": "shop", "value": {"n": 1, "token": "t0p", "pwd": "true"}})
    assert v2.get("/variables/a_password")["value"] == "***"
    shown = json.loads(v2.get("/variables/shop")["value"])
    assert shown == {"n": 1, "token": "***", "pwd": "true"}
    v2.patch("/variables/a_password", {"key": "a_password", "value": "***", "description": "d"})
    v2.patch("/variables/shop", {"key": "shop", "value": json.dumps(shown | {"n": 2})})
    assert v1.get("/variables/a_password")["value"] == "hunter2"
    assert json.loads(v1.get("/variables/shop")["value"]) == shown | {"n": 2, "token": "t0p"}
    for value in ("***", '{"token": "***"}'):
        refusal = v2.post("/variables", {"key": "copied_secret", "value": value}, status=400)
        assert "true value" in refusal["detail"]
    found = v2.get("/variables", variable_key_pattern="PASS|nothing")["variables"]
    assert [each["value"] for each in found] == ["***"]


def test_a_bulk_action_happens_whole_or_not_at_all(v2, token):
    v2 = v2.using(token)

    def bulk(action, *keys, **options):
        entities = [{"key": key, "value": action} for key in keys]
        body = {"actions": [{"action": action, "entities": entities, **options}]}
        result = v2.patch("/variables", body)[action]
        return result["success"], [error["status_code"] for error in result["errors"]]

    assert bulk("create", "a") == (["a"], [])
    assert bulk("create", "b", "a") == ([], [409])
    assert bulk("create", "b", "a", action_on_existence="skip") == (["b"], [])
    assert bulk("create", "c", "", action_on_existence="overwrite") == ([], [400])
    assert bulk("update", "a", "c") == ([], [404])
    assert bulk("update", "a", "c", action_on_non_existence="skip") == (["a"], [])
    assert bulk("update", "b", update_mask=["description"]) == (["b"], [])
    values = {each["key"]: each["value"] for each in v2.get("/variables")["variables"]}
    assert values == {"a": "update", "b": "create"}
    assert bulk("delete", "a", "c") == ([], [404])
    assert bulk("delete", "a", "c", action_on_non_existence="skip") == (["a"], [])
    v2.patch("/variables", {"actions": [{"action": "rename", "entities": []}]}, status=422)


def test_a_connection_keeps_its_secrets_through_a_read_and_a_write(cluster, api, team, token):
    api, extra = api.using(token), {"region": "north", "keys": [{"api_key": "k1"}]}
    body = {"connection_id": "shop", "conn_type": "http", "host": "h", "schema": "s", "port": 80}
    api.post("/connections", body | {"password": "hunter2", "extra": json.dumps(extra)})
    api.post("/connections", body, status=409)
    api.post("/connections", body | {"connection_id": "a b"}, status=api.invalid)
    shown = api.get("/connections/shop")
    assert "hunter2" not in str(shown) + str(api.get("/connections"))
    assert json.loads(shown["extra"]) == extra | {"keys": [{"api_key": "***"}]}
    api.patch("/connections/shop", shown | {"extra": shown["extra"].replace("north", "south")})
    api.patch("/connections/shop", body | {"host": None, "port": 1}, update_mask="host")
    longer = json.dumps({"keys": [{"api_key": "new"}, {"api_key": "***"}]})
    api.patch("/connections/shop", body | {"extra": longer}, status=400)
    true = cluster.api("GET", "/connections/shop", team=team)
    assert (true["password"], true["host"], true["port"]) == ("hunter2", None, 80)
    assert json.loads(true["extra"]) == extra | {"region": "south"}
    api.post("/connections", body | {"connection_id": "bank", "port": 443})
    found = api.get("/connections", order_by="-port")["connections"]
    assert [each["connection_id"] for each in found] == ["bank", "shop"]
    api.delete("/connections/shop", status=204)
    api.get("/connections/shop", status=404)


def test_a_secret_is_read_only_by_who_manages_it_and_each_read_is_audited(
    cluster, api, team, token
):
    operator, name = api.using(token), f"only_{team}"
    viewer = api.using(cluster.new_token(f"{team}_viewer", "viewer", team=team))
    bodies = {
        "variable": {"key": name, "value": "the cluster's"},
        "connection": {"connection_id": name, "conn_type": "the cluster's"},
    }
    for noun, body in bodies.items():
        path = f"/{noun}s"
        api.post(path, body)
        assert operator.get(path)["total_entries"] == 0
        for method in ("GET", "PATCH", "DELETE"):
            assert "admin" in operator.call(method, f"{path}/{name}", body, status=403)["detail"]
        viewer.get(path, status=403)
        operator.get(path, team="another", status=403)
        operator.post(path, json.loads(json.dumps(body).replace("cluster", "team")))
        assert "the team's" in str(operator.get(path))
        assert "the team's" in str(api.get(f"{path}/{name}", team=team))
        assert "the cluster's" in str(api.get(f"{path}/{name}"))
        api.delete(f"{path}/{name}")
        before = len(audited(cluster, team))
        operator.get(path), operator.get(f"{path}/{name}")
        assert audited(cluster, team)[before:] == [(f"read {noun}", name)] * 2


def test_team_name_says_whose_a_new_one_is(v2, team, token):
    assert v2.post("/variables", {"key": "k", "value": 1, "team_name": team})["team_name"] == team
    assert v2.using(token).get("/variables/k")["value"] == "1"
    v2.using(token).post("/pools", {"name": "p", "slots": 1, "team_name": "another"}, status=403)


def test_pools_are_made_edited_and_deleted_but_for_the_default_one(api, team, token):
    admin, api, name = api, api.using(token), f"{team}/a pool"
    made = api.post("/pools", {"name": name, "slots": 3, "description": "d"})
    assert (made["open_slots"], made["include_deferred"]) == (3, False)
    api.post("/pools", {"name": name, "slots": 1}, status=409)
    api.post("/pools", {"name": "p", "slots": -2}, status=api.invalid)
    api.post("/pools", {"name": "p", "slots": 1, "include_deferred": True}, status=400)
    edited = api.patch(f"/pools/{name}", {"slots": 5, "description": "x"}, update_mask="slots")
    assert (edited["slots"], edited["description"]) == (5, "d")
    assert api.get("/pools")["pools"][0]["name"] == "default_pool"
    assert api.get("/pools", order_by="-id")["pools"][0]["name"] == name
    admin.get(f"/pools/{name}", status=404)
    api.patch("/pools/default_pool", {"slots": 1}, update_mask="slots", status=403)
    admin.delete("/pools/default_pool", status=400)
    if api.version == 1:
        assert api.patch(f"/pools/{name}", {"name": team, "slots": 5})["description"] == "d"
    else:
        api.patch(f"/pools/{name}", {"pool": team}, status=400)
    api.delete(f"/pools/{team if api.version == 1 else name}", status=204)
    api.get(f"/pools/{name}", status=404)
