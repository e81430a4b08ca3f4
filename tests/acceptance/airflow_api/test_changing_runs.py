"""Triggering, clearing, marking and deleting through Airflow's API."""

import json
from itertools import count

import pytest
from support.command import wait_for, write

CHAIN = "/dags/runs_chain"
_YEARS = count(2001)


def trigger(api, dag, year=None, day=1):
    """Returns the path of a new run, on a date of its own."""
    date = f"{year or next(_YEARS)}-01-0{day}T00:00:00Z"
    made = api.post(f"{dag}/dagRuns", {"logical_date": date, "dag_run_id": date[:10]})
    assert made["state"] == "queued"
    return f"{dag}/dagRuns/{date[:10]}"


def ended(api, run):
    return wait_for(lambda: (seen := api.get(run))["end_date"] and seen["state"])


def states(api, run):
    return {t["task_id"]: t["state"] for t in api.get(f"{run}/taskInstances")["task_instances"]}


def named(answer):
    return sorted((t["dag_run_id"][-1], t["task_id"]) for t in answer["task_instances"])


def mark(api, run, task_id, state, **reach):
    if api.version == 2:
        return api.patch(f"{run}/taskInstances/{task_id}", {"new_state": state, **reach})
    dag, _, run_id = run.partition("/dagRuns/")
    body = {"dag_run_id": run_id, "task_id": task_id, "new_state": state, "dry_run": False}
    return api.post(f"{dag}/updateTaskInstancesState", body | reach)


@pytest.fixture
def chain(api, etl):
    """Three ended runs, on days that follow each other, after all the others."""
    year = next(_YEARS)
    runs = [trigger(api, CHAIN, year, day) for day in (1, 2, 3)]
    assert [ended(api, run) for run in runs] == ["success"] * 3
    yield runs
    for run in runs:
        api.delete(run)


def test_a_run_of_a_paused_dag_waits_and_has_its_tasks_at_once(cluster, api, etl):
    runs = "/dags/runs_paused/dagRuns"
    run = trigger(api, "/dags/runs_paused")
    assert states(api, run) == {"first": None, "second": None}
    assert api.get(f"{runs}/~/taskInstances", state="none", limit=1)["total_entries"] == 2
    assert (
        "paused" in api.get(f"{run}/taskInstances/first/dependencies")["dependencies"][0]["reason"]
    )
    note = f"{run}/taskInstances/second" + "/setNote" * (api.version == 1)
    api.patch(note, {"note": "early"})
    assert api.get(f"{run}/taskInstances/second")["note"] == "early"
    same = api.get(run)
    assert same["state"] == "queued"
    api.post(runs, {"logical_date": same["logical_date"]}, status=409)
    api.post(runs, {"logical_date": None, "dag_run_id": same["dag_run_id"]}, status=409)
    api.post(runs, {"logical_date": None, "dag_run_id": "scheduled__x"}, status=400)
    api.post(runs, {"logical_date": None, "colour": "red"}, status=api.invalid)
    api.delete(run)
    api.get(run, status=404)
    target = f"runs_paused/{same['dag_run_id']}"
    actions = {entry["action"] for entry in cluster.api("GET", "/audit", target=target)}
    assert actions >= {"trigger", "set note", "delete run"}


def test_version_2_makes_a_run_with_no_date(v1, v2, etl):
    made = v2.post(f"{CHAIN}/dagRuns", {"logical_date": None, "dag_run_id": "none", "note": "n"})
    assert (made["logical_date"], made["data_interval_end"], made["note"]) == (None, None, "n")
    run = f"{CHAIN}/dagRuns/none"
    lines = v2.request("GET", f"{run}/wait", interval=0.1).text.splitlines()
    assert json.loads(lines[-1]) == {"state": "success"}
    assert states(v1, run) == dict.fromkeys("abc", "success")
    past = {"dag_run_id": "none", "include_past": True}
    v2.post(f"{CHAIN}/clearTaskInstances", past, status=400)
    v2.delete(run)


