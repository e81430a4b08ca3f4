import pytest
from support.command import states, wait_for
from support.probe_bundle import SPAWNER, wait_until_dead

LINE = 'with DAG(ID):\n    step("first") >> step("second") >> step("third")'


def tries(run):
    return {name: task["tries"] for name, task in run["tasks"].items()}


def test_cancel_kills_what_runs_and_a_rerun_does_all_that_is_left(cluster, probe):
    probe.hold("spawn")
    body = "with DAG(ID):\n    step('first') >> task(spawn, **AGAIN)() >> step('last')"
    run = probe.start(cluster, SPAWNER + body)
    (spawned,) = probe.wait_for("spawned")
    cluster.cli("runs", "cancel", *run.ids)
    cancelled = run.show()
    assert (cancelled["state"], cancelled["reason"]) == ("failed", "cancelled by admin")
    wait_until_dead(*spawned["pids"])
    assert "already ended" in cluster.cli("runs", "cancel", *run.ids, code=2).err

    probe.release()
    cluster.cli("runs", "rerun", *run.ids, "--yes")
    assert tries(run.wait()) == {"first": 1, "spawn": 2, "last": 1}
    assert [a["outcome"] for a in run.task("spawn")["attempts"]] == ["stopped", "success"]


@pytest.mark.parametrize(
    ("arguments", "wanted"),
    [
        (["group.a"], [1, 2, 1, 1]),
        (["group"], [1, 2, 2, 1]),
        (["group.b", "--downstream"], [1, 1, 2, 2]),
    ],
)
def test_clear_runs_again_exactly_what_was_chosen(cluster, probe, arguments, wanted):
    body = """
        with DAG(ID):
            with TaskGroup("group") as group:
                step("a") >> step("b")
            step("before") >> group >> step("after")
    """
    (run := probe.start(cluster, body)).wait()
    cluster.cli("tasks", "clear", *run.ids, *arguments, "--yes")
    assert list(tries(run.wait()).values()) == wanted


def test_clear_asks_first_and_changes_nothing_without_an_answer(cluster, probe):
    (run := probe.start(cluster, LINE)).wait()
    done = cluster.cli("tasks", "clear", *run.ids, "second", "--downstream", code=2)
    assert "Clear second, third?" in done.err and "--yes" in done.err
    assert set(tries(run.wait()).values()) == {1}


def test_one_index_of_a_mapped_task_can_be_cleared_and_read(cluster, probe):
    (run := probe.start(cluster, 'with DAG(ID):\n    steps("each", 3)')).wait()
    cluster.cli("tasks", "clear", *run.ids, "each[1]", "--yes")
    assert list(tries(run.wait()).values()) == [1, 2, 1]
    assert "began try 2" in cluster.cli("tasks", "logs", *run.ids, "each[1]").out
    assert "from 0 to 2" in cluster.cli("tasks", "logs", *run.ids, "each", code=2).err


def test_clearing_onto_newer_code_adds_and_removes_tasks(cluster, probe):
    probe.fail("second")
    (run := probe.start(cluster, LINE)).wait()
    probe.submit(cluster, 'with DAG(ID):\n    step("first") >> steps("third", 2) >> step("new")')
    cluster.cli("runs", "rerun", *run.ids, "--latest", "--yes")
    ended = run.wait()
    assert ended["state"] == "success" and states(ended).pop("second") == "removed"
    assert tries(ended) == {"first": 1, "second": 1, "third[0]": 1, "third[1]": 1, "new": 1}


def test_clearing_onto_newer_code_goes_by_its_edges(cluster, probe):
    (run := probe.start(cluster, 'with DAG(ID):\n    step("a") >> step("b"), step("c")')).wait()
    probe.submit(cluster, 'with DAG(ID):\n    step("a") >> step("c"), step("b")')
    wish = {"task": "a", "downstream": True, "latest": True}
    assert run.command("clear", **wish, dry_run=True)["tasks"] == ["a", "c"]
    run.command("clear", **wish)
    assert tries(run.wait()) == {"a": 2, "b": 1, "c": 2}


