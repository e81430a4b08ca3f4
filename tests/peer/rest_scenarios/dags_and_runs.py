"""DAGs, runs, task instances, logs and XComs."""

import ast
import json

from support.command import CASES

DAG_FILES = [CASES / "airflow_api" / "runs_dags.py"]
DAG_IDS = ["runs_etl", "runs_daily", "runs_paused", "runs_slow"]

ETL, DAILY, PAUSED, SLOW = (f"/dags/{dag_id}" for dag_id in DAG_IDS)
OK, BAD = f"{ETL}/dagRuns/ok", f"{ETL}/dagRuns/bad"
DAYS = [f"2024-01-0{day}T00:00:00+00:00" for day in (1, 2, 3)]
# Airflow has its next run only once it has parsed the file again, and keeps that of a paused DAG.
NEXT = {f"next_dagrun{name}" for name in ("", "_create_after", "_logical_date", "_run_after")}
NEXT |= {"next_dagrun_data_interval_start", "next_dagrun_data_interval_end"}


def names(answer):
    """The items of a list, by their ids and states."""
    keys = ("dag_id", "dag_run_id", "run_id", "task_id", "map_index", "key", "state", "note")
    items = next(value for value in answer.values() if isinstance(value, list))
    short = [" ".join(str(item[key]) for key in keys if key in item) for item in items]
    return {"items": short, "total": answer.get("total_entries")}


def _odd_error(query):
    """For these, Airflow's `detail` has another type than for errors of the same kind."""
    return {"detail"} if query in ({"state": "?"}, {"task_group_id": "no"}) else ()


def play(api):
    _start_afresh(api)
    for part in (_dags, _triggering, _runs, _instances, _logs, _xcoms, _paused, _changes):
        part(api)
    for part in (_across_runs, _running):
        part(api)


def _start_afresh(api):
    for dag, paused in ((ETL, False), (DAILY, True), (PAUSED, True), (SLOW, False)):
        api.request("PATCH", dag, {"is_paused": paused})
        for run in api.request("GET", f"{dag}/dagRuns").json()["dag_runs"]:
            api.request("PATCH", f"{dag}/dagRuns/{run['dag_run_id']}", {"state": "failed"})
            api.request("DELETE", f"{dag}/dagRuns/{run['dag_run_id']}")


def _ended(api, run, state=None):
    api.wait(run, lambda run: run["end_date"] and state in (None, run["state"]))
    api.get(run, keep=lambda run: run["state"])
    _states(api, run)


def _states(api, run):
    api.get(f"{run}/taskInstances", keep=names, unordered=True)


