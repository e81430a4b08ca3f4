import html
import re
from datetime import UTC, datetime, timedelta

import pytest
import requests
from support.command import states, wait_for
from support.servers import SmtpServer

THREE_DAYS = "start_date=datetime(2024, 3, 1), end_date=datetime(2024, 3, 3), schedule='@daily'"


def ended_runs(cluster, dag_id, count):
    """Oldest first."""

    def enough():
        runs = cluster.runs(dag_id)[::-1]
        return runs if sum(bool(run["ended_at"]) for run in runs) >= count else None

    return wait_for(enough, f"{count} runs of {dag_id}")


def test_a_new_dag_is_paused_and_unpausing_says_how_many_runs_follow(cluster, probe):
    probe.submit(cluster, f"with DAG(ID, catchup=True, {THREE_DAYS}):\n    step('only')")
    wait_for(lambda: cluster.api("GET", f"/dags/{probe.dag_id}")["next_run"])
    assert cluster.runs(probe.dag_id) == []
    assert "3 runs will follow" in cluster.cli("dags", "unpause", probe.dag_id).out
    days = [run["run_id"][:21] for run in ended_runs(cluster, probe.dag_id, 3)]
    assert days == [f"scheduled__2024-03-0{day}" for day in (1, 2, 3)]

    cluster.admin("db", "clean", "--before", "2999-01-01", "--dag", probe.dag_id, "--yes")
    assert "0 runs" in cluster.cli("dags", "unpause", probe.dag_id).out


def test_a_schedule_goes_on_by_itself_until_it_is_paused(cluster, probe):
    start = (datetime.now(UTC) - timedelta(days=1)).date()
    body = f"""
        with DAG(ID, schedule=timedelta(seconds=1), start_date=datetime.fromisoformat("{start}"),
                 is_paused_upon_creation=False):
            step("only")
    """
    probe.submit(cluster, body)
    ended_runs(cluster, probe.dag_id, 3)
    cluster.cli("dags", "pause", probe.dag_id)
    assert cluster.api("GET", f"/dags/{probe.dag_id}")["paused"]
    assert {run["run_type"] for run in cluster.runs(probe.dag_id)} == {"scheduled"}


def test_a_task_that_depends_on_the_past_waits_says_why_and_goes_on_when_that_is_mended(
    cluster, probe
):
    probe.fail("below")
    body = f"""
        with DAG(ID, catchup=True, is_paused_upon_creation=False, {THREE_DAYS}):
            step("only", wait_for_downstream=True) >> step("below")
            step("apart", depends_on_past=True)
    """
    probe.submit(cluster, body)
    ended_runs(cluster, probe.dag_id, 1)
    first, second, third = (
        cluster.run(probe.dag_id, r["run_id"]) for r in cluster.runs(probe.dag_id)[::-1]
    )
    third.wait_for("apart", state="success")
    wait_for(lambda: "wait_for_downstream, and below failed" in second.explain("only"))
    assert len(probe.journal("start", task="only")) == 1
    probe.stop_failing()
    first.command("clear", only_failed=True)
    assert third.wait()["state"] == "success"
    for task in ("only", "apart"):
        order = [entry["run"] for entry in probe.journal("start", task=task)]
        assert order == [first.run_id, second.run_id, third.run_id]


def test_a_run_past_its_timeout_is_stopped_and_calls_back(cluster, probe):
    probe.hold("slow")
    body = """
        def tell(context):
            open(FOLDER + "/told", "w").write(context["reason"])
        with DAG(ID, dagrun_timeout=timedelta(seconds=1), on_failure_callback=tell):
            step("slow") >> step("never")
    """
    ended = probe.start(cluster, body).wait()
    assert ended["state"] == "failed" and "dagrun_timeout" in ended["reason"]
    assert states(ended) == {"slow": "skipped", "never": "skipped"}
    told = probe.folder / "told"
    wait_for(lambda: told.exists() and told.read_text() == "timed_out", "the callback")


def test_fail_fast_stops_the_rest_but_not_a_teardown(cluster, probe):
    probe.hold("slow", "bad")
    probe.fail("bad")
    body = """
        with DAG(ID, fail_fast=True):
            [bad := step("bad"), step("slow")] >> step("tidy").as_teardown()
            step("held", pool="none"), bad >> step("below")
    """
    run = probe.start(cluster, body)
    probe.wait_for("start", 2)
    probe.release("bad")
    ended, skipped = run.wait(), {"held": "skipped", "below": "skipped"}
    assert states(ended) == {"bad": "failed", "slow": "failed", "tidy": "success", **skipped}
    assert (ended["state"], ended["reason"]) == ("failed", "bad and slow failed")


