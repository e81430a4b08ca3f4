"""`airflow compare`, `adopt` and `return`, on a real cluster and a stand-in for Airflow."""

import itertools
import signal
import threading
from datetime import UTC, datetime, timedelta

import pytest
from support.command import states, wait_for
from support.stand_in_airflow import HANG_UP, StandInAirflow
from support.takeover_scene import day

only_2 = pytest.mark.parametrize("submitted", [2], indirect=True, ids="airflow{}".format)


def test_compare_names_each_difference_and_changes_nothing(scene):
    airflow, dag_id = scene.airflow, f"{scene.prefix}_compared"
    tasks = {"a": {"downstream_task_ids": ["b"]}, "b": {}}
    airflow.add_dag(dag_id, tasks, "@daily", catchup=True, fileloc=f"/dags/{scene.prefix}.py")
    # The file does not show its version, and the two give a run of `@daily` other intervals.
    end = 1 + (airflow.major == 2)
    fields = {"DAY": "2020-01-01", "HERE": f"/dags/{scene.prefix}.py", "PASSWORD": "***"}
    rendered = {
        "a": {"rendered_fields": {"bash_command": f"echo 2020-01-0{end}", "env": fields}},
        "b": {"rendered_fields": {"bash_command": "an XCom", "cwd": "some time ago"}},
    }
    airflow.add_run(dag_id, "scheduled__1", day(1), day(end), tasks=rendered)
    airflow.set_next_run(dag_id, day(2), day(end + 1))
    same = scene.command("compare", "--json").json["dags"][dag_id]
    assert (same["same"], same["differences"], same["templates_compared"]) == (True, [], 2)
    assert "XComs or earlier runs: b.bash_command" in same["remarks"][0]
    assert "reads the clock or draws by chance: b.cwd" in same["remarks"][1]

    fields["DAY"] = "2019-12-31"
    airflow.dags[dag_id]["tasks"][:] = [
        {"task_id": "a", "retries": 2},
        {"task_id": "b", "trigger_rule": "all_done"},
        {"task_id": "c"},
    ]
    airflow.set_next_run(dag_id, day(3), day(4))
    airflow.add_dag("not_submitted", {})
    airflow.settings["variables"] = [{"key": f"{scene.prefix}_password", "value": "another"}]
    airflow.settings["connections"] = [{"connection_id": "left_there"}]
    told = scene.command("compare", code=1).out
    for sentence in (
        "Tasks that are only in Airflow: c.",
        "Edges that are only here: a >> b.",
        "retries is 2 in Airflow and 0 here, for a.",
        "trigger_rule is all_done in Airflow and all_success here, for b.",
        "The next run is the one for 2020-01-03",
        'a.env gave \'{"DAY": "2019-12-31"',
        "not_submitted: differs.\n  It is not on this cluster.",
        "Connections that are not here: left_there.",
        f"Variables with another value here: {scene.prefix}_password.",
    ):
        assert sentence in told
    assert "s3cret" not in told
    assert "--force" in scene.command("adopt", dag_id, code=2).err
    assert not airflow.writes and scene.dag(dag_id)["airflow_guessed"]
    assert scene.cluster.runs(dag_id) == []


ETL = {
    "load": {"downstream_task_ids": ["each"], "depends_on_past": True},
    "each": {"downstream_task_ids": ["choose"]},
    "choose": {"downstream_task_ids": ["taken", "left"]},
    "taken": {},
    "left": {},
}
A_DATE = {
    2: "datetime.date@version=2(2020-01-03)",
    3: {"__classname__": "datetime.date", "__version__": 2, "__data__": "2020-01-03"},
}