def _dags(api):
    for dag in (ETL, PAUSED):
        # Version 1 leaves a space before each owner but the first, and has none in the details.
        token = api.get(dag, ignore={"owners"} if api.v1 else ())["file_token"]
        api.get(f"{dag}/details", ignore={"owners"} if api.v1 else ())
        # Those of our own operators are not quite Airflow's.
        api.get(f"{dag}/tasks", ignore={"template_fields"} if dag == PAUSED else ())
    api.get(DAILY, ignore=NEXT)
    api.get(f"{ETL}/tasks", order_by="-priority_weight", keep=names, ignore={"items"})
    api.get(f"{ETL}/tasks", order_by="-task_id", keep=names)
    for path in (
        "/dags/nothing",
        "/dags/nothing/details",
        "/dags/nothing/tasks",
        f"{ETL}/tasks/no",
    ):
        api.get(path)
    filters = [
        *({}, {"limit": 2}, {"limit": 0}, {"offset": 3}, {"limit": -1}, {"limit": "x"}),
        *({"order_by": "-dag_id"}, {"order_by": "colour"}, {"paused": True}, {"paused": "no?"}),
        *({"tags": ["runs_sales", "other"]}, {"tags": "runs_all"}, {"dag_id_pattern": "RUNS%l"}),
    ]
    if not api.v1:
        filters += [
            {"tags": ["runs_sales", "runs_all"], "tags_match_mode": "all"},
            *({"owners": "bo"}, {"dag_display_name_pattern": "the e"}, {"is_favorite": True}),
            *({"dag_id_pattern": "runs_etl | runs_slow"}, {"dag_id_prefix_pattern": "runs_d"}),
            *({"has_asset_schedule": False}, {"has_import_errors": True}, {"bundle_version": "x"}),
            *({"timetable_type": "NullTimetable"}, {"timetable_type": "CronTriggerTimetable"}),
        ]
    for query in filters:
        api.get("/dags", keep=names, **{"dag_id_pattern": "runs_", **query})
    source = f"/dagSources/{token if api.v1 else 'runs_paused'}"
    for accept in ("text/plain", "application/json") + ("image/png",) * (not api.v1):
        api.get(source, headers={"Accept": accept})
    api.get("/dagSources/nothing")
    api.put(f"/parseDagFile/{token}")
    api.put("/parseDagFile/nothing")
    api.get("/dagWarnings", dag_id="runs_etl")
    api.patch(SLOW, {"is_paused": True}, update_mask="is_paused")
    api.patch(SLOW, {"is_paused": False}, update_mask="owners")
    api.patch(SLOW, {"is_paused": False, "colour": "red"})
    api.patch("/dags/nothing", {"is_paused": False})
    api.patch("/dags", {"is_paused": False}, keep=names)
    api.patch("/dags", {"is_paused": False}, dag_id_pattern="runs_sl")
    api.delete("/dags/nothing")
    if api.v1:
        api.get(ETL, fields=["dag_id", "is_paused"])
        api.get("/dags", fields="dag_id", dag_id_pattern="runs_")
        api.get(ETL, fields="colour")
        return
    api.get("/dagTags", tag_name_pattern="runs_", order_by="-name")
    for path in ("dagVersions", "dagVersions/1", "dagVersions/9"):
        api.get(f"{ETL}/{path}")


def _triggering(api):
    runs = f"{ETL}/dagRuns"
    api.post(runs, {"dag_run_id": "ok", "logical_date": "2024-02-01T00:00:00+00:00", "note": "n"})
    interval = {"data_interval_start": DAYS[0], "data_interval_end": DAYS[1]}
    failing = {
        "dag_run_id": "bad",
        "logical_date": "2024-02-02T00:00:00Z",
        "conf": {"mode": "fail"},
    }
    api.post(runs, failing | interval)
    new = {"logical_date": "2024-03-01T00:00:00Z"}
    for refused in (
        new | {"dag_run_id": "ok"},
        {"logical_date": "2024-02-01T00:00:00Z"},
        new | {"dag_run_id": "scheduled__x"},
        new | {"conf": {"limit": "many"}},
        new | {"conf": [1]},
        new | {"colour": "red"},
        new | {"data_interval_start": DAYS[0]},
        {"logical_date": "2024-03-01T00:00:00"},
        {"logical_date": "soon"},
    ):
        api.post(runs, refused)
    api.post("/dags/nothing/dagRuns", new)
    if not api.v1:
        api.post(runs, {})
    _ended(api, OK)
    _ended(api, BAD)


