"""Reading DAGs, runs, task instances, logs and XComs through Airflow's API."""

import ast
import json

import pytest
from support.command import wait_for

SECRET = "runs-hunter2"
BAD = "dagRuns/a%3Ab%2Bc"


def ids(answer, key):
    return [item[key] for item in next(iter(answer.values()))]


def test_dags_are_filtered_ordered_and_paged(api, etl):
    found = api.get("/dags", tags="runs_all", order_by="-dag_id", limit=1)
    assert (ids(found, "dag_id"), found["total_entries"]) == (["runs_etl"], 2)
    assert ids(api.get("/dags", dag_id_pattern="RUNS%LY"), "dag_id") == ["runs_daily"]
    assert ids(api.get("/dags", dag_id_pattern="runs_[e]tl\0"), "dag_id") == []
    assert "dag_id" in api.get("/dags", order_by="colour", status=400)["detail"]
    api.get("/dags", limit=-1, status=api.invalid)


def test_a_dag_and_its_tasks_are_described_as_airflow_does(v1, v2, etl):
    daily = {"__type": "CronExpression", "value": "@daily"}
    assert v1.get("/dags/runs_daily", fields="schedule_interval") == {"schedule_interval": daily}
    assert v2.get("/dags/runs_daily")["timetable_summary"] == "0 0 * * *"
    details = v2.get(f"{etl}/details")
    assert details["dag_run_timeout"] == "P1DT1H1S"
    assert details["default_args"] == {"owner": "ada", "retry_delay": "PT0S"}
    assert v1.get(f"{etl}/details")["params"]["limit"]["value"] == 3
    for api in (v1, v2):
        tasks = {task["task_id"]: task for task in api.get(f"{etl}/tasks")["tasks"]}
        assert tasks["extract"]["execution_timeout"]["seconds"] == 300
        assert tasks["check"]["execution_timeout"] is None
        assert tasks["publish.report"]["template_fields"] == ["title", "options"]
        assert [name for name in tasks if tasks[name]["is_mapped"]] == ["double"]
        (warning,) = api.get("/dagWarnings", dag_id="runs_unserved")["dag_warnings"]
        assert "runs_missing" in warning["message"]
    assert "class Report" in v1.request("GET", f"/dagSources/{details['file_token']}").text
    assert "class Report" in v2.get("/dagSources/runs_etl", version_number=1)["content"]
    assert v2.get(f"{etl}/dagVersions")["dag_versions"] == [details["latest_dag_version"]]


def test_runs_are_found_by_any_field(api, etl):
    date = "execution_date" if api.version == 1 else "logical_date"
    for query, expected in (
        ({}, ["ok", "a:b+c"]),
        ({"order_by": f"-{date}"}, ["a:b+c", "ok"]),
        ({"state": "failed"}, ["a:b+c"]),
        ({f"{date}_lte": "2024-02-01T01:00:00 01:00"}, ["ok"]),
        ({"end_date_lte": "2024-02-01"}, []),
    ):
        assert ids(api.get(f"{etl}/dagRuns", **query), "dag_run_id") == expected
    batch = api.post("/dags/~/dagRuns/list", {"dag_ids": ["runs_etl"], "page_offset": 1})
    assert (ids(batch, "dag_run_id"), batch["total_entries"]) == (["a:b+c"], 2)
    api.post("/dags/~/dagRuns/list", {"colour": "red"}, status=api.invalid)
    assert api.get(f"{etl}/{BAD}")["conf"] == {"mode": "fail"}
    (stats,) = api.get("/dagStats", dag_ids="runs_etl")["dags"]
    assert [each["count"] for each in stats["stats"]] == [0, 0, 1, 1]


