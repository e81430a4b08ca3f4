"""What the overview shows, and to whom; and the same groups of failures on the command line."""

import secrets

import pytest
from playwright.sync_api import expect
from support.bad_night import OF_THE_SHOP, BadNight
from support.browser import log_in, press
from support.command import wait_for, write

MARKUP = '<img src=x onerror="window.hacked = true"><b id="injected">bold</b>'
TROUBLES = """
    import time
    from datetime import datetime, timedelta
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import DAG, task

    def fails(message):
        raise ValueError(message)

    with DAG("ID_well"):
        task(lambda: 1, task_id="only")()
    with DAG("ID_markup"):
        task(fails)(MARKUP)
    with DAG("ID_private", access_control={}):
        task(fails)("the merger is off")
    with DAG("ID_terse"):
        @task
        def rows(count=0):
            assert count > 0
        @task
        def totals(balance=1):
            assert balance == 0
        @task
        def gathers():
            raise ExceptionGroup("in a TaskGroup", [KeyError("sku")])
        rows(), totals(), gathers()
        for table in ("orders", "stock"):
            command = f"echo '{chr(27)}[31mno table {table}'; exit 1"
            BashOperator(task_id=table, bash_command=command)
    with DAG("ID_retrying"):
        task(fails, retries=1, retry_delay=timedelta(hours=1))("not yet")
    with DAG("ID_timed_out", dagrun_timeout=timedelta(seconds=0.2)):
        task(lambda: time.sleep(60), task_id="sleeps")()
    with DAG("ID_cut_off", dagrun_timeout=timedelta(hours=1)):
        task(fails)("before the timeout")
        task(lambda: 1, task_id="beside", pool="ID_absent")()
    with DAG("ID_fast", fail_fast=True):
        task(fails)("at once")
        task(lambda: 1, task_id="beside", pool="ID_absent")()
    with DAG("ID_in_turn", max_active_runs=1):
        task(lambda: 1, task_id="only", pool="ID_missing")()
    with DAG("ID_after_the_past", schedule="@daily", start_date=datetime(2024, 1, 1),
             end_date=datetime(2024, 1, 2), catchup=True, is_paused_upon_creation=True):
        task(fails, depends_on_past=True)("the first day is bad")
"""


@pytest.fixture(scope="module")
def night(cluster, tmp_path_factory):
    team = f"night_{secrets.token_hex(3)}"
    return BadNight(cluster, tmp_path_factory.mktemp("night"), team, f"{team}_").begin()


@pytest.fixture(scope="module")
def other(cluster, tmp_path_factory):
    """Another team, with a DAG for each further kind of trouble. None has run yet."""
    team, folder = f"other_{secrets.token_hex(3)}", tmp_path_factory.mktemp("other")
    made = BadNight(cluster, folder, team, f"{team}_")
    source = TROUBLES.replace("ID_", made.prefix).replace("MARKUP", repr(MARKUP))
    made.cli("submit", write(folder / "troubles" / "troubles.py", source))
    yield made
    made.end()


def finding(page, text):
    return page.locator(".findings > li", has_text=text)


def groups_of(night, *arguments):
    groups = night.cli("failures", "list", "--json", *arguments).json
    return [group for group in groups if group["tasks"][0]["dag_id"].startswith(night.prefix)]


def test_a_team_with_no_trouble_is_told_so_in_one_line_and_can_look_at_others(
    anonymous_page, cluster, night, other
):
    other.run("well")
    page = log_in(anonymous_page, cluster, other.token)
    expect(page.locator("#overview")).to_have_text(
        "All is well. 1 run ended in the last 24 hours, "
        "and nothing failed, is late or waits for a person."
    )
    page.get_by_label("Teams").select_option(night.team)
    expect(finding(page, "KeyError: 'net_amount'")).to_be_visible()
    expect(page.get_by_role("button", name="Rerun…")).to_have_count(0)
    assert f"team={night.team}" in page.url


def test_the_reader_picks_how_far_back_to_look(anonymous_page, cluster, other):
    other.run("markup")
    other.age(other.runs["markup"], "started_at", "ended_at", minutes=30 * 60)
    page = log_in(anonymous_page, cluster, other.token)
    expect(page.locator("#all-well")).to_be_visible()
    cluster.sql("UPDATE runs SET ended_at = now() WHERE dag_id = %s", other.runs["markup"].dag_id)
    page.reload()
    expect(finding(page, "The run failed: fails failed.")).to_be_visible()
    page.get_by_label("Span").select_option("Last 3 days")
    finding(page, MARKUP).get_by_role("link", name="ValueError").click()
    press(page, "Rerun…")
    expect(page.locator("#dialog")).to_contain_text(MARKUP)
    assert not page.locator("#injected").count() and not page.evaluate("window.hacked")
    assert "is no span of time" in cluster.page("/?since=soon").text


def test_what_is_late_or_stuck_says_why(anonymous_page, cluster, other):
    other.trigger("retrying").wait_for("fails", state="up_for_retry")
    other.run("timed_out")
    first = other.trigger("in_turn")
    first.wait_for("only", state="scheduled")
    second = other.runs["second"] = cluster.trigger(first.dag_id)
    waited = "queued_at = queued_at - interval '1 hour', run_after = run_after - interval '1 hour'"
    cluster.sql(f"UPDATE runs SET {waited} WHERE dag_id = %s AND run_id = %s", *second.ids)
    daily = f"{other.prefix}after_the_past"
    other.cli("dags", "unpause", daily, "--airflow", "3")
    wait_for(lambda: [run["state"] for run in cluster.runs(daily)] == ["running", "failed"])
    other.runs["daily"] = cluster.run(daily, cluster.runs(daily)[0]["run_id"])
    other.age(other.runs["daily"], "started_at", minutes=60)

    page = log_in(anonymous_page, cluster, other.token)
    for why, what in (
        (f"The pool '{other.prefix}missing' does not exist", "1 task in 1 DAG"),
        ("is at its max_active_runs of 1", second.run_id),
        ("It has depends_on_past", daily),
        ("ValueError: not yet", "Waiting to retry: 1 task"),
        ("The run failed: the run passed", "dagrun_timeout"),
    ):
        expect(finding(page, why)).to_contain_text(what)
    other.cli("dags", "pause", daily)
    expect(finding(page, "The DAG is paused")).to_contain_text(daily)