def _runs(api):
    date = "execution_date" if api.v1 else "logical_date"
    api.get(f"{ETL}/dagRuns")
    api.get("/dags/nothing/dagRuns")
    api.get(f"{ETL}/dagRuns/nothing")
    api.get(f"{ETL}/dagRuns/2024-02-01T00:00:00+00:00")
    both = ["runs_etl", "runs_slow"]
    api.get("/dagStats", dag_ids=",".join(both) if api.v1 else both, unordered=api.v1)
    filters = [
        *({"state": "failed"}, {"state": ["failed", "success"]}, {"limit": 1, "offset": 1}),
        *({"order_by": f"-{date}"}, {"order_by": "dag_run_id"}, {"order_by": "state"}),
        *({f"{date}_gte": "2024-02-02T00:00:00Z"}, {f"{date}_lte": "2024-02-01T00:00:00+00:00"}),
        *({"end_date_gte": DAYS[0]}, {"start_date_lte": DAYS[0]}, {"updated_at_gte": DAYS[0]}),
        *({"order_by": "colour"}, {"start_date_gte": "soon"}),
    ]
    if not api.v1:
        filters += [
            *({"run_type": "manual"}, {"run_type": "scheduled"}, {"run_id_pattern": "A"}),
            *({"conf_contains": '"mode": "fail"'}, {"dag_version": 1}, {"dag_version": 2}),
            *(
                {"duration_gt": 0.001},
                {"state": "none"},
                {"logical_date_lt": "2024-02-02T00:00:00Z"},
                {"state": "?"},
            ),
            *({"triggering_user_name_pattern": "admin"}, {"partition_key_pattern": "a"}),
            *({"consuming_asset_pattern": "a"}, {"partition_date_gte": "2024-01-01"}),
        ]
        first = api.get(
            f"{ETL}/dagRuns", cursor="", limit=1, order_by="-end_date", ignore={"dag_runs"}
        )
        api.request("GET", f"{ETL}/dagRuns", cursor=first["next_cursor"])
        api.get(f"{ETL}/dagRuns", cursor="nonsense")
        api.get("/dags", dag_id_pattern="runs_", last_dag_run_state="failed", keep=names)
        api.get("/dags", dag_id_pattern="runs_", order_by="last_run_state", keep=names)
        for query in ({}, {"result": ["extract", "double"]}):
            lines = api.request("GET", f"{OK}/wait", interval=1, **query).text.splitlines()
            api.record(f"wait {query}", list(map(json.loads, lines)))
    for query in filters:
        api.get(f"{ETL}/dagRuns", keep=names, ignore=_odd_error(query), **query)
    for form in ({}, {"states": ["success"]}, {"order_by": "-id", "page_limit": 1}, {"colour": 1}):
        api.post("/dags/~/dagRuns/list", {"dag_ids": ["runs_etl"], **form}, keep=names)


def _instances(api):
    tasks = f"{BAD}/taskInstances"
    for path in ("extract", "double/1", "check", "publish.report", "double", "double/7", "no"):
        api.get(f"{tasks}/{path}")
    for path in ("publish.report", "publish.done", "double/listMapped", "extract/listMapped"):
        api.get(f"{OK}/taskInstances/{path}")
    for path in ("check/tries", "double/2/tries", "publish.done/tries"):
        api.get(f"{tasks}/{path}", keep=lambda answer: answer["task_instances"])
    for path in ("check/tries/1", "check/tries/2", "check/tries/3", "double/0/tries/1"):
        api.get(f"{tasks}/{path}")
    for path in ("check/dependencies", "double/0/dependencies", "check/links", "no/links"):
        api.get(f"{tasks}/{path}")
    api.get(f"{ETL}/dagRuns/nothing/taskInstances")
    api.get(f"{tasks}/double/listMapped", order_by="-map_index", limit=2, keep=names)
    filters = [
        *({"state": ["failed", "upstream_failed"]}, {"state": "none"}, {"pool": "default_pool"}),
        *({"queue": "other"}, {"executor": "Other"}, {"duration_gte": 0.00001}),
        *({"start_date_gte": DAYS[0]}, {"end_date_lte": DAYS[0]}, {"updated_at_gte": DAYS[0]}),
    ]
    if not api.v1:
        filters += [
            *({"task_id": "check"}, {"task_group_id": "publish"}, {"task_group_id": "no"}),
            *({"try_number": 2}, {"map_index": [0, 2]}, {"operator": "Report"}, {"state": "?"}),
            *({"operator_name_pattern": "@TASK"}, {"task_display_name_pattern": "t it"}),
            *({"task_display_name_prefix_pattern": "pub"}, {"rendered_map_index_pattern": "2"}),
            *({"version_number": 1}, {"run_id_pattern": "ba"}, {"pool_name_pattern": "fault"}),
        ]
        api.get(tasks, order_by=["-try_number", "operator"], limit=1, keep=names)
        api.get("/dags/~/dagRuns/ok/taskInstances")
    for query in filters:
        api.get(
            f"{ETL}/dagRuns/~/taskInstances",
            keep=names,
            unordered=True,
            ignore=_odd_error(query),
            **query,
        )
    for form in ({"task_ids": ["check"]}, {"dag_run_ids": ["bad"], "state": ["failed", None]}):
        body = {"dag_ids": ["runs_etl"], **form}
        api.post("/dags/~/dagRuns/~/taskInstances/list", body, keep=names, unordered=True)


