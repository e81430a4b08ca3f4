"""An ended run as Airflow may have left it, whose tasks are not quite those of the code here."""

import json
from itertools import count

import pytest
from support.command import write

CODE = """
    from airflow.sdk import DAG, task

    with DAG("inherited"):
        def step(name):
            return task(lambda: name, task_id=name)()

        task(lambda n: 2 * n, task_id="double").expand(n=task(lambda: [9], task_id="numbers")())
        task.branch(lambda: "left", task_id="choose")() >> [step("left"), step("right")]
        step("broken") >> step("below")
        step("waiting"), step("dropped"), step("new")
"""
# The task, its map index, state, tries and XComs. It has no row for `new`.
STORED = [
    ("numbers", -1, "success", 1, {"return_value": [1, 2]}),
    ("double", 0, "success", 1, {}),
    ("double", 1, "success", 1, {}),
    ("choose", -1, "success", 1, {}),
    ("left", -1, "success", 1, {}),
    ("right", -1, "skipped", 0, {}),
    ("broken", -1, "failed", 3, {}),
    ("below", -1, "upstream_failed", 0, {}),
    ("waiting", -1, "deferred", 1, {}),
    ("dropped", -1, "removed", 0, {}),
    ("gone", -1, "success", 1, {}),
    ("gone_too", -1, "up_for_retry", 1, {}),
]
RUN = """
    INSERT INTO runs (dag_id, run_id, dag_version_id, run_type, state, run_after, conf, revision,
        queued_at, started_at, ended_at, adopted_from)
    SELECT dag_id, %s, dag_version_id, 'manual', 'failed', now(), '{}', 0, now(), now(), now(),
        'http://127.0.0.1:1'
    FROM dags WHERE dag_id = 'inherited' RETURNING id
"""
INSTANCE = """
    INSERT INTO task_instances (run_pk, task_id, map_index, state, tries, max_tries, reschedules,
        delay, queued_at, started_at, ended_at)
    VALUES (%s, %s, %s, %s, %s, 0, 0, 0, now(),
        CASE WHEN %s THEN now() END, CASE WHEN %s THEN now() END)
    RETURNING id
"""
TRIES = """
    INSERT INTO attempts (instance_id, number, outcome, worker, queued_at, started_at, ended_at)
    SELECT id, tries, state, 'Airflow', started_at, started_at, ended_at FROM task_instances
    WHERE run_pk = %s AND started_at IS NOT NULL AND ended_at IS NOT NULL
"""
XCOM = "INSERT INTO xcoms (instance_id, key, value, pushed_at) VALUES (%s, %s, %s, now())"


@pytest.fixture(scope="module")
def run_ids(cluster, tmp_path_factory):
    write((folder := tmp_path_factory.mktemp("inherited")) / "inherited.py", CODE)
    cluster.submit(folder)
    return (f"old{number}" for number in count())


@pytest.fixture
def run(cluster, run_ids):
    ((pk,),) = cluster.sql(RUN, run_id := next(run_ids))
    for *row, state, tries, xcoms in STORED:
        ((owner,),) = cluster.sql(INSTANCE, pk, *row, state, tries, tries > 0, state != "deferred")
        for key, value in xcoms.items():
            cluster.sql(XCOM, owner, key, json.dumps(value))
    cluster.sql(TRIES, pk)
    for task_id, column, value in (("numbers", "length", 2), ("choose", "skips", '["right"]')):
        change = f"UPDATE task_instances SET {column} = %s WHERE run_pk = %s AND task_id = %s"
        cluster.sql(change, value, pk, task_id)
    return cluster.run("inherited", run_id)


def states(report):
    return {name: task["state"] for name, task in report["tasks"].items()}


def test_each_task_is_explained_by_what_is_known(run):
    assert "had not ended when its run did" in run.explain("waiting")
    assert "was not part of this run" in run.explain("new")
    assert "not in the code" in run.explain("gone")
    assert "not in the code" in run.explain("gone_too")
    assert "broken failed on try 3" in run.explain("below")
    assert [each["number"] for each in run.task("broken")["attempts"]] == [3]


def test_the_pages_and_the_command_line_show_all_that_it_has(cluster, run):
    assert "gone_too" in cluster.cli("runs", "show", *run.ids).out
    assert "not in this run" in cluster.page(run.route).text
    for path in ("/dags/inherited/grid", f"{run.route}/timeline"):
        assert "gone_too" in cluster.page(path).text
    for task_id in ("new", *(row[0] for row in STORED)):
        for tab in ("details", "log"):
            page = cluster.page(f"/dags/inherited/panel?run={run.run_id}&task={task_id}&tab={tab}")
            assert page.ok and ("Clear…" in page.text) != task_id.startswith("gone")


def test_a_clear_lists_all_that_it_sets_going_and_heeds_old_results(run):
    chosen = {"task": ["double", "right"]}
    preview = run.command("clear", dry_run=True, **chosen)
    assert set(preview["tasks"]) == {"double[0]", "double[1]", "right", "waiting", "dropped", "new"}
    run.command("clear", preview=preview["preview"], **chosen)
    report = run.wait()
    assert [report["tasks"][f"double[{index}]"]["return_value"] for index in (0, 1)] == [2, 4]
    expected = dict.fromkeys(("waiting", "dropped", "new", "gone"), "success")
    expected |= {"right": "skipped", "broken": "failed", "gone_too": "removed"}
    assert expected.items() <= states(report).items()


def test_a_mark_lets_the_tasks_below_go_on(run):
    effect = run.command("mark", task="broken", state="success")
    assert set(effect["released"]) == {"below", "waiting", "dropped", "new"}
    assert (report := run.wait())["state"] == states(report)["below"] == "success"
