"""How other schedules, mapped groups, links and a task that waits for a retry are described."""

from support.command import CASES

DAG_FILES = [CASES / "airflow_api" / "runs_shapes.py"]
_SCHEDULES = ("once", "months", "days", "cron", "ticks", "asset", "assets")
DAG_IDS = [f"runs_shape_{name}" for name in (*_SCHEDULES, "tasks")]
_ODD_IN_V1 = {
    "owners",
    "timezone",
    "year",
    "month",
    "day",
    "hour",
    "minute",
    "second",
    "microsecond",
}


def play(api):
    for dag_id in DAG_IDS:
        api.get(f"/dags/{dag_id}/details", ignore=_ODD_IN_V1 if api.v1 else {"timezone"})
    if not api.v1:
        for query in ({"has_asset_schedule": True}, {"asset_dependency": "runs/C"}):
            api.get(
                "/dags", dag_id_pattern="runs_shape", keep=lambda a: a["total_entries"], **query
            )
    dag = "/dags/runs_shape_tasks"
    run = f"{dag}/dagRuns/shapes"
    tasks = f"{run}/taskInstances"
    api.request("DELETE", run)
    # Airflow lists only the links that a plugin has registered.
    api.get(f"{dag}/tasks", ignore={"extra_links"})
    api.post(f"{dag}/dagRuns", {"dag_run_id": "shapes", "logical_date": "2024-01-01T00:00:00Z"})
    api.wait(tasks, lambda a: a["total_entries"] == 4, state=["success", "up_for_retry"])
    for path in ("flaky", "linked", "each.inner/1", "later/1", "each.inner/listMapped"):
        api.get(f"{tasks}/{path}")
    api.get(f"{tasks}/later/listMapped", keep=lambda answer: answer["total_entries"])
    api.get(f"{tasks}/flaky/tries", keep=lambda answer: answer["task_instances"])
    for path in ("flaky/tries/1", "linked/xcomEntries/span", *(() if api.v1 else ["linked/links"])):
        api.get(f"{tasks}/{path}")
    for stringify in (True, False):
        api.get(f"{tasks}/linked/xcomEntries/nothing", stringify=stringify)
    if not api.v1:
        api.patch(f"{run}/taskGroupInstances/each", {"new_state": "failed"}, unordered=True)
    api.patch(run, {"state": "failed"})
    api.get(f"{tasks}/flaky", keep=lambda task: task["state"])
