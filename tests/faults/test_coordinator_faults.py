import signal
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import psycopg2
import pytest
from support.command import states, wait_for
from support.faults import ALL_RAN_ONCE, frozen, leader_pid, outcomes
from support.relay import Relay

LINE = 'with DAG(ID):\n    step("first") >> step("second")'


def start_standby(cluster):
    standby = cluster.start_coordinator("standby")
    wait_for(lambda: "Standing by" in standby.output(), "the standby")
    return standby


@contextmanager
def leader_mid_batch(cluster, stage):
    """Inside, the leader has consumed the event of `first` and is storing its effects."""
    stage.hold("first")
    run = stage.start(cluster, LINE)
    stage.wait_for("start")
    with closing(psycopg2.connect(cluster.postgres.url)) as db, db.cursor() as cursor:
        cursor.execute("SELECT FROM task_instances WHERE state = 'pending' FOR UPDATE")
        stage.release()
        blocked = "SELECT pid FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
        ((backend,),) = wait_for(
            lambda: cluster.sql(blocked, db.get_backend_pid()), "the leader to wait for our lock"
        )
        yield run, backend, db.rollback


def test_a_standby_takes_over_from_a_killed_leader_and_running_tasks_are_untouched(sturdy, stage):
    standby = start_standby(sturdy)
    stage.hold("first")
    run = stage.start(sturdy, LINE)
    stage.wait_for("start")
    sturdy.kill("coordinator")
    wait_for(lambda: leader_pid(sturdy) == standby.pid, "the takeover")
    stage.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE


def test_a_restart_carries_on_after_a_kill_in_the_middle_of_a_batch(sturdy, stage):
    with leader_mid_batch(sturdy, stage) as (run, *_):
        sturdy.kill("coordinator")
    sturdy.start_coordinator()
    assert outcomes(run.wait()) == ALL_RAN_ONCE


def test_memory_is_rebuilt_after_a_batch_is_rolled_back(sturdy, stage):
    with leader_mid_batch(sturdy, stage) as (run, backend, _):
        sturdy.sql("SELECT pg_cancel_backend(%s)", backend)
    assert outcomes(run.wait()) == ALL_RAN_ONCE


def test_a_leader_frozen_in_a_transaction_blocks_no_standby_and_changes_nothing_later(
    sturdy, stage
):
    standby, old = start_standby(sturdy), sturdy.services["coordinator"]
    with leader_mid_batch(sturdy, stage) as (run, _, unlock), frozen(old.pid):
        unlock()
        ended = run.wait()
    wait_for(lambda: "leads now" in old.output(), "the old leader to stand by")
    assert leader_pid(sturdy) == standby.pid
    assert run.show() == ended and outcomes(ended) == ALL_RAN_ONCE


def test_a_batch_whose_commit_reply_is_lost_is_still_published(sturdy, stage):
    stage.submit(sturdy, LINE)
    with Relay(sturdy.postgres.port) as relay:
        sturdy.retire("coordinator")
        url = relay.in_place_of(sturdy.postgres.url)
        sturdy.start("coordinator", "coordinator", ORCHESTRATOR_DATABASE_URL=url)
        relay.lose_the_reply_to(b"INSERT INTO task_instances", b"COMMIT")
        assert outcomes(sturdy.trigger(stage.dag_id).wait()) == ALL_RAN_ONCE
        assert relay.replies_lost == 1
        sturdy.retire("coordinator")


def test_a_schedule_makes_one_run_per_interval_while_leaders_change(sturdy, stage):
    start = datetime.now(UTC).replace(microsecond=0)
    start_standby(sturdy)
    body = f"""
        with DAG(ID, schedule=timedelta(seconds=1), catchup=True, is_paused_upon_creation=False,
                 start_date=datetime.fromisoformat("{start}"),
                 end_date=datetime.fromisoformat("{start + timedelta(seconds=7)}")):
            step("only")
    """
    stage.submit(sturdy, body)
    stage.wait_for("end", 2)
    sturdy.signal("coordinator", signal.SIGKILL)
    sturdy.start_coordinator()
    stage.wait_for("end", 8)
    dates = sorted(datetime.fromisoformat(run["logical_date"]) for run in sturdy.runs(stage.dag_id))
    assert dates == [start + timedelta(seconds=n) for n in range(8)]
    sturdy.retire("standby")


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE dag_versions SET spec = '{\"tasks\": 1}' WHERE dag_id = %s",
        "UPDATE task_instances SET skips = '[' FROM runs WHERE runs.id = run_pk AND dag_id = %s",
    ],
    ids=["a spec", "a task's row"],
)
def test_a_stored_row_that_cannot_be_read_fails_its_run_and_no_other(sturdy, stage, damage):
    stage.hold("first")
    body = """
        for name in (ID, ID + "_sound"):
            with DAG(name):
                step("first") >> step("second")
    """
    damaged = stage.start(sturdy, body)
    sound = sturdy.trigger(f"{stage.dag_id}_sound")
    stage.wait_for("start", 2)
    sturdy.retire("coordinator")
    sturdy.sql(damage, stage.dag_id)
    sturdy.start_coordinator()
    ended = damaged.wait()
    assert ended["state"] == "failed" and "could not handle this run" in ended["reason"]
    stage.release()
    assert outcomes(sound.wait()) == ALL_RAN_ONCE


