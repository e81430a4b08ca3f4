"""Assets and their events, approvals, and backfills."""

import time
from urllib.parse import quote

from support.command import CASES

DAG_FILES = [CASES / "airflow_api" / "config_dags.py"]
DAG_IDS = ["config_producer", "config_consumer", "config_both", "config_daily", "config_past"]

ORDERS, RATES = "s3://config/orders", "s3://config/rates"
DAILY = "/dags/config_daily"
# Each side numbers its own assets, and names the runs that they start by the clock.
OWN = {"asset_id", "dataset_id", "run_id", "dag_run_id"}


def play(api):
    for dag_id in [*DAG_IDS, "config_asks"]:
        for run in api.request("GET", f"/dags/{dag_id}/dagRuns").json().get("dag_runs", ()):
            route = f"/dags/{dag_id}/dagRuns/{quote(run['dag_run_id'])}"
            api.request("PATCH", route, {"state": "failed"})
            api.request("DELETE", route)
    _assets(api)
    if not api.v1:
        for part in (_approvals, _refused_backfills, _backfills):
            part(api)


def _assets(api):
    noun = "dataset" if api.v1 else "asset"
    base, queue = f"/{noun}s", "queuedEvent" if api.v1 else "queuedEvents"
    api.request("DELETE", f"/dags/config_both{base}/{queue}")
    api.request("POST", "/dags/config_producer/dagRuns", {"dag_run_id": "made"} | _dateless(api))
    runs = api.wait("/dags/config_consumer/dagRuns", _all_ended)["dag_runs"]

    def listed(answer):
        return answer[f"{noun}s"]

    # Airflow 3 lists an asset that an alias has made only after its scheduler's next sweep.
    api.wait(base, listed, uri_pattern="s3://config/made_up")
    # An Airflow that has played this before has older events.
    lenient = {"keep": listed, "unordered": True, "ignore": {"last_asset_event"}}
    every = api.get(base, uri_pattern="s3://config", order_by="uri", **lenient)
    ids = {each["uri"]: each["id"] for each in listed(every)}
    name = {uri: quote(uri, safe="") if api.v1 else number for uri, number in ids.items()}
    _compare(api, "an asset", f"{base}/{name[ORDERS]}", unordered=True)
    api.get(f"{base}/999999")
    for query in ({"dag_ids": "config_both,config_consumer"}, {"uri_pattern": "CONFIG/%ers"}):
        api.get(
            base, **query, order_by="-uri", keep=lambda found: [a["uri"] for a in listed(found)]
        )
    api.get(base, order_by="nothing")

    made = {"source_dag_id": "config_producer", "source_run_id": "made", "order_by": "-timestamp"}
    of_orders = {f"{noun}_id": ids[ORDERS], "limit": 1}
    _compare(api, "its event", f"{base}/events", f"{noun}_events", **made, **of_orders)
    api.get(f"{base}/events", source_task_id="nothing")
    run = f"/dags/config_consumer/dagRuns/{quote(runs[0]['dag_run_id'])}"
    upstream = api.request("GET", f"{run}/upstream{noun.title()}Events").json()
    newest = max(upstream[f"{noun}_events"], key=lambda event: event["timestamp"])
    api.record("a run's event", (sorted(upstream), newest["source_run_id"], newest["extra"]))

    def of_asset(uri):
        return f"{base}/{queue}/{name[uri]}" if api.v1 else f"{base}/{name[uri]}/{queue}"

    of_dag, of_both = f"/dags/config_both{base}/{queue}", f"/dags/config_both{of_asset(ORDERS)}"
    queues = {"asset": of_asset(ORDERS), "DAG": of_dag, "both": of_both, "none": of_asset(RATES)}
    for label, path in queues.items():
        _compare(api, f"queued for {label}", path)
        _compare(api, f"queued long ago for {label}", path, before="2024-01-01T00:00:00+00:00")
    event = {"dataset_uri": RATES} if api.v1 else {"asset_id": ids[RATES]}
    for label, path in (("both", of_both), ("asset", of_asset(RATES)), ("DAG", of_dag)):
        for _ in range(2):
            api.record(f"drop for {label}", api.request("DELETE", path).status_code)
        if label != "DAG":
            _compare(
                api, "posted", f"{base}/events", body=event | {"extra": {"token": "t", "n": 1}}
            )
    api.post(f"{base}/events", {"dataset_uri": "nothing"} if api.v1 else {"asset_id": 999999})
    api.post(f"{base}/events", {"nothing": 1})
    if not api.v1:
        _aliases_and_state(api, ids)


