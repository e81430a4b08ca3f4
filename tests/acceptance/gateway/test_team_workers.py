"""Where a team's code runs, and what it can reach from there."""

import re

import pytest
from support.cluster import Cluster
from support.command import states, wait_for, write
from support.probe_bundle import ProbeBundle

WHERE = """
    PLACE = os.environ["PLACE"]
    ended = lambda context: note("callback", context["ti"], at=PLACE)
    with DAG(ID, description=PLACE, on_success_callback=ended):
        task(lambda: PLACE, task_id="where")()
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


def test_revoking_an_admins_token_leaves_no_team_with_a_stale_variable(cluster, probe):
    body = """
        with DAG(ID):
            task(lambda params: Variable.set("rate", params["rate"]), task_id="publish")()
    """

    def publish(rate):
        ended = cluster.trigger(probe.dag_id, {"rate": rate}).wait()
        return ended["tasks"]["publish"], cluster.cli("variables", "get", "rate").out.strip()

    cluster.new_token("platform", "admin")
    submit(cluster, "platform", probe, body)
    assert publish("1")[1] == "1"
    cluster.cli("tokens", "revoke", "platform")
    task, rate = publish("2")
    assert (task["state"], rate) == ("failed", "1") and "--team platform" in task["reason"]
    cluster.new_token("successor", "admin", team="platform")
    assert publish("3")[1] == "3"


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
            task(lambda: sorted({run.dag_id for run in DagRun.find()}), task_id="find_all")()
            for name in ("open", "hidden", "ours"):
                task(lambda name: len(DagRun.find(dag_id=name)), task_id=f"find_{name}")(name)
                pull = lambda name, ti: ti.xcom_pull("make", dag_id=name, run_id="made")
                task(pull, task_id=f"pull_{name}")(name)
                TriggerDagRunOperator(task_id=f"start_{name}", trigger_dag_id=name)
    """
    submit(cluster, "east", ours, body)
    tasks = cluster.trigger(ours.dag_id).wait()["tasks"]
    failed = {name: each["reason"] for name, each in tasks.items() if each["state"] == "failed"}
    assert failed.keys() == {"find_hidden", "pull_hidden", "start_hidden", "start_open"}
    assert "access_control" in failed["pull_hidden"] and "'west'" in failed["start_open"]
    assert [tasks[name]["return_value"] for name in ("pull_open", "find_open")] == ["open", 1]
    assert {"open", "hidden"} & set(tasks["find_all"]["return_value"]) == {"open"}
    assert [len(cluster.runs(name)) for name in ("open", "hidden", "ours")] == [1, 1, 2]


def test_a_secret_in_a_result_goes_only_to_its_team_and_to_those_that_its_dag_names(
    cluster, tmp_path
):
    making = """
        @task(outlets=[Asset("ledger")])
        def make(outlet_events):
            secret = Variable.get("db_password")
            outlet_events[Asset("ledger")].extra = {"rows": 3, "login": secret}
            return secret
        naming = {"reader": {"can_read"}}
        for name, control in {"plain": None, "naming": naming, "closed": {}}.items():
            with DAG(name, access_control=control):
                make()
    """
    reading = """
        @task(inlets=[Asset("ledger")])
        def events(inlet_events):
            return [[e.source_dag_id, sorted(e.extra)] for e in inlet_events[Asset("ledger")]]
        with DAG(ID):
            events()
            for name in ("plain", "naming"):
                pull = lambda name, ti: len(ti.xcom_pull("make", dag_id=name, run_id="made"))
                task(pull, task_id=name)(name)
    """
    cluster.cli("variables", "set", "db_password", "made-up-secret", "--team", "maker")
    submit(cluster, "maker", ProbeBundle(tmp_path / "maker"), making)
    for name in ("plain", "naming", "closed"):
        assert cluster.trigger(name, run_id="made").wait()["state"] == "success"
    submit(cluster, "reader", probe := ProbeBundle(tmp_path / "reader"), reading)
    tasks = cluster.trigger(probe.dag_id).wait()["tasks"]
    assert "holds a secret" in tasks["plain"]["reason"] and tasks["naming"]["return_value"] == 14
    seen = [["plain", ["rows"]], ["naming", ["login", "rows"]], ["", ["rows"]]]
    assert tasks["events"]["return_value"] == seen


POLLING = """
    import asyncio
    from airflow.sdk import Variable
    from airflow.triggers.base import BaseTrigger, TriggerEvent

    class Until(BaseTrigger):
        def serialize(self):
            return "polling.Until", {}

        async def run(self):
            while not (value := Variable.get("go", None)):
                await asyncio.sleep(0.05)
            yield TriggerEvent(value)
"""
WAITING = """
    from airflow.sdk import BaseOperator
    from polling import Until

    class Wait(BaseOperator):
        def execute(self, context):
            self.defer(trigger=Until(), method_name="go_on")

        def go_on(self, context, event):
            return event

    @task
    def running():
        begin(), wait_while_held()
        return Variable.get("whose")

    with DAG(ID):
        Wait(task_id="wait"), step("other"), running()
"""


def test_a_trigger_follows_its_dag_to_other_code_teams_and_workers_and_a_task_does_not(
    cluster, probe
):
    def triggers_run_by():
        return re.findall(r"(\w+) runs the trigger", run.log("wait"))

    for team in ("first", "second"):
        cluster.cli("variables", "set", "whose", team, "--team", team)
    write(probe.bundle / "polling.py", POLLING)
    probe.hold("running")
    for body in (WAITING, WAITING + "    # changed"):
        probe.write(body)
        cluster.submit(probe.bundle, "--team", "first", "--name", "moving")
        if body is WAITING:
            (run := cluster.trigger(probe.dag_id)).wait_for("other", state="success")
            wait_for(triggers_run_by, "the trigger to start")
    cluster.cli("tasks", "clear", *run.ids, "other", "--latest", "--yes")
    run.wait_for("other", state="success", tries=2)

    cluster.api("POST", "/bundles/first/moving/transfer", {"team": "second"})
    wait_for(lambda: triggers_run_by() == ["shared"] * 2, "it to start again, for its new team")
    token = cluster.new_token("second-workers", "worker", team="second")
    wait_for(lambda: "its trigger is not running" in run.explain("wait"), "the shared one to stop")
    assert "'second' has workers of its own" in run.explain("wait")
    cluster.with_workers("own2", ORCHESTRATOR_TOKEN=token)
    wait_for(lambda: triggers_run_by()[-1] == "own2", "it to move to the team's worker")

    cluster.cli("variables", "set", "go", "now", "--team", "second")
    probe.release()
    tasks = run.wait()["tasks"]
    assert [tasks[name].get("return_value") for name in ("wait", "running")] == ["now", "first"]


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