@pytest.mark.parametrize("order", ["map_index", "-end_date", ["rendered_map_index", "-duration"]])
def test_cursors_walk_a_list_both_ways(v2, etl, order):
    path = f"{etl}/dagRuns/~/taskInstances"
    whole, pages = ids(v2.get(path, order_by=order), "id"), []
    while (cursor := pages[-1]["next_cursor"] if pages else "") is not None:
        pages.append(v2.get(path, order_by=order, limit=4, cursor=cursor))
    assert [each for page in pages for each in ids(page, "id")] == whole and len(whole) == 14
    back = v2.get(path, order_by=order, limit=4, cursor=pages[2]["previous_cursor"])
    assert ids(back, "id") == ids(pages[1], "id")
    v2.get(path, order_by=["state", "operator", "id"], cursor=pages[1]["next_cursor"], status=400)


def test_task_instances_have_their_tries_and_rendered_fields(api, etl):
    tasks = f"{etl}/{BAD}/taskInstances"
    failed = api.get(tasks, state=["failed", "upstream_failed"], pool="default_pool")
    assert sorted(ids(failed, "task_id")) == ["check", "publish.done", "publish.report"]
    assert api.get(tasks, queue="other")["total_entries"] == 0
    tries = api.get(f"{tasks}/check/tries")["task_instances"]
    assert [(t["try_number"], t["state"]) for t in tries] == [(1, "failed"), (2, "failed")]
    assert api.get(f"{tasks}/check/tries/1") == tries[0]
    assert "is mapped" in api.get(f"{tasks}/double", status=404)["detail"]
    assert ids(api.get(f"{tasks}/double/listMapped", order_by="-map_index"), "map_index") == [
        2,
        1,
        0,
    ]
    report = api.get(f"{etl}/dagRuns/ok/taskInstances/publish.report")
    assert report["rendered_fields"] == {"title": "of quick", "options": {"n": [1, "2"]}}
    form = {"dag_ids": ["runs_etl"], "task_ids": ["double"], "page_limit": 1}
    assert api.post("/dags/~/dagRuns/~/taskInstances/list", form)["total_entries"] == 6


def test_xcoms_are_written_as_each_version_does(v1, v2, etl):
    entries = f"{etl}/dagRuns/ok/taskInstances/publish.report/xcomEntries"
    odd = f"{entries}/a%2Fb%20c%2Bd"
    assert v1.get(odd)["value"] == v2.get(odd, stringify=True)["value"] == "[1, 'two', None, True]"
    assert v2.get(odd)["value"] == v1.get(odd, stringify=False)["value"] == [1, "two", None, True]
    assert v2.get(f"{entries}/pair")["value"]["__data__"] == [1, 2]
    assert ids(v1.get(entries), "key") == ["a/b c+d", "pair", "return_value", "when"]
    line = v2.request("GET", f"{etl}/dagRuns/ok/wait", interval=1, result="double").text
    assert json.loads(line) == {"state": "success", "results": {"double": [2, 4, 6]}}


@pytest.fixture(scope="module")
def secret_task(cluster, etl):
    cluster.trigger("runs_secret", run_id="told").wait()
    wait_for(lambda: cluster.runs("runs_hidden")[0]["ended_at"])
    return "/dags/runs_secret/dagRuns/told/taskInstances/fetch"


@pytest.fixture(scope="module")
def tokens(cluster):
    people = {"operator": ("operator", "runs"), "viewer": ("viewer", "runs")}
    people["stranger"] = ("operator", "runs_other")
    return {who: cluster.new_token(f"runs_{who}", r, team=t) for who, (r, t) in people.items()}


def test_a_secret_xcom_is_true_for_the_teams_operators_and_refused_to_others(
    cluster, api, secret_task, tokens
):
    def reads():
        entries = cluster.api("GET", "/audit", actor="runs_operator")
        return sum(entry["action"] == "read secret xcom" for entry in entries)

    before, entries = reads(), f"{secret_task}/xcomEntries"
    value = api.using(tokens["operator"]).get(f"{entries}/return_value", stringify=False)["value"]
    assert value == {"password": SECRET} and reads() == before + 1
    for other in (api.using(tokens["viewer"]), api.using(tokens["stranger"])):
        assert "holds a secret" in other.get(f"{entries}/return_value", status=403)["detail"]
        other.get(f"{entries}/key-{SECRET}", status=404)
        assert ids(other.get(entries), "key") == ["***", "return_value"]
        assert other.get(entries, xcom_key=f"key-{SECRET}")["total_entries"] == 0