def _aliases_and_state(api, ids):
    (alias,) = api.get("/assets/aliases", name_pattern="config_")["asset_aliases"]
    _compare(api, "an alias", f"/assets/aliases/{alias['id']}")
    api.get("/assets/aliases/999999")
    store = f"/assets/{ids[RATES]}/state-store"
    for method, path, body in (
        ("PUT", "/a/b", {"value": {"n": [1]}}),
        ("PUT", "/c", {"value": "text"}),
        ("PUT", "/d", {"value": None}),
        ("GET", "/a/b", None),
        ("GET", "", None),
        ("DELETE", "/c", None),
        ("DELETE", "/c", None),
        ("GET", "/c", None),
        ("DELETE", "", None),
        ("GET", "", None),
    ):
        _compare(api, f"state: {method} {path}", store + path, method=method, body=body)
    _compare(api, "no producer", f"/assets/{ids[RATES]}/materialize", method="POST")


def _compare(api, label, path, key=None, *, method="GET", body=None, **options):
    """As `check`, under a label that holds none of this side's own ids."""
    method = "POST" if body and method == "GET" else method
    keep, ignore = key and (lambda answer: answer[key]), {*OWN, "last_updated_by"}
    answer = api.check(method, path, body, keep=keep, ignore=ignore, **options)
    api.transcript[-1] = (label, api.transcript[-1][1])
    return answer


def _dateless(api):
    return {} if api.v1 else {"logical_date": None}


def _all_ended(answer):
    return answer["dag_runs"] and all(run["end_date"] for run in answer["dag_runs"])


def _approvals(api):
    (asset,) = api.request("GET", "/assets", uri_pattern="config/decision").json()["assets"]
    body = {"dag_run_id": "asked", "note": "by its asset"}
    _compare(api, "materialize", f"/assets/{asset['id']}/materialize", body=body)
    run = "/dags/config_asks/dagRuns/asked"
    path, brief = f"{run}/taskInstances/ask/-1/hitlDetails", {"ignore": {"task_instance"}}
    api.wait(f"{run}/taskInstances/ask", lambda task: task["state"] == "awaiting_input")
    api.get(path, **brief)
    for query in (
        {"response_received": False, "state": "awaiting_input", "subject_search": "SHIP"},
        {"response_received": True},
        {"body_search": "none"},
        {"task_id": "ask", "map_index": -1, "order_by": "-created_at"},
        {"order_by": "nothing"},
    ):
        api.get("/dags/~/dagRuns/~/hitlDetails", dag_id_pattern="config_", **query, **brief)
    time.sleep(5)  # Airflow fails a task that is answered before it has seen its process end
    for options in ([], ["maybe"], ["yes", "no"], ["yes"], ["no"]):
        api.patch(path, {"chosen_options": options, "params_input": {"n": 2}})
    api.record("answered", api.wait(run, lambda run: run["end_date"])["state"])
    api.get(f"{run}/hitlDetails", responded_by_user_name="admin", **brief)
    api.get(f"{path}/tries/1", **brief)
    api.get(f"{path}/tries/2")
    api.get("/dags/config_producer/dagRuns/made/taskInstances/make/-1/hitlDetails")