def _logs(api):
    log = f"{OK}/taskInstances/extract/logs"

    def printed(answer):
        if isinstance(answer, str):
            return "second line" in answer
        if api.v1:
            ((_, text),) = ast.literal_eval(answer["content"])
            return {**answer, "content": "second line" in text}
        events = [e for e in answer["content"] if e["event"] == "second line"]
        return {**answer, "content": [{"timestamp": e["timestamp"]} for e in events[-1:]]}

    for accept in ("*/*", "application/json", "text/plain"):
        api.get(f"{log}/1", headers={"Accept": accept}, keep=printed)
    api.get(f"{log}/5", keep=printed)
    api.get(f"{log}/1", token="nonsense")
    api.get(f"{OK}/taskInstances/double/logs/1")
    api.get(f"{OK}/taskInstances/double/logs/1", map_index=1, keep=printed)
    if not api.v1:
        lines = api.request("GET", f"{log}/1", headers={"Accept": "application/x-ndjson"})
        events = [json.loads(line)["event"] for line in lines.text.splitlines()]
        api.record("NDJSON", [lines.headers["content-type"], "second line" in events])


def _xcoms(api):
    report = f"{OK}/taskInstances/publish.report/xcomEntries"
    api.get(report)
    every = f"{ETL}/dagRuns/~/taskInstances/~/xcomEntries"
    filters = [{}, {"map_index": 1}, {"xcom_key": "pair"}, {"limit": 2, "offset": 1}]
    if not api.v1:
        filters += [{"xcom_key_pattern": "AI"}, {"dag_display_name_pattern": "the"}]
        filters += [{"task_id_prefix_pattern": "do", "order_by": ["-map_index", "run_id"]}]
    for query in filters:
        api.get(every, keep=names, **query)
    for key in ("return_value", "a%2Fb%20c%2Bd", "pair", "when", "nothing"):
        api.get(f"{report}/{key}")
        api.get(f"{report}/{key}", stringify=False)
    api.get(f"{report}/a%2Fb%20c%2Bd", stringify=True)
    api.get(f"{OK}/taskInstances/extract/xcomEntries/return_value")
    api.get(f"{OK}/taskInstances/double/xcomEntries/return_value", map_index=2)
    api.get(f"{OK}/taskInstances/double/xcomEntries/return_value")
    if api.v1:
        return
    api.get(f"{report}/pair", deserialize=True)
    for _ in range(2):
        api.post(report, {"key": "new", "value": {"a": [1, None]}})
    api.post(f"{OK}/taskInstances/nothing/xcomEntries", {"key": "new", "value": 1})
    for key in ("new", "nothing"):
        api.patch(f"{report}/{key}", {"value": "text"})
        api.get(f"{report}/{key}")
        api.delete(f"{report}/{key}")
    store = f"{OK}/taskInstances/extract/state-store"
    api.put(f"{store}/a/b", {"value": {"n": 1}, "expires_at": "2100-01-01T00:00:00Z"})
    api.put(f"{store}/c", {"value": None})
    api.put(f"{OK}/taskInstances/nothing/state-store/c", {"value": 1})
    for key in ("a/b", "nothing"):
        api.patch(f"{store}/{key}", {"value": [2]})
        api.get(f"{store}/{key}")
    api.get(store)
    api.delete(f"{store}/nothing")
    api.delete(store, all_map_indices=True)
    api.get(store)


