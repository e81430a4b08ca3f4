"""Variables, connections and pools."""

import json

DAG_FILES = DAG_IDS = ()

KEY = "config_b/with space"
PATH = "/variables/config_b%2Fwith%20space"
NAMES = {"variables": "key", "connections": "connection_id", "pools": "name"}


def play(api):
    for kind, name in NAMES.items():
        for each in api.request("GET", f"/{kind}", limit=100).json()[kind]:
            if each[name].startswith("config_"):
                api.request("DELETE", f"/{kind}/{each[name]}")
    for part in (_variables, _connections, _pools):
        part(api)
    if not api.v1:
        _bulk(api, "variables", {"value": "1", "description": "d"}, {"value": {"a": [1]}})
        _bulk(api, "connections", {"conn_type": "http", "host": "h"}, {"conn_type": "ftp"})
        _bulk(
            api, "pools", {"slots": 1, "description": "d"}, {"slots": 2, "include_deferred": False}
        )


def _list(api, kind, **query):
    def own(answer):
        return [each for each in answer[kind] if each[NAMES[kind]].startswith("config_")]

    api.get(f"/{kind}", keep=own, **query)


def _variables(api):
    secret = json.dumps({"n": 1, "token": "t0ken", "deep": [{"password": "pa55"}], "pwd": "x"})
    for key, value in ((KEY, "text"), ("config_a_password", "hunter2"), ("config_c", secret)):
        api.post("/variables", {"key": key, "value": value, "description": "first"})
    api.post("/variables", {"key": "config_c", "value": secret})
    api.post("/variables", {"key": "config_empty", "value": ""})
    api.post("/variables", {"key": "config_number", "value": 5})
    for wrong in ({"key": "config_x"}, {"value": "v"}, {"key": "config_x", "value": "v", "x": 1}):
        api.post("/variables", wrong)
    for path in (PATH, "/variables/config_a_password", "/variables/config_c", "/variables/no"):
        api.get(path)
    for order in (None, "key", "-key", "-id", "nothing"):
        _list(api, "variables", order_by=order)
    if not api.v1:
        for pattern in ("CONFIG_%pass", "config_c|config_e"):
            api.get("/variables", variable_key_pattern=pattern)
        api.get("/variables", variable_key_prefix_pattern="config_", limit=2, offset=1)
        api.get("/variables", variable_key_prefix_pattern="config_", limit=0)
        api.patch(PATH, {"key": KEY, "value": "masked", "description": "no"}, update_mask="value")
    api.patch(PATH, {"key": KEY, "value": "no", "description": "second"}, update_mask="description")
    api.patch(PATH, {"key": KEY, "value": "whole"})
    api.patch(PATH, {"key": KEY, "value": "v"}, update_mask="key")
    api.patch(PATH, {"key": "other", "value": "v"})
    api.patch(PATH, {"key": KEY})
    api.patch("/variables/no", {"key": "no", "value": "v"})
    api.delete(PATH)
    api.delete(PATH)


def _connections(api):
    path, least = "/connections/config_b", {"connection_id": "config_b", "conn_type": "http"}
    extra = json.dumps({"region": "north", "token": "t0ken", "dsn": "d5n", "pwd": "x"})
    whole = {"host": "h", "login": "me", "schema": "s", "port": 80, "description": "d"}
    api.post("/connections", least | whole | {"password": "hunter2", "extra": extra})
    api.post("/connections", {"connection_id": "config_a", "conn_type": "ftp", "port": 21})
    api.post("/connections", least)
    for wrong in ({"connection_id": "config x"}, {"conn_type": None}, {"port": "x"}, {"x": 1}):
        api.post("/connections", least | {"connection_id": "config_x"} | wrong)
    api.get(path)
    api.get("/connections/no")
    for order in (None, "connection_id", "-conn_type", "port", "-id", "nothing"):
        _list(api, "connections", order_by=order)
    if not api.v1:
        api.get("/connections", connection_id_pattern="NFIG_")
        api.get("/connections", connection_id_prefix_pattern="config_a")
        api.post("/connections", least | {"connection_id": "config_x", "extra": "[1]"})
        api.patch(path, api.request("GET", path).json() | {"port": 81})
        api.patch(path, least | {"password": None})
    api.patch(path, least | {"host": "other", "login": "no"}, update_mask="host")
    api.patch(path, least | {"description": None, "schema": "t"})
    api.patch(path, least | {"extra": None, "password": ""})
    api.patch(path, {"host": "alone"})
    api.patch(path, least | {"connection_id": "other"})
    api.patch("/connections/no", least | {"connection_id": "no"})
    api.delete(path)
    api.delete(path)


def _pools(api):
    path, name = "/pools/config_b", "name" if api.v1 else "pool"
    whole = {name: "config_b", "slots": 5, "include_deferred": False}
    api.post("/pools", {"name": "config_b", "slots": 3, "description": "d"})
    api.post("/pools", {"name": "config_a", "slots": 0})
    api.post("/pools", {"name": "config_a", "slots": 1})
    for wrong in ({"name": "config_x"}, {"slots": 1}, {"name": "config_x", "slots": "many"}):
        api.post("/pools", wrong)
    api.get(path)
    api.get("/pools/no")
    api.get("/pools/default_pool", keep=lambda pool: sorted(pool))
    for order in (None, "name", "-id", "nothing"):
        _list(api, "pools", order_by=order)
    if not api.v1:
        api.get("/pools", pool_name_pattern="CONFIG_A")
        api.post("/pools", {"name": "config_free", "slots": -1})
    api.patch(path, whole | {"description": "no"}, update_mask="slots")
    api.patch(path, whole | {"description": "second"})
    api.patch("/pools/no", whole | {name: "no"})
    api.patch("/pools/default_pool", {name: "other", "slots": 1})
    api.delete("/pools/default_pool")
    api.patch(path, whole | {name: "config_renamed"})
    api.delete(path)
    api.delete("/pools/config_renamed")


def _bulk(api, kind, first, second):
    def outcome(answer):
        return {
            action: result
            and (sorted(result["success"]), [e["status_code"] for e in result["errors"]])
            for action, result in answer.items()
        }

    def act(action, fields, *names, **options):
        named = [f"config_{name}" for name in names]
        entities = [{NAMES[kind]: name, **fields} for name in named] if fields else named
        body = {"actions": [{"action": action, "entities": entities, **options}]}
        api.patch(f"/{kind}", body, keep=outcome)
        _list(api, kind, order_by=NAMES[kind])

    act("create", first, "m")
    act("create", second, "m", "n")
    act("create", second, "m", "n", action_on_existence="skip")
    act("create", second, "m", "o", action_on_existence="overwrite")
    act("update", second | first, "n", "p")
    act("update", second | first, "n", "p", action_on_non_existence="skip")
    act("delete", None, "m", "p")
    act("delete", None, "m", "n", "o", "p", action_on_non_existence="skip")
    api.patch(f"/{kind}", {"actions": []})
    api.patch(f"/{kind}", {"actions": [{"action": "create", "entities": [{}]}]})