def test_a_dag_pauses_itself_after_so_many_failed_runs(cluster, probe):
    probe.fail("only")
    options = "catchup=True, max_active_runs=1, max_consecutive_failed_dag_runs=2"
    probe.submit(cluster, f"with DAG(ID, {options}, {THREE_DAYS}):\n    step('only')")
    cluster.cli("dags", "unpause", probe.dag_id)
    wait_for(lambda: cluster.api("GET", f"/dags/{probe.dag_id}")["paused"], "the pause")
    assert len(cluster.runs(probe.dag_id)) == 2


def test_every_update_of_an_asset_reaches_exactly_one_run_of_each_consumer(cluster, probe):
    body = """
        left, right = Asset(ID + "_left"), Asset(ID + "_right")

        @task
        def consume(triggering_asset_events=None):
            for events in triggering_asset_events.values():
                for event in events:
                    note("seen", source=[event.source_task_id, event.source_map_index])

        with DAG(ID):
            steps("left", 10, outlets=[left])
        with DAG(ID + "_right"):
            step("right", outlets=[right])
        with DAG(ID + "_any", schedule=left | right, is_paused_upon_creation=False):
            consume.override(task_id="any")()
        with DAG(ID + "_all", schedule=[left, right], is_paused_upon_creation=False):
            consume.override(task_id="all")()
    """
    probe.start(cluster, body).wait()
    probe.wait_for("seen", 10, task="any")
    assert cluster.runs(f"{probe.dag_id}_all") == []
    cluster.trigger(f"{probe.dag_id}_right").wait()
    wanted = [["left", index] for index in range(10)] + [["right", -1]]
    for consumer in ("any", "all"):
        assert sorted(e["source"] for e in probe.wait_for("seen", 11, task=consumer)) == wanted
    assert len(cluster.runs(f"{probe.dag_id}_all")) == 1


def test_parents_that_wait_for_child_runs_leave_slots_for_them(cluster, probe):
    body = """
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
        from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
        with DAG(ID + "_child", is_paused_upon_creation=False):
            step("inner", "{{ dag_run.conf.n }}")
        with DAG(ID):
            for n in range(12):
                TriggerDagRunOperator(
                    task_id=f"start{n}", trigger_dag_id=ID + "_child", trigger_run_id=f"child{n}",
                    conf={"n": n}, wait_for_completion=True, poke_interval=0.3, reset_dag_run=True,
                )
        with DAG(ID + "_watcher"):
            ExternalTaskSensor(
                task_id="watch", external_dag_id=ID, external_task_id="start0", poke_interval=0.2
            )
    """
    probe.submit(cluster, body)
    watcher = cluster.trigger(f"{probe.dag_id}_watcher", logical_date="2024-03-05")
    watcher.wait_for("watch", tries=1)
    assert cluster.trigger(probe.dag_id, logical_date="2024-03-05").wait()["state"] == "success"
    assert len(probe.journal("end")) == 12 and watcher.wait()["state"] == "success"
    assert cluster.trigger(probe.dag_id).wait()["state"] == "success"
    child = cluster.run(f"{probe.dag_id}_child", "child7").show()["tasks"]["inner"]
    assert (child["tries"], child["return_value"]) == (2, "7")


def test_a_run_that_is_reset_moves_to_the_newest_code_and_a_sensor_sees_what_is_left(
    cluster, probe
):
    body = """
        from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
        from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
        with DAG(ID + "_child", is_paused_upon_creation=False):
            steps("each", {})
        with DAG(ID, default_args={{"poke_interval": 0.2}}):
            TriggerDagRunOperator(
                task_id="start", trigger_dag_id=ID + "_child", trigger_run_id="fixed",
                logical_date="2024-03-05", wait_for_completion=True, reset_dag_run=True,
            ) >> ExternalTaskSensor(
                task_id="watch", external_dag_id=ID + "_child", external_task_id="each", timeout=0
            )
    """
    for count in (2, 1):
        run = probe.start(cluster, body.format(count), logical_date="2024-03-05")
        assert run.wait()["state"] == "success"
    child = cluster.run(f"{probe.dag_id}_child", "fixed").show()
    assert states(child) == {"each[0]": "success", "each[1]": "removed"}