def test_a_dag_goes_on_here_with_its_past_and_returns_with_our_runs(scene):
    airflow, cluster, dag_id = scene.airflow, scene.cluster, scene.daily("etl", 2, ETL)
    airflow.page_cap = 2
    odd = {
        ("each", 0): {},
        ("each", 1): {"note": "slow"},
        "left": {"state": "skipped"},
        "gone": {},
        "load": {"rendered_fields": {"op_args": ["s3cret-of-the-team"]}},
    }
    xcoms = {
        ("load", "mark"): A_DATE[airflow.major],
        ("load", "return_value"): ["x", "with s3cret-of-the-team"],
        ("choose", "skipmixin_key"): {"followed": ["taken"]},
    }
    scene.add_day(dag_id, 3, tasks=odd, xcoms=xcoms, note="checked", conf={"n": 1})
    assert "copy 3 runs" in scene.command("adopt", dag_id, "--dry-run").out
    assert scene.paused(dag_id) == (False, True) and not cluster.runs(dag_id)

    adopted = scene.command("adopt", dag_id, "--json").json["dags"][dag_id]
    assert (adopted["done"], adopted["runs"], scene.paused(dag_id)) == (True, 3, (True, False))
    assert scene.dag(dag_id)["airflow"] == airflow.major
    ours = cluster.run(dag_id, scene.id_of(4)).wait()
    since, mark = ours["tasks"]["load"]["return_value"]
    assert (since[:10], mark) == ("2020-01-04", "datetime.date(2020, 1, 3)")
    assert [run["adopted_from"] is None for run in cluster.runs(dag_id)] == [True] + [False] * 3

    old = cluster.run(dag_id, scene.id_of(3))
    shown = old.show()
    assert (shown["note"], shown["conf"], shown["reason"]) == ("checked", {"n": 1}, None)
    assert shown["tasks"]["each[1]"]["note"] == "slow" and len(shown["tasks"]) == 7
    assert shown["tasks"]["load"]["return_value"] == ["x", "with ***"]
    assert old.task("load")["rendered"] == {"op_args": "['***']"}
    assert f"{airflow.url}/dags/{dag_id}/" in old.log("load")
    assert "Open in Airflow" in cluster.page(f"{old.route}/tasks/load/log").text
    for task_id in ("each", "left"):
        cluster.cli("tasks", "clear", *old.ids, task_id, "--yes")
    again = old.wait()
    assert (again["tasks"]["each[0]"]["return_value"], states(again)["left"]) == ("x", "skipped")
    assert "ran in Airflow" not in old.log("each", map_index=0)
    assert "adopted already" in scene.command("adopt", dag_id).out

    cluster.cli("tasks", "mark", dag_id, ours["run_id"], "taken", "failed", "--yes")
    cluster.cli("tasks", "note", dag_id, ours["run_id"], "taken", "bad rows")
    cluster.run(dag_id, ours["run_id"]).wait()
    assert "Not carried over: logs, XComs" in scene.command("return", dag_id).out
    recorded = f"orchestrator__{ours['run_id']}"
    expected = dict.fromkeys(ETL, "success") | {"taken": "failed", "left": "skipped"}
    assert airflow.states(dag_id, recorded) == ("failed", expected)
    assert airflow.dags[dag_id]["runs"][recorded]["instances"]["taken", -1]["note"] == "bad rows"
    assert airflow.writes[-1] == f"PATCH /dags/{dag_id}" and scene.paused(dag_id) == (False, True)

    airflow.set_next_run(dag_id, None, None)
    airflow.dags[dag_id]["runs"][old.run_id]["run"]["state"] = "failed"
    told = scene.command("adopt", dag_id, "--force").out
    assert f"and ours are kept: {old.run_id}." in told
    assert len(cluster.runs(dag_id)) == 4


