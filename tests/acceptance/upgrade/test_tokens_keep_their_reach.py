"""The tokens of the first release can do just what they could, now that teams are kept apart."""

from support.command import wait_for, write
from support.earlier_code import FIRST_RELEASE, EarlierCluster

CODE = """
    from datetime import datetime
    from airflow.sdk import DAG, task

    for dag_id, access in {"open": None, "narrowed": {"audit": {"can_read"}}}.items():
        with DAG(dag_id, schedule="@daily", start_date=datetime(2024, 1, 1), access_control=access):
            task(print, task_id="wait", pool="missing")()
"""
TOKENS = [(role, team) for role in ("viewer", "operator", "admin") for team in ("own", "other")]
DRY = {"dry_run": True}


def requests_about(dag_id):
    """None of them changes anything that a later one would notice."""
    dag, run = f"/dags/{dag_id}", f"/dags/{dag_id}/runs/old"
    yield from (("GET", route, None) for route in (dag, f"{dag}/versions", f"{run}/tasks/wait/log"))
    yield "PATCH", dag, {"paused": True}
    yield "POST", f"{dag}/runs", {"run_id": "old"}
    yield "POST", f"{dag}/backfills", {"first": "2024-01-01", "last": "2024-01-02", **DRY}
    yield "POST", f"{run}/clear", DRY
    yield "POST", f"{run}/mark", {"task": "wait", "state": "failed", **DRY}
    yield "POST", f"{dag}/rollback", {"version": 99}
    yield "DELETE", dag, None


REQUESTS = [
    *requests_about("open"),
    *requests_about("narrowed"),
    ("POST", "/bundles/any/versions?root=dags&team=own", None),
    *(("GET", route, None) for route in ("/variables", "/connections", "/pools", "/tokens")),
    ("GET", "/variables/region", None),
    ("GET", "/connections/shop", None),
    ("PATCH", "/variables?team=third", {}),
]


def reach(cluster, tokens):
    return {
        (*who, method, route): cluster.request(method, route, body, token=token).status_code
        for who, token in tokens.items()
        for method, route, body in REQUESTS
    }


def test_every_token_gets_the_answers_that_it_got(tmp_path):
    with EarlierCluster(tmp_path / "cluster", FIRST_RELEASE) as cluster:
        cluster.with_workers("w").submit(write(tmp_path / "dags.py", CODE), "--team", "own")
        cluster.api("PATCH", "/variables", {"region": {"value": "north"}})
        cluster.api("POST", "/connections", [{"conn_id": "shop", "password": "made-up"}])
        cluster.api("PATCH", "/pools", {"few": {"slots": 2}})
        for dag_id in ("open", "narrowed"):
            cluster.trigger(dag_id, run_id="old").wait_for("wait", state="scheduled")
        cluster.retire("w")
        tokens = {who: cluster.new_token("_".join(who), who[0], team=who[1]) for who in TOKENS}
        before = reach(cluster, tokens)
        assert before["operator", "other", "PATCH", "/dags/narrowed"] == 200
        assert before["operator", "other", "DELETE", "/dags/narrowed"] == 403

        cluster.upgrade()
        cluster.with_workers("w")
        # The release stored no `access_control`. It counts once the file has been loaded again.
        newcomer = cluster.new_token("newcomer", "operator")
        wait_for(
            lambda: cluster.request("GET", "/dags/narrowed", token=newcomer).status_code == 404
        )
        assert reach(cluster, tokens) == before
        assert cluster.request("PATCH", "/dags/open", {"paused": True}, newcomer).status_code == 403

        operator = tokens["operator", "other"]
        assert cluster.request("PATCH", "/variables", {"region": {"value": "x"}}, operator).ok
        assert cluster.api("GET", "/variables/region")["value"] == "north"
        assert cluster.api("GET", "/pools/few")["slots"] == 2
        cluster.cli("tokens", "ungrant", "operator_other", "--all-teams")
        assert cluster.request("PATCH", "/dags/open", {"paused": True}, operator).status_code == 403
