"""Making and steering a backfill, and clearing a range of runs, in the pages."""

import re

from playwright.sync_api import expect
from support.browser import log_in, press, type_over
from support.command import wait_for

DAILY = """
    with DAG(ID, schedule="@daily", start_date=datetime(2024, 1, 1), params={"rows": 5}, MORE):
        step("fetch") >> step("load") >> step("report")
"""


def choose_days(page, first, last):
    page.get_by_label("From", exact=True).fill(f"2024-01-{first:02}")
    page.get_by_label("To", exact=True).fill(f"2024-01-{last:02}")


def backfill(cluster, probe, first, last):
    """Run these days of January, and return their runs once they have ended."""
    body = {"first": f"2024-01-{first:02}", "last": f"2024-01-{last:02}"}
    dates = cluster.api("POST", f"/dags/{probe.dag_id}/backfills", body)
    runs = [cluster.run(probe.dag_id, date["run_id"]) for date in dates]
    for run in runs:
        run.wait()
    return runs


def tries(run):
    return {name: task["tries"] for name, task in run.wait()["tasks"].items()}


def test_a_backfill_is_previewed_started_paused_and_cancelled_as_a_whole(page, cluster, probe):
    probe.submit(cluster, DAILY.replace("MORE", "access_control={}"))
    backfill(cluster, probe, 1, 1)
    probe.fail("fetch")
    backfill(cluster, probe, 2, 2)
    probe.stop_failing()

    page.goto(f"/dags/{probe.dag_id}")
    page.get_by_role("link", name="Backfill", exact=True).click()
    choose_days(page, 6, 1)
    expect(page.locator("#dates")).to_contain_text("first date is after its last")
    expect(page.get_by_role("button", name="Start the backfill")).to_be_disabled()
    choose_days(page, 1, 6)
    expect(page.locator("#dates-sum")).to_have_text("6 dates: 4 new, 2 left alone.")
    page.get_by_label("Run again what failed").check()
    page.get_by_label("Runs at once").fill("1")
    page.reload()
    type_over(page.get_by_label("rows"), "9")
    actions = ["Left alone", "Run again", *["New run"] * 4]
    expect(page.locator('#dates[aria-busy="false"] li strong')).to_have_text(actions)

    backfill(cluster, probe, 6, 6)
    press(page, "Start the backfill")
    expect(page.locator("output")).to_contain_text("nothing was done")
    expect(page.locator("#dates-sum")).to_have_text("6 dates: 3 new, 1 run again, 2 left alone.")
    assert len(cluster.runs(probe.dag_id)) == 3

    probe.hold("fetch")
    press(page, "Start the backfill")
    expect(page.locator("#backfill-runs tbody")).to_contain_text("running")
    number = page.url.rpartition("/")[2]
    press(page, "Pause")
    expect(page.locator("#backfill-state")).to_have_text("paused")
    probe.release()
    expect(page.locator("#backfill-progress")).to_contain_text("1 of 4 runs have ended")
    assert "is paused: 3 queued, 1 success" in cluster.cli("backfills", "show", number).out

    probe.hold("fetch")
    press(page, "Unpause")
    expect(page.get_by_role("link", name="1 running")).to_be_visible()
    press(page, "Cancel the backfill")
    press(page.get_by_role("dialog"), "Cancel the backfill")
    expect(page.locator("#backfill-state")).to_have_text("cancelled")
    probe.release()
    expect(page.locator("#backfill-progress")).to_contain_text("4 of 4 runs have ended")
    page.get_by_role("link", name="2 failed").click()
    days = ["2024-01-04 00:00:00", "2024-01-05 00:00:00"]
    expect(page.locator("#backfill-runs td.name")).to_have_text(days)
    confs = {run["logical_date"][:10]: run["conf"] for run in cluster.runs(probe.dag_id)}
    assert (confs["2024-01-02"], confs["2024-01-03"]) == ({}, {"rows": 9})
    cluster.cli("backfills", "show", number, "--wait", code=1)

    zone = {"value": "America%2FNew_York", "url": cluster.url}
    page.context.add_cookies([{"name": name, **zone} for name in ("zone", "chosen-zone")])
    page.goto(f"/dags/{probe.dag_id}/backfill?from=2024-01-08&to=2024-01-08")
    expect(page.locator("#dates li")).to_have_text("2024-01-08 19:00:00 New run 2024-01-09 in UTC")

    page.goto("/backfills")
    expect(page.locator(f"#backfill-{number}")).to_contain_text("2 failed, 2 success")
    log_in(page, cluster, cluster.new_token("bp_outsider", "operator"))
    page.goto("/backfills")
    assert probe.dag_id not in page.content()
    assert page.goto(f"/backfills/{number}").status == 404


def test_a_range_is_cleared_exactly_as_previewed_or_not_at_all(page, cluster, probe):
    probe.submit(cluster, DAILY.replace("MORE", ""))
    probe.fail("load")
    first, second, third, outside = backfill(cluster, probe, 1, 4)
    probe.stop_failing()
    probe.submit(cluster, DAILY.replace("MORE", 'description="mended"'))

    page.goto(f"/dags/{probe.dag_id}/clear")
    choose_days(page, 1, 3)
    page.get_by_role("checkbox", name="load").check()
    press(page, "Preview…")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("This clears 6 tasks in 3 runs.")
    expect(dialog.get_by_label("newest code")).to_be_checked()

    third.command("mark", task="load", state="success")
    third.wait_for("report", state="success")
    press(dialog, "Clear")
    expect(dialog).to_contain_text("nothing was done")
    expect(dialog).to_contain_text("This clears 4 tasks in 2 runs.")
    assert first.show()["state"] == "failed"

    press(dialog, "Clear")
    page.wait_for_url(re.compile("/grid$"))
    wait_for(lambda: first.show()["state"] == second.show()["state"] == "success", "the reruns")
    assert tries(first) == tries(second) == {"fetch": 1, "load": 2, "report": 1}
    assert tries(third)["load"] == tries(outside)["load"] == 1
    assert [run.command("clear", dry_run=True)["version"] for run in (first, outside)] == [2, 1]

    body = {"first": "2024-01-01", "last": "2024-01-03", "tasks": ["lod"]}
    refusal = cluster.request("POST", f"/dags/{probe.dag_id}/clear", body)
    assert refusal.status_code == 404 and "'load'" in refusal.text