def test_no_other_way_leads_to_a_secret(v2, secret_task, tokens):
    viewer, value = v2.using(tokens["viewer"]), f"{secret_task}/xcomEntries/return_value"
    viewer.get("/dags/runs_secret/dagRuns/told/wait", interval=1, result="fetch", status=403)
    (run,) = viewer.get("/dags/runs_hidden/dagRuns")["dag_runs"]
    assert (run["conf"], run["run_type"]) == ({"password": "***"}, "operator_triggered")
    assert viewer.get("/dags/runs_hidden/dagRuns", conf_contains=SECRET[:6])["dag_runs"] == []
    assert SECRET not in str(viewer.get("/dags/runs_secret/dagRuns/told/taskInstances"))
    v2.patch(value, {"value": v2.get(value)["value"]})
    viewer.get(value, status=403)


def test_a_hidden_dag_is_in_no_list_and_no_total(api, secret_task, tokens):
    every = "/dags/~/dagRuns/~/taskInstances"
    named = {"dag_ids": ["runs_hidden"]}
    requests = [
        ("GET", "/dags", None, {"tags": "runs_private"}),
        ("GET", "/dagStats", None, named),
        ("GET", f"{every}/only/xcomEntries".replace("~", "runs_hidden", 1), None, {}),
        ("POST", "/dags/~/dagRuns/list", named, {}),
        ("POST", f"{every}/list", named, {}),
    ]
    if api.version == 2:
        requests += [("GET", p, None, {"dag_id_pattern": "runs_hid"}) for p in (every, every[:15])]
        requests += [("GET", "/dagTags", None, {"tag_name_pattern": "runs_private"})]
    for method, path, body, query in requests:
        for who, total in (("viewer", 1), ("stranger", 0)):
            answer = api.using(tokens[who]).call(method, path, body, **query)
            assert answer["total_entries"] == total, (path, who)
    token = api.get("/dags/runs_secret")["file_token"] if api.version == 1 else "runs_secret"
    api.using(tokens["stranger"]).get(f"/dagSources/{token}", status=403)


def test_a_long_log_is_whole_in_each_form(cluster, v1, v2, secret_task):
    log, stored = f"{secret_task}/logs/1", cluster.run("runs_secret", "told").log("fetch")
    assert len(stored) > 300_000
    host, text = v1.request("GET", log).text.split("\n", 1)
    old = v1.get(log, headers={"Accept": "application/json"})
    assert text == stored and ast.literal_eval(old["content"]) == [(host, stored)]
    assert v1.request("GET", log, token=old["continuation_token"]).text == f"{host}\n"
    lines = v2.request("GET", log, headers={"Accept": "application/x-ndjson"}).text.splitlines()
    assert len(lines) == stored.count("\n") and json.loads(lines[1000])["event"] == "'ü\" \\"
    v2.get(log, headers={"Accept": "text/plain"}, status=406)
    v2.get(log, token="nonsense", status=400)
    v2.get(f"{secret_task}/logs/2", status=404)


def test_a_parameter_that_would_have_no_effect_is_refused(v1, v2, etl):
    v2.get(f"{etl}/dagRuns", cursor="", offset=1, status=400)
    v2.patch("/dags", {"is_paused": True}, tags="runs_all", status=422)
    assert v2.get(f"{etl}/dagRuns", state="none")["total_entries"] == 0
    v1.get(f"{etl}/dagRuns/ok/taskInstances/extract/logs/-1", status=404)