def _range(first, last, dag_id="config_daily", **options):
    dates = {
        "from_date": f"2024-01-{first:02}T00:00:00Z",
        "to_date": f"2024-01-{last:02}T00:00:00Z",
    }
    return {"dag_id": dag_id, **dates, **options}


def _refused_backfills(api):
    for old in api.request("GET", "/backfills", dag_id="config_daily").json()["backfills"]:
        api.request("PUT", f"/backfills/{old['id']}/cancel")
    api.post("/backfills/dry_run", _range(1, 1, from_date="2023-12-30T00:00:00Z"))
    for body in (
        _range(2, 1),
        _range(1, 2, "nothing"),
        _range(1, 2, "config_producer"),
        _range(1, 2, "config_past"),
        _range(1, 2, "config_past", reprocess_behavior="failed", run_backwards=True),
        _range(1, 2, reprocess_behavior="all"),
        _range(1, 2, from_date="2999-01-01T00:00:00Z", to_date="2999-01-02T00:00:00Z"),
        _range(1, 2, from_date="2024-01-01T01:00:00Z", to_date="2024-01-01T02:00:00Z"),
        _range(1, 2, nothing=1),
    ):
        # The `detail` of these is a text in Airflow, and ours the list that its schema has.
        for path in ("/backfills/dry_run", "/backfills"):
            api.record(f"{path} {body}", api.request("POST", path, body).status_code)
    api.get("/backfills")
    api.get("/backfills", dag_id="nothing")
    for method, path in (("GET", ""), ("PUT", "/pause"), ("PUT", "/cancel")):
        api.check(method, f"/backfills/999999{path}")


def _backfills(api):
    def runs(label):
        keys = ("logical_date", "dag_run_id", "state", "run_type", "triggered_by", "conf")
        found = api.request("GET", f"{DAILY}/dagRuns", order_by="logical_date").json()["dag_runs"]
        api.record(label, [{key: run[key] for key in keys} for run in found])
        return found

    def start(body):
        api.post("/backfills/dry_run", body)
        return f"/backfills/{api.post('/backfills', body)['id']}"

    def finish(route, label):
        api.wait(route, lambda backfill: backfill["completed_at"])
        _compare(api, label, route)
        started = sorted(runs(label), key=lambda run: run["start_date"] or "")
        api.record(f"the order of {label}", [run["logical_date"] for run in started])

    api.request("POST", "/pools", {"name": "config_p", "slots": 4})
    api.request("PATCH", DAILY, {"is_paused": True})
    route = start(_range(5, 6))
    api.post("/backfills", _range(7, 8))
    runs("while the DAG is paused")
    for action in ("pause", "pause", "unpause", "cancel", "cancel", "unpause"):
        _compare(api, action, f"{route}/{action}", method="PUT")
    runs("cancelled")
    for day in (5, 6):
        api.request("DELETE", f"{DAILY}/dagRuns/backfill__2024-01-0{day}T00:00:00%2B00:00")

    api.request("PATCH", DAILY, {"is_paused": False})
    manual = {"dag_run_id": "by_hand", "logical_date": "2024-01-03T00:00:00Z", "conf": {"n": 1}}
    api.request("POST", f"{DAILY}/dagRuns", manual)
    api.wait(f"{DAILY}/dagRuns", _all_ended)
    failing = {"dag_run_conf": {"fail": "2024-01-02"}, "max_active_runs": 1}
    finish(start(_range(1, 4, run_backwards=True, **failing)), "backwards")
    mended = {"dag_run_conf": {"fail": "never"}, "reprocess_behavior": "failed"}
    finish(start(_range(1, 4, **mended)), "the failed again")
    finish(start(_range(2, 4, reprocess_behavior="completed", max_active_runs=1)), "all again")
    latest = {"dag_id": "config_daily", "order_by": "-id", "limit": 2}
    api.get("/backfills", **latest, keep=lambda answer: answer["backfills"])
    api.request("PATCH", DAILY, {"is_paused": True})
