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

OF_DAG = "id IN (SELECT spec_id FROM dag_versions WHERE dag_id = %s)"
DAMAGED_TASK = (
    "UPDATE task_instances SET skips = '[' FROM runs WHERE runs.id = run_pk AND dag_id = %s"
)


def start_standby(cluster):
    standby = cluster.start_coordinator("standby")
    wait_for(lambda: "Standing by" in standby.output(), "the standby")
    return standby


@contextmanager
def leader_mid_batch(cluster, probe):
    """Inside, the leader has consumed the event of `first` and is storing its effects."""
    probe.hold("first")
    run = probe.start(cluster, LINE)
    probe.wait_for("start")
    with closing(psycopg2.connect(cluster.postgres.url)) as db, db.cursor() as cursor:
        cursor.execute("SELECT FROM task_instances WHERE state = 'pending' FOR UPDATE")
        probe.release()
        blocked = "SELECT pid FROM pg_stat_activity WHERE %s = ANY(pg_blocking_pids(pid))"
        ((backend,),) = wait_for(
            lambda: cluster.sql(blocked, db.get_backend_pid()), "the leader to wait for our lock"
        )
        yield run, backend, db.rollback


def test_a_standby_takes_over_from_a_killed_leader_and_running_tasks_are_untouched(
    fault_cluster, probe
):
    standby = start_standby(fault_cluster)
    probe.hold("first")
    run = probe.start(fault_cluster, LINE)
    probe.wait_for("start")
    fault_cluster.kill("coordinator")
    wait_for(lambda: leader_pid(fault_cluster) == standby.pid, "the takeover")
    probe.release()
    assert outcomes(run.wait()) == ALL_RAN_ONCE


def test_a_restart_carries_on_after_a_kill_in_the_middle_of_a_batch(fault_cluster, probe):
    with leader_mid_batch(fault_cluster, probe) as (run, *_):
        fault_cluster.kill("coordinator")
    fault_cluster.start_coordinator()
    assert outcomes(run.wait()) == ALL_RAN_ONCE


def test_memory_is_rebuilt_after_a_batch_is_rolled_back(fault_cluster, probe):
    with leader_mid_batch(fault_cluster, probe) as (run, backend, _):
        fault_cluster.sql("SELECT pg_cancel_backend(%s)", backend)
    assert outcomes(run.wait()) == ALL_RAN_ONCE


def test_a_leader_frozen_in_a_transaction_blocks_no_standby_and_changes_nothing_later(
    fault_cluster, probe
):
    standby, old = start_standby(fault_cluster), fault_cluster.services["coordinator"]
    with leader_mid_batch(fault_cluster, probe) as (run, _, unlock), frozen(old.pid):
        unlock()
        ended = run.wait()
    wait_for(lambda: "leads now" in old.output(), "the old leader to stand by")
    assert leader_pid(fault_cluster) == standby.pid
    assert run.show() == ended and outcomes(ended) == ALL_RAN_ONCE


def test_a_batch_whose_commit_reply_is_lost_is_still_published(fault_cluster, probe):
    probe.submit(fault_cluster, LINE)
    with Relay(fault_cluster.postgres.port) as relay:
        fault_cluster.retire("coordinator")
        url = relay.in_place_of(fault_cluster.postgres.url)
        fault_cluster.start("coordinator", "coordinator", ORCHESTRATOR_DATABASE_URL=url)
        relay.lose_the_reply_to(b"INSERT INTO task_instances", b"COMMIT")
        assert outcomes(fault_cluster.trigger(probe.dag_id).wait()) == ALL_RAN_ONCE
        assert relay.replies_lost == 1
        fault_cluster.retire("coordinator")


def test_a_schedule_makes_one_run_per_interval_while_leaders_change(fault_cluster, probe):
    start = datetime.now(UTC).replace(microsecond=0)
    start_standby(fault_cluster)
    body = f"""
        with DAG(ID, schedule=timedelta(seconds=1), catchup=True, is_paused_upon_creation=False,
                 start_date=datetime.fromisoformat("{start}"),
                 end_date=datetime.fromisoformat("{start + timedelta(seconds=7)}")):
            step("only")
    """
    probe.submit(fault_cluster, body)
    probe.wait_for("end", 2)
    fault_cluster.signal("coordinator", signal.SIGKILL)
    fault_cluster.start_coordinator()
    probe.wait_for("end", 8)
    dates = sorted(
        datetime.fromisoformat(run["logical_date"]) for run in fault_cluster.runs(probe.dag_id)
    )
    assert dates == [start + timedelta(seconds=n) for n in range(8)]
    fault_cluster.retire("standby")


@pytest.mark.parametrize(
    "damage",
    [
        f"UPDATE specs SET spec = '{{\"tasks\": 1}}' WHERE {OF_DAG}",
        DAMAGED_TASK,
    ],
    ids=["a spec", "a task's row"],
)
def test_a_stored_row_that_cannot_be_read_fails_its_run_and_no_other(fault_cluster, probe, damage):
    probe.hold("first")
    body = """
        for name in (ID, ID + "_sound"):
            with DAG(name):
                step("first") >> step("second")
    """
    damaged = probe.start(fault_cluster, body)
    sound = fault_cluster.trigger(f"{probe.dag_id}_sound")
    probe.wait_for("start", 2)
    fault_cluster.retire("coordinator")
    fault_cluster.sql(damage, probe.dag_id)
    fault_cluster.start_coordinator()
    ended = damaged.wait()
    assert ended["state"] == "failed" and "could not handle this run" in ended["reason"]
    probe.release()
    assert outcomes(sound.wait()) == ALL_RAN_ONCE