def test_marking_a_failed_task_as_success_lets_the_rest_run(cluster, probe):
    probe.fail("first")
    (run := probe.start(cluster, LINE)).wait()
    cluster.cli("tasks", "mark", *run.ids, "first", "success")
    ended = run.wait()
    assert set(states(ended).values()) == {"success"} and set(tries(ended).values()) == {1}
    assert ended["tasks"]["first"]["reason"] == "marked success by admin"


def test_marking_a_running_task_kills_it_and_the_run_follows_the_mark(cluster, probe):
    probe.hold("first")
    run = probe.start(cluster, LINE)
    (started,) = probe.wait_for("start")
    cluster.cli("tasks", "mark", *run.ids, "first", "--state", "failed")
    assert list(states(run.wait()).values()) == ["failed", "upstream_failed", "upstream_failed"]
    wait_until_dead(started["pid"])


def test_a_log_can_be_followed_live_and_every_try_keeps_its_own(cluster, probe):
    probe.fail("only#1")
    probe.hold("only#2")
    run = probe.start(cluster, 'with DAG(ID):\n    step("only", 42, **AGAIN)')
    probe.wait_for("start", 2)
    follower = cluster.cli.start("tasks", "logs", *run.ids, "only", "--follow")
    assert follower.stdout.readline() == "began try 2\n"
    probe.release()
    assert "42" in follower.communicate()[0] and follower.returncode == 0
    assert "told to fail" in cluster.cli("tasks", "logs", *run.ids, "only", "--attempt", 1).out
    first, second = cluster.cli("tasks", "show", *run.ids, "only", "--json").json["attempts"]
    assert (first["reason"], second["outcome"]) == ("RuntimeError: told to fail", "success")
    assert {first["worker"], second["worker"]} <= {"w1", "w2"}


def test_a_backfill_lists_its_dates_and_then_runs_each_once(cluster, probe):
    body = """
        with DAG(ID, schedule="@daily", start_date=datetime(2024, 1, 1), max_active_runs=1):
            step("only", "{{ ds }}")
    """
    probe.start(cluster, body, logical_date="2024-03-02").wait()
    backfill = ("dags", "backfill", probe.dag_id, "-s", "2024-03-01", "-e", "2024-03-03", "--json")
    planned = [date["state"] for date in cluster.cli(*backfill, "--dry-run").json]
    assert planned == ["would run", "has a run already", "would run"]
    assert len(cluster.runs(probe.dag_id)) == 1
    assert [date["state"] for date in cluster.cli(*backfill).json][::2] == ["success"] * 2
    started = [entry["run"][:20] for entry in probe.journal("start")[1:]]
    assert started == ["backfill__2024-03-01", "backfill__2024-03-03"]


def test_explain_traces_a_skipped_join_to_its_branch_and_gives_the_way_out(cluster, probe):
    body = """
        with DAG(ID):
            choose = task.branch(lambda: "left", task_id="choose")()
            choose >> [step("left"), step("right")] >> step("join")
    """
    (run := probe.start(cluster, body)).wait()
    text = cluster.cli("tasks", "explain", *run.ids, "join").out
    for words in ("all_success", "right was skipped", "choose", "none_failed_min_one_success"):
        assert words in text


def test_what_people_do_goes_into_the_audit_trail(cluster, probe):
    (run := probe.start(cluster, LINE)).wait()
    person = cluster.client(cluster.new_token(probe.dag_id, "operator", team="admin"))
    person("dags", "unpause", probe.dag_id)
    person("tasks", "clear", *run.ids, "third", "--yes")
    person("tasks", "mark", *run.ids, "first", "failed")
    trail = cluster.cli("audit", "--actor", probe.dag_id, "--target", probe.dag_id, "--json").json
    assert [(entry["action"], entry["detail"]) for entry in trail] == [
        ("mark", "first, as failed"),
        ("clear", "third"),
        ("unpause", None),
    ]


