"""Where a team's code runs, and what it can reach from there."""

import pytest
from support.cluster import Cluster
from support.command import states, wait_for
from support.probe_bundle import ProbeBundle

WHERE = """
    from airflow.providers.standard.sensors.time_delta import TimeDeltaSensor
    PLACE = os.environ["PLACE"]
    ended = lambda context: note("callback", context["ti"], at=PLACE)
    with DAG(ID, description=PLACE, on_success_callback=ended):
        task(lambda: PLACE, task_id="where")()
        TimeDeltaSensor(task_id="wait", delta=timedelta(seconds=2), deferrable=True)
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("teams")) as made:
        yield made.with_workers("shared", PLACE="shared")


def submit(cluster, team, probe, body):
    probe.write(body)
    return cluster.submit(probe.bundle, "--team", team)


def test_a_team_with_a_worker_token_runs_only_on_its_own_workers(cluster, probe, tmp_path):
    submit(cluster, "sales", probe, WHERE)
    token = cluster.new_token("sales-workers", "worker", team="sales")
    run = cluster.trigger(probe.dag_id)
    run.wait_for("where", state="scheduled")
    assert "'sales' has workers of its own, and none serves" in run.explain("where")
    probe.file.write_text(probe.file.read_text() + "# changed")
    loading = cluster.cli.start("submit", probe.bundle, "--name", "bundle1", "--team", "sales")
    wait_for(lambda: cluster.sql("SELECT 1 FROM jobs WHERE kind = 'load'"), "the submission")

    other = ProbeBundle(tmp_path / "other")
    submit(cluster, "support", other, WHERE)
    assert cluster.trigger(other.dag_id).wait()["tasks"]["where"]["return_value"] == "shared"
    assert loading.poll() is None and set(states(run.show()).values()) == {"scheduled"}

    cluster.with_workers("own", PLACE="own", ORCHESTRATOR_TOKEN=token)
    loading.communicate()
    assert cluster.api("GET", f"/dags/{probe.dag_id}")["description"] == "own"
    assert run.wait()["tasks"]["where"]["return_value"] == "own"
    assert probe.wait_for("callback")[0]["at"] == "own"
    assert "shared runs the trigger" not in run.log("wait")
    assert cluster.trigger(other.dag_id).wait()["tasks"]["where"]["return_value"] == "shared"
    listed = {each["name"]: each["team"] for each in cluster.api("GET", "/workers")}
    assert listed == {"own": "sales", "shared": None}

    cluster.retire("own")
    waiting = cluster.trigger(probe.dag_id)
    waiting.wait_for("where", state="scheduled")
    cluster.cli("tokens", "revoke", "sales-workers")
    assert waiting.wait()["tasks"]["where"]["return_value"] == "shared"


def test_a_task_has_its_teams_secrets_and_writes_only_its_teams_variables(cluster, tmp_path):
    body = """
        from airflow.sdk import BaseHook
        @task
        def look():
            host = BaseHook.get_connection("db").host
            seen = [Variable.get("region"), Variable.get("own", None), host]
            Variable.set("region", "written")
            return seen + [Variable.get("region")]
        with DAG(ID, description=Variable.get("own", "none")):
            look()
    """
    cluster.cli("variables", "set", "region", "everywhere")
    cluster.cli("variables", "set", "own", "north's", "--team", "north")
    cluster.cli("connections", "add", "db", "--conn-uri", "http://common")
    cluster.cli("connections", "add", "db", "--conn-uri", "http://private", "--team", "north")
    seen = {}
    for team in ("north", "south"):
        submit(cluster, team, probe := ProbeBundle(tmp_path / team), body)
        seen[team] = cluster.trigger(probe.dag_id).wait()["tasks"]["look"]["return_value"]
        seen[team].append(cluster.api("GET", f"/dags/{probe.dag_id}")["description"])
    assert seen == {
        "north": ["everywhere", "north's", "private", "written", "north's"],
        "south": ["everywhere", None, "common", "written", "none"],
    }
    assert cluster.cli("variables", "get", "region").out.strip() == "everywhere"


def test_a_task_reaches_another_teams_dag_as_an_operator_of_its_team_would(cluster, tmp_path):
    theirs, ours = ProbeBundle(tmp_path / "theirs"), ProbeBundle(tmp_path / "ours")
    kinds = """
        shared = {"east": {"can_read", "can_edit"}}
        for name, control in {"open": None, "hidden": {}, "ours": shared}.items():
            with DAG(name, access_control=control):
                step("make", name)
    """
    submit(cluster, "west", theirs, kinds)
    for name in ("open", "hidden", "ours"):
        cluster.trigger(name, run_id="made").wait()
    body = """
        from airflow.models import DagRun
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
        with DAG(ID):
            find = lambda: [len(DagRun.find(dag_id=name)) for name in ("open", "hidden")]
            task(find, task_id="find")()
            for name in ("open", "hidden", "ours"):
                pull = lambda name, ti: ti.xcom_pull("make", dag_id=name, run_id="made")
                task(pull, task_id=f"pull_{name}")(name)
                TriggerDagRunOperator(task_id=f"start_{name}", trigger_dag_id=name)
    """
    submit(cluster, "east", ours, body)
    tasks = cluster.trigger(ours.dag_id).wait()["tasks"]
    failed = {name: each["reason"] for name, each in tasks.items() if each["state"] == "failed"}
    assert failed.keys() == {"pull_hidden", "start_hidden", "start_open"}
    assert "access_control" in failed["pull_hidden"] and "'west'" in failed["start_open"]
    assert (tasks["pull_open"]["return_value"], tasks["find"]["return_value"]) == ("open", [1, 0])
    assert [len(cluster.runs(name)) for name in ("open", "hidden", "ours")] == [1, 1, 2]


def test_a_teams_pool_hides_the_clusters_from_its_tasks_alone(cluster, tmp_path):
    cluster.cli("pools", "set", "narrow", "0", "")
    cluster.cli("pools", "set", "narrow", "1", "", "--team", "inner")
    runs = {}
    for team in ("outer", "inner"):
        probe = ProbeBundle(tmp_path / team)
        submit(cluster, team, probe, 'with DAG(ID):\n    steps("each", 3, 0.1, pool="narrow")')
        runs[team] = cluster.trigger(probe.dag_id)
    assert runs["inner"].wait()["state"] == "success" and probe.most_at_once() == 1
    assert "which has 0" in runs["outer"].explain("each")