def test_a_run_that_the_coordinator_fails_itself_still_raises_its_alerts(
    fault_cluster, probe, tmp_path
):
    probe.hold("first")
    body = f"""
        from pathlib import Path
        from airflow.listeners import hookimpl
        from airflow.listeners.listener import get_listener_manager

        def alert(name):
            Path({str(tmp_path)!r}, name).touch()

        class Pager:
            @hookimpl
            def on_dag_run_failed(self, dag_run):
                alert("listener")

        get_listener_manager().add_listener(Pager())
        with DAG(ID, on_failure_callback=lambda context: alert("callback")):
            step("first")
    """
    probe.start(fault_cluster, body)
    probe.wait_for("start", 1)
    fault_cluster.retire("coordinator")
    fault_cluster.sql(DAMAGED_TASK, probe.dag_id)
    fault_cluster.start_coordinator()
    wait_for(lambda: all((tmp_path / name).exists() for name in ("listener", "callback")))


def test_a_schedule_that_raises_pauses_its_own_dag_and_says_why(fault_cluster, probe):
    probe.submit(fault_cluster, 'with DAG(ID, schedule="0 7 * * *"):\n    step("only")')
    fault_cluster.retire("coordinator")
    broken = f"UPDATE specs SET spec = replace(spec, '\"UTC\"', '\"Atlantis\"') WHERE {OF_DAG}"
    fault_cluster.sql(broken, probe.dag_id)
    fault_cluster.api("PATCH", f"/dags/{probe.dag_id}", {"paused": False})
    fault_cluster.start_coordinator()

    def shown():
        return fault_cluster.api("GET", "/dags", search=probe.dag_id)[0]

    assert "Atlantis" in wait_for(lambda: shown()["problem"], "the problem") and shown()["paused"]
    assert outcomes(probe.start(fault_cluster, LINE).wait()) == ALL_RAN_ONCE


def test_a_year_of_catching_up_makes_runs_only_as_there_is_room_and_delays_nobody(
    fault_cluster, probe
):
    body = """
        with DAG(ID + "_behind", schedule="* * * * *", catchup=True, max_active_runs=3,
                 start_date=datetime(2024, 1, 1), is_paused_upon_creation=False):
            step("minute")
        with DAG(ID):
            step("prompt")
    """
    probe.submit(fault_cluster, body)
    probe.wait_for("end", 10)
    prompt = fault_cluster.trigger(probe.dag_id).wait()
    assert states(prompt) == {"prompt": "success"}
    made = fault_cluster.runs(f"{probe.dag_id}_behind")
    fault_cluster.api("PATCH", f"/dags/{probe.dag_id}_behind", {"paused": True})
    assert sum(run["ended_at"] is None for run in made) <= 3
    meanwhile = """
        SELECT count(*) FROM runs, runs AS prompt
        WHERE prompt.dag_id = %s AND runs.id > prompt.id AND runs.ended_at < prompt.ended_at
    """
    assert fault_cluster.sql(meanwhile, probe.dag_id)[0][0] < 500


@pytest.mark.parametrize(
    ("cron", "day", "wanted"),
    [
        ("30 2 * * *", (3, 9), ["09T07:30", "10T07:30", "11T06:30"]),
        ("30 1 * * *", (11, 2), ["02T05:30", "03T06:30", "04T06:30"]),
        ("0 7,9 * * *", (3, 9), ["09T12:00", "09T14:00", "10T11:00", "10T13:00"]),
        ("20 */4 * * *", (11, 3), ["03T04:20", "03T09:20", "03T13:20"]),
    ],
)
def test_run_times_across_a_clock_change_only_go_forward(fault_cluster, probe, cron, day, wanted):
    body = f"""
        import pendulum
        start = pendulum.datetime(2024, *{day}, tz="America/New_York")
        dag = DAG(ID, schedule={cron!r}, catchup=True, is_paused_upon_creation=False,
                  start_date=start, end_date=start.add(days=3))
    """
    probe.submit(fault_cluster, body)
    wait_for(lambda: len(fault_cluster.runs(probe.dag_id)) >= len(wanted), "the runs")
    made = [
        d
        for (d,) in fault_cluster.sql(
            "SELECT logical_date FROM runs WHERE dag_id = %s ORDER BY id", probe.dag_id
        )
    ]
    assert all(earlier < later for earlier, later in pairwise(made))
    assert [f"{date.astimezone(UTC):%dT%H:%M}" for date in made[: len(wanted)]] == wanted


def test_a_clear_is_not_undone_by_an_outcome_that_arrives_in_the_same_batch(fault_cluster, probe):
    probe.hold("second")
    run = probe.start(fault_cluster, LINE)
    probe.wait_for("start", task="second")
    fault_cluster.retire("coordinator")
    probe.release()
    run.wait_for("second", state="success")
    clear = fault_cluster.cli.start("tasks", "clear", *run.ids, "second", "--yes")
    wait_for(
        lambda: fault_cluster.sql("SELECT 1 FROM commands WHERE result IS NULL"), "the command"
    )
    fault_cluster.start_coordinator()
    assert clear.wait() == 0 and run.wait()["tasks"]["second"]["tries"] == 2