def test_a_clear_spans_runs_and_is_a_dry_run_by_default(api, chain):
    def clear(**body):
        return named(api.post(f"{CHAIN}/clearTaskInstances", {"only_failed": False, **body}))

    second = {"dag_run_id": chain[1][-10:], "task_ids": ["b"]}
    assert clear(**second, include_upstream=True) == [("2", "a"), ("2", "b")]
    assert clear(**second, include_past=True) == [("1", "b"), ("2", "b")]
    assert clear(start_date=f"{chain[2][-10:]}T00:00:00Z", task_ids=["c"]) == [("3", "c")]
    assert clear(only_failed=True) == clear(task_ids=["nothing"]) == []
    assert states(api, chain[1]) == dict.fromkeys("abc", "success")

    reach = {"include_future": True, "include_downstream": True}
    assert len(clear(**second, **reach, dry_run=False, reset_dag_runs=False)) == 4
    assert [states(api, run)["c"] for run in chain] == ["success", None, None]
    assert [api.get(run)["state"] for run in chain] == ["success"] * 3
    assert clear(dag_run_id=second["dag_run_id"], task_ids=["a"]) == [("2", "a")]
    assert api.patch(chain[1], {"state": "queued"})["state"] == "queued"
    assert api.post(f"{chain[2]}/clear", {"dry_run": False})["state"] == "queued"
    for run in chain:
        assert ended(api, run) == states(api, run)["c"] == "success"


def test_a_mark_reopens_a_run_only_for_what_has_failed_below_it(api, chain):
    mark(api, chain[0], "c", "failed")
    assert (api.get(chain[0])["state"], states(api, chain[0])["c"]) == ("success", "failed")
    mark(api, chain[1], "b", "failed", include_downstream=True, include_future=True)
    for run in chain[1:]:
        assert (ended(api, run), states(api, run)["c"]) == ("failed", "upstream_failed")
    assert named(mark(api, chain[1], "b", "success")) == [("2", "b")]
    assert ended(api, chain[1]) == states(api, chain[1])["c"] == "success"
    assert api.patch(chain[2], {"state": "failed"})["state"] == "failed"
    assert api.patch(chain[2], {"state": "success"})["state"] == "success"
    assert states(api, chain[2])["c"] == ("success" if api.version == 1 else "upstream_failed")


def test_what_is_cleared_in_a_paused_dag_waits(api, chain):
    (dag,) = api.patch("/dags", {"is_paused": True}, dag_id_pattern="runs_chain")["dags"]
    assert dag["is_paused"]
    api.post(f"{chain[0]}/clear", {"dry_run": False})
    api.patch(chain[1], {"state": "failed"})  # so the coordinator has taken another step
    assert (api.get(chain[0])["state"], states(api, chain[0])["a"]) == ("queued", None)
    api.patch(CHAIN, {"is_paused": False, "owners": []}, update_mask="is_paused")
    assert ended(api, chain[0]) == "success"


def test_a_run_that_is_failed_stops_its_task(v1, v2, etl):
    run = trigger(v2, "/dags/runs_slow")
    log = f"{run}/taskInstances/wait/logs/1"
    read = wait_for(lambda: "'begun'" in str(page := v2.request("GET", log).json()) and page)
    assert "begun" not in str(v2.get(log, token=read["continuation_token"]))
    only_running = {"only_failed": False, "only_running": True}
    assert v2.post("/dags/runs_slow/clearTaskInstances", only_running)["total_entries"] == 1
    v2.delete(run, status=409)
    v2.delete("/dags/runs_slow", status=409)
    sparing = {"dry_run": False, "only_failed": False, "prevent_running_task": True}
    v2.post("/dags/runs_slow/clearTaskInstances", sparing, status=409)
    assert v2.patch(run, {"state": "failed", "note": "no"}, update_mask="state")["note"] is None
    assert states(v2, run) == {"wait": "failed", "after": "skipped"}
    v1.delete(run)


def test_a_run_that_is_failed_still_has_its_teardown(v1, etl):
    run = trigger(v1, "/dags/runs_unserved")
    wait_for(lambda: states(v1, run)["work"] == "scheduled")
    assert "teardown" in v1.delete(run, status=409)["detail"]
    v1.patch(run, {"state": "failed"})
    assert ended(v1, run) == "failed"
    assert states(v1, run) == {"setup": "success", "work": "skipped", "teardown": "success"}


def test_version_2_selects_map_indexes_and_groups(v2, etl):
    run = f"{etl}/dagRuns/a:b+c"
    body = {"dag_run_id": "a:b+c", "only_failed": False, "task_ids": [["double", 1], "check"]}
    found = v2.post(f"{etl}/clearTaskInstances", body)["task_instances"]
    assert [(t["task_id"], t["map_index"]) for t in found] == [("check", -1), ("double", 1)]
    group = v2.patch(f"{run}/taskGroupInstances/publish/dry_run", {"new_state": "skipped"})
    assert [t["state"] for t in group["task_instances"]] == ["upstream_failed"] * 2
    v2.patch(f"{run}/taskInstances/double/1", {"new_state": "success"}, status=409)