def test_nothing_is_deleted_until_someone_asks_and_then_only_what_has_ended(cluster, probe):
    probe.start(cluster, LINE).wait()
    probe.hold("first")
    running = cluster.trigger(probe.dag_id)
    clean = ("db", "clean", "--before", "2999-01-01", "--dag", probe.dag_id)
    assert "1 run ended" in cluster.admin(*clean, "--dry-run").out
    cluster.admin(*clean, code=2)
    assert "no DAG" in cluster.admin(*clean[:-1], "unknown", code=2).err
    assert len(cluster.runs(probe.dag_id)) == 2
    cluster.admin(*clean, "--yes")
    assert [run["run_id"] for run in cluster.runs(probe.dag_id)] == [running.run_id]

    assert "Cancel them" in cluster.cli("dags", "delete", probe.dag_id, "--yes", code=2).err
    probe.release()
    running.wait()
    cluster.cli("dags", "delete", probe.dag_id, "--yes")
    assert "no DAG" in cluster.cli("runs", "list", probe.dag_id, code=2).err


def test_bad_requests_are_refused_with_their_cause_and_make_no_run(cluster, probe):
    body = 'with DAG(ID, params={"n": Param(1, type="integer")}):\n    step("only")'
    (run := probe.start(cluster, body, run_id="taken")).wait()
    trigger = ("dags", "trigger", probe.dag_id)
    for arguments, words in [
        ((*trigger, "-r", "taken"), "already has a run"),
        ((*trigger, "-c", '{"n": "one"}'), "'n'"),
        ((*trigger, "-c", "[]"), "JSON object"),
        (("dags", "trigger", probe.dag_id + "x"), f"Did you mean '{probe.dag_id}'"),
        (("runs", "show", probe.dag_id, "missing"), "no run 'missing'"),
        (("tasks", "logs", *run.ids, "olny"), "Did you mean 'only'"),
        (("tasks", "clear", *run.ids, "olny", "-y"), "Did you mean 'only'"),
    ]:
        assert words in cluster.cli(*arguments, code=2).err
    route = f"/dags/{probe.dag_id}/runs"
    for body, status in [
        ({"conf": [1]}, 422),
        ({"conf": {"n": "x" * 2**20}}, 413),
        ({"runid": ""}, 422),
    ]:
        assert cluster.request("POST", route, body).status_code == status
    assert cluster.request("POST", route, data=b" " * 17 * 2**20).status_code == 413
    assert [run["run_id"] for run in cluster.cli("runs", "list", probe.dag_id, "--json").json] == [
        "taken"
    ]


def test_lists_can_be_paged_and_filtered(cluster, probe):
    probe.submit(cluster, 'with DAG(ID, tags=[ID]):\n    step("only")')
    for day in (1, 2, 3):
        cluster.trigger(probe.dag_id, run_id=f"day{day}", logical_date=f"2024-03-0{day}").wait()
    route = f"/dags/{probe.dag_id}/runs"
    assert [run["run_id"] for run in cluster.api("GET", route, limit=2, offset=1)] == [
        "day2",
        "day1",
    ]
    assert cluster.api("GET", route, state="failed") == []
    assert [dag["dag_id"] for dag in cluster.api("GET", "/dags", tag=probe.dag_id)] == [
        probe.dag_id
    ]


def test_metrics_count_waiting_tasks_slots_and_outcomes(cluster, probe):
    def metric(name):
        lines = cluster.page("/metrics").text.splitlines()
        return next((float(line.split()[-1]) for line in lines if line.startswith(name)), None)

    failures = metric('orchestrator_attempts_total{outcome="failed"}')
    probe.fail("bad")
    run = probe.start(
        cluster, 'with DAG(ID):\n    steps("stuck", 3, queue="unserved"), step("bad")'
    )
    wait_for(lambda: metric('orchestrator_attempts_total{outcome="failed"}') > failures)
    assert metric('orchestrator_queue_depth{queue="unserved"}') == 3
    assert metric('orchestrator_slots{queue="default",state="free"}') > 0
    assert metric("orchestrator_leader ") == 1 and metric("orchestrator_hand_off_seconds_count") > 0
    assert metric("orchestrator_schedule_lag_seconds") is not None
    run.command("cancel")
