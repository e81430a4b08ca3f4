"""The projects of tests/cases/plugins: how to run one, and what to compare of what it has done.

A project's code writes lines of JSON to the file that JOURNAL names, each with its subject first.
"""

import json
from pathlib import Path

from support.command import states, wait_for

FOLDER = Path(__file__).parents[1] / "cases" / "plugins"
DATE = "2024-03-05T00:00:00+00:00"
RUN_ID = f"manual__{DATE}"
CONF = {"pool": "chosen", "urgent": "second"}
PASSWORD = "a-long-password"
POOLS = {"chosen": 1, "single": 1}


def dag_ids(project):
    return sorted(file.stem for file in (project / "dags").glob("*.py"))


def settings_of(project, out):
    """Its environment variables, with which it writes into the folder `out`."""
    out.mkdir(parents=True, exist_ok=True)
    file = project / "settings.json"
    own = json.loads(file.read_text().replace("$OUT", str(out))) if file.exists() else {}
    return {"JOURNAL": str(out / "journal"), **own}


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def observed(out):
    """What the code has written, in order for each subject. Subjects run side by side."""
    journal = {}
    events = [_essentials(event, out) for event in lines_of(out / "lineage")]
    for subject, *entry in lines_of(out / "journal") + events:
        journal.setdefault(subject, []).append(json.dumps(entry))
    return {"journal": dict(sorted(journal.items()))}


def _essentials(event, out):
    """What an OpenLineage event says that is the same on every machine, and at every time."""
    run, job = event["run"]["facets"], event["job"]["facets"]
    parent, state = run.get("parent", {}), run.get("airflowState", {})
    task = run.get("airflow", {}).get("task", {})
    is_query = ".query." in event["job"]["name"]  # which gets a random id
    essentials = {
        "run": None if is_query else event["run"]["runId"],
        "parent": [parent.get("job", {}).get("name"), parent.get("run", {}).get("runId")],
        "facets": sorted({*run, *job}),
        "inputs": _datasets(event.get("inputs", ())),
        "outputs": _datasets(event.get("outputs", ())),
        "error": run.get("errorMessage", {}).get("message"),
        "sql": job.get("sql", {}).get("query"),
        "source": job.get("sourceCode", {}).get("sourceCode"),
        "owners": [owner["name"] for owner in job.get("ownership", {}).get("owners", ())],
        "operator": task.get("operator_class"),
        "group": (task.get("task_group") or {}).get("group_id"),
        "tasks": sorted(job.get("airflow", {}).get("tasks", ())),
        "states": dict(sorted(state.get("tasksState", {}).items())),
    }
    kept = {name: value for name, value in essentials.items() if value}
    # Airflow 3 leaves the password in an error's message.
    text = json.dumps(kept).replace(str(out), "$OUT").replace(PASSWORD, "***")
    return [event["job"]["name"], event["eventType"], json.loads(text)]


def _datasets(datasets):
    def columns(facets):
        return [field["name"] for field in facets.get("schema", {}).get("fields", ())]

    return sorted(
        [each["namespace"], each["name"], sorted(each["facets"]), columns(each["facets"])]
        for each in datasets
    )


def recorded(project, version):
    """What real Airflow did with a project."""
    return json.loads((project / f"airflow{version}.json").read_text())


def assert_runs_locally_as_recorded(orchestrator, project, version, out):
    wanted, settings = recorded(project, version), settings_of(project, out)
    for dag_id, run in wanted["runs"].items():
        arguments = ("--date", DATE, "--conf", json.dumps(CONF), "--airflow", version)
        got = orchestrator.run(project / "dags", "--dag", dag_id, *arguments, env=settings)
        assert _states(got) == _states(run)
    assert observed(out)["journal"] == wanted["journal"]


def assert_runs_on_cluster_as_recorded(cluster, project, version, out):
    """The cluster's workers must have the project's settings for `out`."""
    wanted = recorded(project, version)
    for name in ("journal", "lineage"):
        (out / name).unlink(missing_ok=True)
    cluster.submit(project / "dags", "--name", project.name, "--airflow", version)
    runs = [
        cluster.trigger(dag_id, CONF, logical_date=DATE, run_id=RUN_ID) for dag_id in wanted["runs"]
    ]
    for run in runs:
        assert _states(run.wait()) == _states(wanted["runs"][run.dag_id])
        for name, task in wanted["runs"][run.dag_id]["tasks"].items():
            if "links" in task:
                assert run.task(name)["links"] == task["links"]
    wait_for(lambda: not cluster.sql("SELECT 1 FROM jobs"), "the listeners")
    assert observed(out)["journal"] == wanted["journal"]
    return runs


def _states(run):
    return run["state"], states(run)