def test_version_2_changes_in_bulk_and_writes_xcoms_and_state(v2, etl):
    run = trigger(v2, "/dags/runs_paused")
    task, run_id = f"{run}/taskInstances/first", run[-10:]
    v2.post(f"{task}/xcomEntries", {"key": "a/b", "value": {"$type": 1}}, status=201)
    v2.post(f"{task}/xcomEntries", {"key": "a/b", "value": 2}, status=409)
    assert v2.get(f"{task}/xcomEntries/a%2Fb")["value"] == {"$type": 1}
    v2.delete(f"{task}/xcomEntries/a%2Fb")
    v2.patch(f"{task}/xcomEntries/a%2Fb", {"value": 2}, status=404)
    v2.put(f"{task}/state-store/k", {"value": 1, "expires_at": None})
    v2.patch(f"{task}/state-store/k", {"value": [2]})
    (kept,) = v2.get(f"{task}/state-store")["task_state_store"]
    assert (kept["value"], kept["expires_at"]) == ([2], None)
    v2.delete(f"{task}/state-store", all_map_indices=True)
    v2.get(f"{task}/state-store/k", status=404)

    update = {"action": "update", "entities": [{"task_id": "first", "new_state": "skipped"}]}
    done = v2.patch(f"{run}/taskInstances", {"actions": [update]})["update"]
    assert done == {"success": [f"runs_paused.{run_id}.first[-1]"], "errors": []}
    assert states(v2, run)["first"] == "skipped"
    assert (
        f"{run_id}, first"
        in v2.patch(f"{run}/taskInstances", {"actions": [update]})["update"]["errors"][0]["error"]
    )
    misspelled = {"actions": [update | {"update_mask": ["stat"]}]}
    assert "'stat'" in str(v2.patch(f"{run}/taskInstances", misspelled)["update"]["errors"])
    for note, mask, kept in (
        ("n", ["state,note"], "n"),
        (None, ["stat"], "n"),
        (None, ["note"], None),
    ):
        noted = {"action": "update", "entities": [{"dag_run_id": run_id, "note": note}]}
        v2.patch("/dags/runs_paused/dagRuns", {"actions": [noted | {"update_mask": mask}]})
        assert v2.get(run)["note"] == kept
    strict = {"action": "delete", "entities": [run_id, "nothing"]}
    actions = [strict, strict | {"action_on_non_existence": "skip"}]
    done = v2.patch("/dags/runs_paused/dagRuns", {"actions": actions})["delete"]
    assert (done["success"], done["errors"][0]["status_code"]) == ([f"runs_paused.{run_id}"], 404)


def test_a_dag_is_deleted_with_the_runs_that_wait(v2, etl):
    trigger(v2, "/dags/runs_doomed")
    v2.delete("/dags/runs_doomed", status=204)
    v2.get("/dags/runs_doomed", status=404)


def test_unpausing_settles_a_guess_and_a_clear_may_take_new_code(cluster, v1, v2, tmp_path):
    code = """
        from datetime import datetime
        from airflow import DAG
        from airflow.operators.empty import EmptyOperator

        with DAG("runs_guess", schedule="@yearly", start_date=datetime(2024, 1, 1), {}):
            [EmptyOperator(task_id=name) for name in {!r}]
    """
    ending, dag = "end_date=datetime(2024, 6, 1)", "/dags/runs_guess"
    cluster.submit(write(tmp_path / "d.py", code.format(ending, "a")), "--name", "runs_guess")
    assert cluster.api("GET", dag)["airflow_guessed"]
    v1.patch(dag, {"is_paused": False})
    assert cluster.api("GET", dag)["airflow"] == 2
    (made,) = wait_for(lambda: v1.get(f"{dag}/dagRuns", state="success")["dag_runs"])
    run = f"{dag}/dagRuns/{made['dag_run_id']}"
    cluster.submit(write(tmp_path / "d.py", code.format(ending, "ab")), "--name", "runs_guess")
    failed = {"only_failed": True, "run_on_latest_version": True, "dry_run": False}
    assert v2.post(f"{run}/clear", failed)["state"] == "success"
    (new,) = v2.post(f"{run}/clear", {"only_new": True})["task_instances"]
    assert new["task_id"] == "b" and states(v2, run) == {"a": "success"}
    v2.post(f"{run}/clear", {"only_new": True, "dry_run": False})
    assert ended(v2, run) == states(v2, run)["b"] == "success"