def _paused(api):
    runs = f"{PAUSED}/dagRuns"
    run, later = f"{runs}/waits", "2100-01-02T00:00:00Z"
    api.post(runs, {"dag_run_id": "waits", "logical_date": later})
    api.get(f"{run}/taskInstances", unordered=True)
    api.get(f"{run}/taskInstances", state="none", pool="default_pool", keep=names, unordered=True)
    api.get(f"{run}/taskInstances/second/dependencies", keep=lambda a: bool(a["dependencies"]))
    api.get(f"{run}/taskInstances/first/tries", keep=lambda answer: answer["task_instances"])
    api.patch(f"{run}/taskInstances/first{'/setNote' * api.v1}", {"note": "early"})
    api.get(run)
    api.patch(run, {"state": "success"}, ignore={"start_date", "duration"})
    _states(api, run)
    api.delete(run)
    api.delete(run)
    made = api.post(runs, {"logical_date": later if api.v1 else None})
    api.request("DELETE", f"{runs}/{made['dag_run_id']}")
    api.get(runs)


def _mark(api, run, task_id, state, *, dry_run, **reach):
    if not api.v1:
        path = f"{run}/taskInstances/{task_id}{'/dry_run' * dry_run}"
        return api.patch(path, {"new_state": state, **reach}, keep=names, unordered=True)
    dag, _, run_id = run.rpartition("/dagRuns/")
    ways = {f"include_{way}": False for way in ("upstream", "downstream", "past", "future")}
    body = {"dag_run_id": run_id, "task_id": task_id, "new_state": state, "dry_run": dry_run}
    return api.post(f"{dag}/updateTaskInstancesState", body | ways | reach, unordered=True)


def _changes(api):
    note = "/setNote" * api.v1
    api.patch(OK + note, {"note": "seen"})
    api.patch(f"{OK}/taskInstances/double/1{note}", {"note": "odd"})
    api.patch(OK + note, {"note": "x" * 1001}) if not api.v1 else None
    api.patch(OK, {"state": "running"})
    api.post(f"{BAD}/clear", {"dry_run": True}, keep=names, unordered=True)
    every = {"only_failed": False, "dag_run_id": "bad"}
    bodies = [
        *({}, every, {"task_ids": []}, {"dag_run_id": "nothing"}, every | {"task_ids": ["no"]}),
        every | {"task_ids": ["check"], "include_downstream": True},
        every | {"task_ids": ["publish.report"], "include_upstream": True},
        every | {"task_ids": ["double"], "include_past": True},
        every | {"start_date": DAYS[0]},
        {"only_failed": False, "end_date": "2024-02-01T00:00:00Z", "task_ids": ["extract"]},
        *(
            {"only_failed": False, "only_running": True},
            {"only_failed": True, "only_running": True},
        ),
    ]
    if not api.v1:
        bodies += [every | {"task_ids": [["double", 1], "check", ["double", 9]]}]
        for body in ({"only_failed": True}, {"only_new": True}):
            api.post(f"{BAD}/clear", body, keep=names, unordered=True)
        api.post(
            f"{ETL}/clearDagRuns", {"dag_runs": [{"dag_run_id": "ok"}]}, keep=names, unordered=True
        )
        api.post(f"{ETL}/clearDagRuns", {})
        group = f"{BAD}/taskGroupInstances/publish/dry_run"
        api.patch(group, {"new_state": "skipped"}, keep=names, unordered=True)
        api.patch(f"{BAD}/taskGroupInstances/nothing", {"new_state": "skipped"})
        api.patch(f"{OK}/taskInstances/extract", {"new_state": "success"})
        api.patch(f"{OK}/taskInstances/extract", {"new_state": "running"})
        api.patch(OK, {"note": "masked", "state": "failed"}, update_mask="note")
        _bulk(api)
    for body in bodies:
        api.post(f"{ETL}/clearTaskInstances", body, keep=names, unordered=True)
    _mark(api, BAD, "check", "success", dry_run=True, include_downstream=True)
    _mark(api, BAD, "nothing", "success", dry_run=True)
    if api.v1:
        api.patch(f"{BAD}/taskInstances/check", {"new_state": "success"})
    _states(api, BAD)
    _mark(api, BAD, "check", "success", dry_run=False)
    _ended(api, BAD, "success")
    _mark(api, OK, "publish.done", "failed", dry_run=False)
    _ended(api, OK)
    again = {"dry_run": False, "reset_dag_runs": True, "dag_run_id": "ok", "only_failed": False}
    api.post(f"{ETL}/clearTaskInstances", again | {"task_ids": ["publish.report"]}, ignore=_TIMES)
    api.wait(f"{OK}/taskInstances/publish.report", lambda t: t["state"] == "success")
    _ended(api, OK, "failed")
    api.get(f"{OK}/taskInstances/publish.report/tries", keep=names)
    api.patch(OK, {"state": "success"})
    _states(api, OK)