def test_an_update_that_an_earlier_schedule_waited_for_is_left_out(cluster, probe):
    body = """
        x, y, z = (Asset(ID + name) for name in "xyz")
        with DAG(ID):
            step("make", outlets=[{}])
        with DAG(ID + "_user", schedule={}, is_paused_upon_creation=False):
            @task
            def use(triggering_asset_events=None):
                note("seen", names=[asset.name[-1] for asset in triggering_asset_events])
            use()
    """
    probe.start(cluster, body.format("x", "x & y")).wait()
    probe.start(cluster, body.format("z", "[z]"))
    assert probe.wait_for("seen")[0]["names"] == ["z"]


def test_a_failure_email_links_to_a_log_that_opens_after_the_login(new_cluster, probe):
    probe.fail("only")
    with SmtpServer() as smtp:
        cluster = new_cluster(**smtp.settings).with_workers("w1")
        body = 'with DAG(ID):\n    step("only", email="team@example.com", **AGAIN)'
        probe.start(cluster, body).wait()
    assert [mail.recipients for mail in smtp.mails] == [["team@example.com"]] * 2
    link = html.unescape(re.search(r'href="(.*?)"', smtp.mails[1].html)[1])
    browser = requests.Session()
    browser.headers["Accept"] = "text/html"
    form = browser.get(link)
    target = html.unescape(re.search(r'name="next" value="(.*?)"', form.text)[1])
    log = browser.post(form.url, {"token": cluster.token, "next": target})
    assert "began try 2" in log.text and "told to fail" in log.text


def test_a_missed_sla_is_reported_once_while_the_task_still_runs(cluster, probe):
    probe.hold("slow")
    probe.write("""
        def late(dag, task_list, blocking_task_list, slas, blocking_tis):
            with open(FOLDER + "/late", "a") as file:
                print(*(miss.task_id for miss in slas), file=file)
        with DAG(ID, schedule="@once", start_date=datetime(2024, 3, 1), sla_miss_callback=late,
                 is_paused_upon_creation=False):
            step("slow", sla=timedelta(hours=1)), step("in_time", sla=timedelta(days=36500))
    """)
    cluster.submit(probe.bundle, "--airflow", "2")
    late = probe.folder / "late"
    wait_for(lambda: late.exists() and late.read_text(), "the callback")
    run = cluster.run(probe.dag_id, cluster.runs(probe.dag_id)[0]["run_id"])
    run.command("clear", task="slow")
    probe.release()
    assert run.wait()["state"] == "success"
    wait_for(lambda: cluster.sql("SELECT count(*) FROM jobs") == [(0,)])
    assert late.read_text() == "slow\n"


@pytest.mark.parametrize("most", [1, 16])
@pytest.mark.parametrize("mend", [{"action": "clear"}, {"action": "mark", "state": "success"}])
def test_a_catch_up_stops_at_a_failed_day_and_goes_on_when_it_is_mended(cluster, probe, most, mend):
    probe.fail("only")
    probe.write(f"""
        with DAG(ID, max_active_runs={most}, is_paused_upon_creation=False, {THREE_DAYS}):
            step("only", depends_on_past=True)
    """)
    cluster.submit(probe.bundle, "--airflow", "2")
    first = cluster.run(probe.dag_id, ended_runs(cluster, probe.dag_id, 1)[0]["run_id"])
    second = cluster.run(probe.dag_id, first.run_id.replace("03-01", "03-02"))
    second.wait_for("only")
    wait_for(lambda: "reason" in second.show()["tasks"]["only"], "the second day to wait")
    assert len(probe.journal("start")) == 1
    probe.stop_failing()
    first.command(**mend, task="only")
    assert {run["state"] for run in ended_runs(cluster, probe.dag_id, 3)} == {"success"}
    assert probe.most_at_once() == 1


def test_a_run_that_times_out_releases_the_next_one_that_depends_on_it(cluster, probe):
    body = """
        with DAG(ID, dagrun_timeout=timedelta({})):
            step("only", depends_on_past=True, queue={!r})
    """
    first = probe.start(cluster, body.format("seconds=5", "nobody"), logical_date="2024-03-01")
    second = probe.start(cluster, body.format("hours=1", "default"), logical_date="2024-03-02")
    assert first.wait()["ended_at"] <= second.wait()["tasks"]["only"]["started_at"]
    assert second.show()["state"] == "success"
