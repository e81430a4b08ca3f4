"""Files that build their tasks from a folder, a table or a Variable."""

import sqlite3
from contextlib import closing

import pytest
from support.command import states, wait_for

NUMBERED = """
    with DAG(ID, start_date=datetime.now(),
             default_args={"on_failure_callback": callback("alert")}):
        first = step("first")
        for n, table in enumerate(sorted(os.listdir(FOLDER + "/tables"))):
            first >> step(f"load_{n}", f"{table} at {datetime.now()}")
"""


@pytest.fixture
def tables(probe):
    (folder := probe.folder / "tables").mkdir()
    for name in ("orders", "users"):
        (folder / name).touch()
    return folder


def loaded(run):
    tasks = run.wait()["tasks"].items()
    return {name: t["return_value"].split()[0] for name, t in tasks if "return_value" in t}


def versions(cluster, dag_id):
    return [v["state"] for v in cluster.api("GET", f"/dags/{dag_id}/versions")]


def let_the_period_pass(cluster, probe):
    """Returns when the load that was then due has ended."""
    cluster.sql("UPDATE bundles SET refresh_at = now() WHERE name = %s", probe.dag_id)
    busy = """
        SELECT 1 FROM bundles WHERE name = %s AND (refresh_at <= now()
        OR EXISTS (SELECT FROM jobs WHERE body LIKE '%%"bundle_id":' || bundles.id || ',%%'))
    """
    wait_for(lambda: not cluster.sql(busy, probe.dag_id), "the load")


def test_the_next_run_has_the_new_task_and_the_time_makes_no_version(cluster, probe, tables):
    assert loaded(probe.start(cluster, NUMBERED)) == {"load_0": "orders", "load_1": "users"}
    let_the_period_pass(cluster, probe)
    cluster.cli("dags", "reload", probe.dag_id)
    assert versions(cluster, probe.dag_id) == ["unchanged", "accepted"]

    (tables / "returns").touch()
    wanted = {"load_0": "orders", "load_1": "returns", "load_2": "users"}
    assert loaded(cluster.trigger(probe.dag_id)) == wanted
    assert versions(cluster, probe.dag_id).count("accepted") == 2
    assert "no earlier version" in cluster.cli("dags", "rollback", probe.dag_id, code=2).err


@pytest.mark.parametrize(("gone", "cause"), [([], "added or removed"), (["users"], "another task")])
def test_a_source_that_changes_in_mid_run_fails_the_tasks(cluster, probe, tables, gone, cause):
    probe.hold("first")
    run = probe.start(cluster, NUMBERED)
    probe.wait_for("start", task="first")
    (tables / "accounts").touch()
    for name in gone:
        (tables / name).unlink()
    probe.release()
    task = run.wait()["tasks"]["load_1"]
    assert task["state"] == "failed" and "no longer builds" in task["reason"]
    assert cause in task["reason"] and not probe.journal("start", task="load_1")
    probe.wait_for("alert", task="load_1")
    assert "--all --latest" in run.explain("load_1")
    cluster.cli("runs", "rerun", *run.ids, "--all", "--latest", "--yes")
    assert sorted(loaded(run).values()) == sorted(path.name for path in tables.iterdir())


def test_a_generated_dag_appears_unasked_and_goes_with_its_row(cluster, probe):
    def change(statement):
        with closing(sqlite3.connect(probe.folder / "teams.db")) as db, db:
            db.executescript(statement)

    change("CREATE TABLE teams (name); INSERT INTO teams VALUES ('')")
    body = """
        import sqlite3
        for (team,) in sqlite3.connect(FOLDER + "/teams.db").execute("SELECT name FROM teams"):
            with DAG(ID + team):
                step("report")
    """
    probe.submit(cluster, body)
    ((wait,),) = cluster.sql("SELECT refresh_at - now() FROM bundles WHERE name = %s", probe.dag_id)
    assert wait.total_seconds() < 240
    change("UPDATE teams SET name = '_sales'")
    let_the_period_pass(cluster, probe)
    listed = cluster.api("GET", "/dags", search=probe.dag_id)
    assert [dag["dag_id"] for dag in listed] == [f"{probe.dag_id}_sales"]


def test_a_run_whose_file_does_not_load_again_is_flagged(cluster, probe, tables):
    body = """
        if os.path.exists(FOLDER + "/down"):
            os.remove(FOLDER + "/down")
            raise ConnectionError("the catalogue is away")
        with DAG(ID):
            step("only")
    """
    probe.submit(cluster, body)
    (probe.folder / "down").touch()
    run = cluster.trigger(probe.dag_id).wait()
    assert run["state"] == "success" and "the catalogue is away" in run["reason"]
    assert "the catalogue is away" in cluster.api("GET", f"/dags/{probe.dag_id}")["problem"]
    assert cluster.trigger(probe.dag_id).wait()["reason"] is None
    assert cluster.api("GET", f"/dags/{probe.dag_id}")["problem"] is None