# Airflow keeps those of the last try on a task instance that it has cleared.
_TIMES = {"end_date", "duration"}


def _bulk(api):
    def outcome(answer):
        return {
            action: result and [result["success"], [e["status_code"] for e in result["errors"]]]
            for action, result in answer.items()
        }

    noted = [{"dag_run_id": "ok", "note": "in bulk"}, {"dag_run_id": "nothing", "note": "x"}]
    for action in (
        {"action": "update", "entities": noted},
        {"action": "update", "entities": noted, "action_on_non_existence": "skip"},
        {"action": "delete", "entities": ["nothing"]},
        {"action": "create", "entities": noted},
    ):
        api.patch(f"{ETL}/dagRuns", {"actions": [action]}, keep=outcome)
    for entity in ({"task_id": "double", "note": "all"}, {"task_id": "nothing", "note": "x"}):
        action = {"action": "update", "entities": [entity]}
        api.patch(f"{OK}/taskInstances", {"actions": [action]}, keep=outcome, unordered=True)
    api.get(OK)


def _across_runs(api):
    runs = [f"{DAILY}/dagRuns/scheduled__{day}" for day in DAYS]
    api.patch(DAILY, {"is_paused": False}, ignore=NEXT)
    for run in runs:
        _ended(api, run)
    api.get(f"{DAILY}/dagRuns")
    api.patch(DAILY, {"is_paused": True}, ignore=NEXT)
    for way in ("include_past", "include_future"):
        _mark(api, runs[1], "b", "skipped", dry_run=True, include_upstream=True, **{way: True})
    _mark(api, runs[1], "c", "failed", dry_run=False, include_future=True)
    api.get(f"{DAILY}/dagRuns", keep=names)
    clear = f"{DAILY}/clearTaskInstances"
    left = {"dry_run": False, "reset_dag_runs": False, "start_date": DAYS[2]}
    api.post(clear, left, keep=names, unordered=True)
    api.post(f"{runs[0]}/clear", {"dry_run": False})
    api.get(f"{DAILY}/dagRuns", keep=names)
    api.get(f"{DAILY}/dagRuns/~/taskInstances", keep=names, unordered=True)
    api.patch(runs[2], {"state": "queued"})
    api.request("PATCH", DAILY, {"is_paused": False})
    for run in runs:
        _ended(api, run)
    _mark(api, runs[0], "b", "failed", dry_run=False, include_downstream=True)
    _ended(api, runs[0], "failed")
    api.request("PATCH", DAILY, {"is_paused": True})


def _running(api):
    for day, state in zip(DAYS, ("failed", "success"), strict=False):
        run = f"{SLOW}/dagRuns/{state}"
        api.post(f"{SLOW}/dagRuns", {"dag_run_id": state, "logical_date": day})
        api.wait(f"{run}/taskInstances/wait", lambda task: task["state"] == "running")
        api.get(f"{run}/taskInstances/wait", ignore={"rendered_fields", "duration"})
        api.get(f"{run}/taskInstances/after/dependencies", ignore={"reason"})
        api.get(f"{run}/taskInstances", end_date_gte=DAYS[0], keep=names, unordered=True)
        running = {"only_failed": False, "only_running": True}
        api.post(f"{SLOW}/clearTaskInstances", running, keep=names)
        api.delete(SLOW)
        if not api.v1:
            spare = {"dry_run": False, "prevent_running_task": True}
            api.post(f"{SLOW}/clearTaskInstances", running | spare)
            api.delete(run)
            api.get(f"{run}/taskInstances/wait/logs/1", ignore={"content"})
        api.patch(run, {"state": state})
        _states(api, run)