def test_a_restricted_dag_shows_to_its_team_alone(cluster, night, other):
    other.run("private")
    (group,) = [each for each in groups_of(other) if "merger" in each["cause"]]
    assert "merger" not in night.cli("failures", "list").out
    assert f"{other.prefix}private" not in night.cli("runs", "list", "--state", "failed").out
    night.cli("failures", "rerun", group["id"], "--yes", code=2)
    for address in ("/?team=*&whole=groups", f"/failures/{group['id']}", "/runs", "/dags"):
        text = cluster.page(address, night.token).text
        assert "merger" not in text and f"{other.prefix}private" not in text


def test_errors_that_say_little_are_told_apart_by_their_code_or_their_output(other):
    other.run("terse")
    causes = {group["cause"] for group in groups_of(other)}
    assert causes >= {
        "ExceptionGroup: in a TaskGroup (1 sub-exception): KeyError: 'sku'",
        "AssertionError in rows: assert count > 0",
        "AssertionError in totals: assert balance == 0",
        "The Bash command ended with exit code 1. Its last line: no table orders",
        "The Bash command ended with exit code 1. Its last line: no table stock",
    }


def test_the_command_line_lists_the_same_groups_and_the_runs_of_all_dags(night):
    outage, deploy = groups_of(night)
    assert (outage["count"], outage["began_with"]) == (5, None)
    assert outage["cause"].startswith("ConnectionError: shop.example refused")
    assert outage["first_at"] <= outage["last_at"]
    run = night.runs["revenue_report"]
    task = {"dag_id": run.dag_id, "run_id": run.run_id, "task_id": "add_up", "map_index": -1}
    assert deploy["tasks"] == [task] and deploy["began_with"]["version"] == 2
    assert groups_of(night, "--since", "7d") == [outage, deploy]
    assert groups_of(night, "--since", "2999-01-01") == []
    assert "It began with version 2 of" in night.cli("failures", "list").out
    failed = night.cli("runs", "list", "--state", "failed", "--json").json
    assert {r["dag_id"] for r in failed} >= {night.prefix + name for name in OF_THE_SHOP}


def test_a_rerun_does_what_was_shown_or_nothing(anonymous_page, cluster, night, other):
    outage, deploy = groups_of(night)
    assert "Pass --yes" in night.cli("failures", "rerun", outage["id"], code=2).err
    assert "belongs to the team" in other.cli("failures", "rerun", deploy["id"], "-y", code=2).err
    elsewhere = ("--team", other.team)
    assert not groups_of(night, *elsewhere)
    night.cli("failures", "rerun", deploy["id"], "-y", *elsewhere, code=2)
    page = log_in(anonymous_page, cluster, night.token)
    press(finding(page, "ConnectionError"), "Rerun…")
    expect(page.locator("#dialog")).to_contain_text("8 tasks in 3 runs")
    night.outage.unlink()
    night.runs["orders_sync"].command("clear")
    night.wait_until_green("orders_sync")
    press(page.locator("#dialog"), "Rerun")
    expect(page.locator("#dialog")).to_contain_text("nothing was done")
    expect(page.locator("#dialog")).to_contain_text("6 tasks in 2 runs")
    assert night.runs["stock_levels"].show()["state"] == "failed"

    done = night.cli("failures", "rerun", outage["id"], stdin="y\n")
    assert "Cleared 6 tasks in 2 runs." in done.out
    night.wait_until_green(*OF_THE_SHOP)
    assert night.runs["revenue_report"].task("add_up")["tries"] == 1
    assert "is failed any more" in night.cli("failures", "rerun", outage["id"], "-y", code=2).err


def test_a_rerun_takes_along_what_the_stop_of_a_run_cut_off(cluster, other):
    other.run("fast")
    other.trigger("cut_off").wait_for("fails", state="failed")
    other.age(other.runs["cut_off"], "started_at", minutes=61)
    other.runs["cut_off"].command("clear", task="beside")  # so that it is looked at again
    other.runs["cut_off"].wait()
    groups = {
        group["cause"]: group["id"] for group in cluster.api("GET", "/failures", team=other.team)
    }
    for cause in ("ValueError: at once", "ValueError: before the timeout"):
        route = f"/failures/{groups[cause]}/rerun"
        (run,) = cluster.api("POST", route, {"dry_run": True})["runs"]
        assert sorted(run["tasks"]) == ["beside", "fails"]


def test_a_rerun_takes_the_newest_code_only_when_asked(night):
    night.deploy("net_amount", "amount")
    (deploy,) = [each for each in groups_of(night) if "KeyError" in each["cause"]]
    assert "--latest moves" in night.cli("failures", "rerun", deploy["id"], "--yes").err
    run = night.runs["revenue_report"]
    run.wait_for("add_up", state="failed", tries=2)
    night.cli("failures", "rerun", deploy["id"], "--yes", "--latest")
    night.wait_until_green("revenue_report")
    assert [attempt["version"] for attempt in run.task("add_up")["attempts"]] == [2, 2, 3]