COUNTED = """
    from airflow.providers.standard.operators.empty import EmptyOperator
    with open(FOLDER + "/loads", "a") as loads:
        loads.write("x")
    {}
    with DAG(ID, schedule="@daily", start_date=datetime(2024, 1, 1)):
        EmptyOperator(task_id={})
"""


@pytest.mark.parametrize(
    ("reading", "task_id", "loads"),
    [
        ("import requests, psycopg2; stamp = datetime.now()", "'only'", 0),
        ("os.listdir(FOLDER)", "'only'", 1),
        ("import uuid; os.listdir(FOLDER)", "f'at_{uuid.uuid4().hex}'", 3),
    ],
)
def test_runs_that_are_due_together_share_one_load(cluster, probe, reading, task_id, loads):
    probe.submit(cluster, COUNTED.format(reading, task_id))
    (probe.folder / "loads").write_text("")
    cluster.cli("dags", "backfill", probe.dag_id, "--from", "2024-01-01", "--to", "2024-01-09")
    assert len((probe.folder / "loads").read_text()) == loads
    assert versions(cluster, probe.dag_id) == ["accepted"]


def test_a_run_just_after_a_variable_is_set_has_the_tasks_that_it_calls_for(cluster, probe):
    body = """
        with DAG(ID):
            for name in Variable.get(ID, default="one").split():
                step(name)
    """
    probe.submit(cluster, body)
    cluster.cli("variables", "set", probe.dag_id, "one two")
    assert states(cluster.trigger(probe.dag_id).wait()) == {"one": "success", "two": "success"}


def test_a_graph_follows_the_environment_of_a_restarted_worker(new_cluster, probe):
    cluster = new_cluster().with_workers("w", REGIONS="north")
    body = "with DAG(ID):\n    [step(name) for name in os.environ['REGIONS'].split()]"
    probe.submit(cluster, body)
    cluster.retire("w")
    cluster.with_workers("w", REGIONS="north south")
    assert list(states(cluster.trigger(probe.dag_id).wait())) == ["north", "south"]


def test_a_file_is_loaded_again_by_a_worker_of_its_queue_and_sets_have_one_order(
    new_cluster, probe
):
    cluster = new_cluster().with_workers("a", "b", TABLES="orders users returns items carts")
    body = """
        os.listdir(FOLDER)
        with DAG(ID):
            chain(step("start"), *map(step, set(os.getenv("TABLES", "").split())))
    """
    probe.submit(cluster, body)
    cluster.with_workers("blind", queues="gpu")
    for _ in range(8):
        assert list(states(cluster.trigger(probe.dag_id).wait()).values()) == ["success"] * 6
    assert versions(cluster, probe.dag_id) == ["accepted"]


def test_alerts_wait_for_a_source_that_is_away(cluster, probe):
    body = """
        if os.path.exists(FOLDER + "/down"):
            raise ConnectionError("the catalogue is away")
        with DAG(ID, on_failure_callback=callback("run alert")):
            step("only", on_failure_callback=callback("task alert"))
    """
    probe.submit(cluster, body)
    (probe.folder / "down").touch()
    assert cluster.trigger(probe.dag_id).wait()["state"] == "failed"
    postponed = "SELECT 1 FROM jobs WHERE not_before IS NOT NULL AND body LIKE %s"
    wait_for(lambda: len(cluster.sql(postponed, f"%{probe.dag_id}%")) == 2, "both to be put off")
    (probe.folder / "down").unlink()
    probe.wait_for("run alert"), probe.wait_for("task alert")


def test_dags_of_two_queues_in_one_file_each_wait_for_a_worker_of_their_own(new_cluster, probe):
    body = """
        os.listdir(FOLDER)
        for queue in ("default", "gpu"):
            with DAG(ID + queue):
                step("start", queue=queue)
                if os.getenv("MOUNTED") == queue:
                    step("load", queue=queue)
    """
    cluster = new_cluster().with_workers("plain", MOUNTED="default")
    probe.submit(cluster, body)
    run = cluster.trigger(f"{probe.dag_id}gpu")
    wait_for(lambda: "a worker of the queue 'gpu' first" in run.explain("start"), "the reason")
    cluster.with_workers("big", queues="gpu", MOUNTED="gpu")
    assert states(run.wait()) == {"start": "success", "load": "success"}
    for _ in range(2):
        let_the_period_pass(cluster, probe)
    assert versions(cluster, run.dag_id) == ["accepted"] * 2