def test_a_schedule_that_raises_pauses_its_own_dag_and_says_why(sturdy, stage):
    stage.submit(sturdy, 'with DAG(ID, schedule="0 7 * * *"):\n    step("only")')
    sturdy.retire("coordinator")
    broken = (
        "UPDATE dag_versions SET spec = replace(spec, '\"UTC\"', '\"Atlantis\"') WHERE dag_id = %s"
    )
    sturdy.sql(broken, stage.dag_id)
    sturdy.api("PATCH", f"/dags/{stage.dag_id}", {"paused": False})
    sturdy.start_coordinator()

    def shown():
        return sturdy.api("GET", "/dags", search=stage.dag_id)[0]

    assert "Atlantis" in wait_for(lambda: shown()["problem"], "the problem") and shown()["paused"]
    assert outcomes(stage.start(sturdy, LINE).wait()) == ALL_RAN_ONCE


def test_a_year_of_catching_up_makes_runs_only_as_there_is_room_and_delays_nobody(sturdy, stage):
    body = """
        with DAG(ID + "_behind", schedule="* * * * *", catchup=True, max_active_runs=3,
                 start_date=datetime(2024, 1, 1), is_paused_upon_creation=False):
            step("minute")
        with DAG(ID):
            step("prompt")
    """
    stage.submit(sturdy, body)
    stage.wait_for("end", 10)
    prompt = sturdy.trigger(stage.dag_id).wait()
    assert states(prompt) == {"prompt": "success"}
    made = sturdy.runs(f"{stage.dag_id}_behind")
    sturdy.api("PATCH", f"/dags/{stage.dag_id}_behind", {"paused": True})
    assert sum(run["ended_at"] is None for run in made) <= 3
    meanwhile = """
        SELECT count(*) FROM runs, runs AS prompt
        WHERE prompt.dag_id = %s AND runs.id > prompt.id AND runs.ended_at < prompt.ended_at
    """
    assert sturdy.sql(meanwhile, stage.dag_id)[0][0] < 500


@pytest.mark.parametrize(
    ("cron", "day", "wanted"),
    [
        ("30 2 * * *", (3, 9), ["09T07:30", "10T07:30", "11T06:30"]),
        ("30 1 * * *", (11, 2), ["02T05:30", "03T06:30", "04T06:30"]),
        ("0 7,9 * * *", (3, 9), ["09T12:00", "09T14:00", "10T11:00", "10T13:00"]),
        ("20 */4 * * *", (11, 3), ["03T04:20", "03T09:20", "03T13:20"]),
    ],
)
def test_run_times_across_a_clock_change_only_go_forward(sturdy, stage, cron, day, wanted):
    body = f"""
        import pendulum
        start = pendulum.datetime(2024, *{day}, tz="America/New_York")
        dag = DAG(ID, schedule={cron!r}, catchup=True, is_paused_upon_creation=False,
                  start_date=start, end_date=start.add(days=3))
    """
    stage.submit(sturdy, body)
    wait_for(lambda: len(sturdy.runs(stage.dag_id)) >= len(wanted), "the runs")
    made = [
        d
        for (d,) in sturdy.sql(
            "SELECT logical_date FROM runs WHERE dag_id = %s ORDER BY id", stage.dag_id
        )
    ]
    assert all(earlier < later for earlier, later in pairwise(made))
    assert [f"{date.astimezone(UTC):%dT%H:%M}" for date in made[: len(wanted)]] == wanted


def test_a_clear_is_not_undone_by_an_outcome_that_arrives_in_the_same_batch(sturdy, stage):
    stage.hold("second")
    run = stage.start(sturdy, LINE)
    stage.wait_for("start", task="second")
    sturdy.retire("coordinator")
    stage.release()
    run.wait_for("second", state="success")
    clear = sturdy.cli.start("tasks", "clear", *run.ids, "second", "--yes")
    wait_for(lambda: sturdy.sql("SELECT 1 FROM commands WHERE result IS NULL"), "the command")
    sturdy.start_coordinator()
    assert clear.wait() == 0 and run.wait()["tasks"]["second"]["tries"] == 2