def test_tied_dags_move_together_and_an_update_that_waited_there_counts_here(scene):
    airflow, prefix, asset = (
        scene.airflow,
        scene.prefix,
        ("dataset", "asset")[scene.airflow.major - 2],
    )
    producer, consumer = f"{prefix}_producer", f"{prefix}_consumer"
    for name, schedule in (("producer", None), ("consumer", asset.title()), ("watcher", None)):
        airflow.add_dag(f"{prefix}_{name}", {"only": {}}, schedule)
    uri, made = f"s3://{prefix}/rows", {"dag_id": consumer, "run_id": f"{asset}_triggered__1"}
    airflow.assets = [{"id": 1, "uri": uri, "scheduled_dags": [{"dag_id": consumer}]}]
    airflow.events = [
        {
            f"{asset}_id": 1,
            "uri": uri,
            "timestamp": day(n),
            "extra": {"n": n},
            "created_dagruns": runs,
        }
        for n, runs in ((1, [made]), (2, []), (3, []))
    ]
    dates = (day(1), day(1)) if airflow.major == 2 else (None, None)
    airflow.add_run(consumer, made["run_id"], *dates, run_after=day(1))
    airflow.queued[consumer] = [{"uri": uri}]
    done = scene.command("adopt", consumer, producer, "--json").json
    assert done["left_behind"] == {
        f"{prefix}_watcher": [f"{prefix}_watcher has a sensor that waits for {producer}"]
    }
    assert airflow.writes == [f"PATCH /dags/{producer}", f"PATCH /dags/{consumer}"]
    scene.cluster.trigger(producer).wait()
    wait_for(lambda: len(scene.cluster.runs(consumer)) == 2)
    new, old = scene.cluster.runs(consumer)
    assert scene.cluster.run(consumer, new["run_id"]).wait()["tasks"]["only"]["return_value"] == [
        0,
        2,
        3,
    ]
    assert (old["run_type"], old["logical_date"] is None) == ("asset_triggered", airflow.major == 3)
    scene.command("return", producer, consumer)
    assert airflow.writes[-2:] == [f"PATCH /dags/{consumer}", f"PATCH /dags/{producer}"]
    assert not airflow.queued


@only_2
def test_a_run_that_slips_in_before_the_pause_ends_in_airflow(scene):
    airflow, dag_id = scene.airflow, scene.daily("slips", 1)
    fates = iter([{"state": "queued"}, {"state": "failed", "tasks": {"only": {"state": "failed"}}}])

    def at_each_switch(method, route):
        if method == "PATCH" and (fate := next(fates, None)):
            scene.add_day(dag_id, 2, **fate)
            first = airflow.dags[dag_id]["runs"][f"scheduled__{day(1)}"]["instances"]["only", -1]
            first |= {"state": "skipped", "is_changed": True}

    airflow.after = at_each_switch
    assert "A run has slipped in" in scene.command("adopt", dag_id).err
    assert len(airflow.writes) == 3 and scene.paused(dag_id) == (True, False)
    copies = [scene.cluster.run(dag_id, f"scheduled__{day(n)}").show() for n in (1, 2)]
    assert [(run["adopted_from"] is not None, states(run)["only"]) for run in copies] == [
        (True, "skipped"),
        (True, "failed"),
    ]


@only_2
def test_an_interrupted_move_says_so_and_can_be_undone_or_repeated(scene):
    airflow, dag_id = scene.airflow, scene.daily("outage", 2)
    airflow.intercept = lambda *_: 500 if airflow.is_paused(dag_id) else None
    failed = scene.command("adopt", dag_id, code=3).err
    assert "answers 500" in failed and "paused both here and in Airflow" in failed
    assert f"airflow adopt --url {airflow.url} {dag_id}" in scene.dag(dag_id)["problem"]
    assert "paused both here and in Airflow" in scene.command("adopt", dag_id, code=3).err

    airflow.intercept = lambda *_: None
    with StandInAirflow(2) as other:
        elsewhere = scene._replace(airflow=other)
        elsewhere.daily("outage", 1, is_paused=True)
        assert "this is another" in elsewhere.command("return", dag_id, code=2).err
    viewer = {"ORCHESTRATOR_TOKEN": scene.cluster.new_token("moves_nothing", "viewer")}
    assert "needs the role operator" in scene.command("return", dag_id, code=2, env=viewer).err
    scene.command("return", dag_id)
    assert scene.paused(dag_id) == (False, True) and not scene.dag(dag_id)["problem"]

    is_paused, is_killed = threading.Event(), threading.Event()
    airflow.after = lambda method, _: (
        method == "PATCH" and (is_paused.set() or not is_killed.wait(60))
    )
    with scene.start("adopt", dag_id) as process:
        assert is_paused.wait(60)
        process.send_signal(signal.SIGTERM)
        assert "paused both here and in Airflow" in process.communicate()[1]
    is_killed.set()

    fates = itertools.chain([None, 429, None, HANG_UP, None, 503], itertools.repeat(None))
    airflow.intercept = lambda *_: next(fates)
    scene.command("adopt", dag_id)
    assert scene.paused(dag_id) == (True, False)
    scene.cluster.run(dag_id, f"scheduled__{day(4)}").wait()
    assert [run["adopted_from"] is None for run in scene.cluster.runs(dag_id)] == [
        True,
        True,
        False,
        False,
    ]


@only_2
def test_intervals_that_come_due_while_both_sides_are_paused_run_without_catchup(scene):
    airflow, dag_id = scene.airflow, f"{scene.prefix}_often"
    now, minute = datetime.now(UTC).replace(second=0, microsecond=0), timedelta(minutes=1)
    airflow.add_dag(dag_id, {"only": {}}, "* * * * *")
    airflow.add_run(
        dag_id, "scheduled__1", (now - 6 * minute).isoformat(), (now - 5 * minute).isoformat()
    )
    airflow.intercept = lambda *_: 500 if airflow.is_paused(dag_id) else None
    scene.command("adopt", dag_id, "--force", code=3)
    long_ago = f'{{"stopped_at": "{(now - 4.5 * minute).isoformat()}"}}'
    scene.cluster.sql(
        "UPDATE dags SET takeover = takeover::jsonb || %s WHERE dag_id = %s", long_ago, dag_id
    )
    airflow.intercept = lambda *_: None
    assert "came due meanwhile" in scene.command("adopt", dag_id).out
    scene.cluster.api("PATCH", f"/dags/{dag_id}", {"paused": True})
    dates = sorted(
        datetime.fromisoformat(run["logical_date"]) for run in scene.cluster.runs(dag_id)
    )
    assert dates[:6] == [now - back * minute for back in range(6, 0, -1)]


@only_2
def test_a_dag_that_leaves_no_gap_is_paused_while_its_last_task_runs(scene):
    airflow, dag_id, numbers = scene.airflow, f"{scene.prefix}_endless", itertools.count(1)
    airflow.add_dag(dag_id, {"only": {}}, "@continuous")
    runs = airflow.dags[dag_id]["runs"]

    def go_on(method, route):
        """Between any two looks its run ends, and unless it is paused the next begins."""
        if route.endswith("/dagRuns"):
            for run in runs.values():
                run["run"]["state"] = run["instances"]["only", -1]["state"] = "success"
            if not airflow.is_paused(dag_id):
                scene.add_day(
                    dag_id, next(numbers), state="running", tasks={"only": {"state": "running"}}
                )

    airflow.intercept = go_on
    scene.command("adopt", dag_id, "--force")
    airflow.intercept, copied = lambda *_: None, len(runs)
    scene.command("return", dag_id)
    ours = scene.cluster.runs(dag_id)
    assert copied < len(runs) == len(ours) and all(run["state"] == "success" for run in ours)
    assert scene.paused(dag_id) == (False, True)


def test_airflow_is_told_where_to_go_on_or_else_the_return_is_refused(scene):
    airflow, dag_id = scene.airflow, scene.daily("backlog", 1)
    scene.command("adopt", dag_id)
    last = scene.cluster.run(dag_id, scene.id_of(26))
    last.wait()
    if airflow.major == 2:
        refusal = scene.command("return", dag_id, code=2).err
        assert "step over 25 dates" in refusal and f"-s {day(26)} -e {day(26)}" in refusal
        assert scene.paused(dag_id) == (True, False) and len(airflow.writes) == 1
        # The user's backfill changes Airflow's next date only when that loads the file.
        airflow.add_run(dag_id, "by_hand", day(26), day(27), run_type="backfill")
        airflow.after = lambda method, _: (
            method == "PUT" and airflow.set_next_run(dag_id, None, None)
        )
    scene.command("return", dag_id)
    theirs = [each["run"] for each in airflow.dags[dag_id]["runs"].values()]
    assert [
        (r["logical_date"][:10], r["state"]) for r in theirs if r["run_type"] == "backfill"
    ] == [("2020-01-26", "success")]
    assert len(theirs) == 26 and scene.paused(dag_id) == (False, True)


def test_a_wrong_address_or_login_is_named(scene):
    wrong = scene.command("compare", code=2, env={"AIRFLOW_API_PASSWORD": "wrong"}).err
    assert "AIRFLOW_API_USER and AIRFLOW_API_PASSWORD" in wrong and "wrong" not in wrong
    elsewhere = scene.cli("airflow", "compare", "--url", f"{scene.airflow.url}/other", code=2).err
    assert "There is no REST API of Airflow 2 or 3 at" in elsewhere
