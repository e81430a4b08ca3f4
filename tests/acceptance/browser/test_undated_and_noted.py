from playwright.sync_api import expect
from support.command import write

CODE = """
    from airflow.sdk import DAG, task

    with DAG("browsed_undated"):
        task(lambda: 1, task_id="only")()
"""


def test_a_run_is_triggered_with_no_date_and_shows_its_notes_as_text(page, cluster, tmp_path):
    cluster.submit(write(tmp_path / "browsed_undated.py", CODE))
    page.goto("/dags/browsed_undated/trigger")
    page.get_by_label("No logical date").check()
    page.get_by_role("button", name="Trigger").click()
    expect(page.locator("#run")).to_contain_text("no logical date")
    (listed,) = cluster.runs("browsed_undated")
    assert (listed["logical_date"], listed["triggered_by"]) == (None, "ui")

    (run := cluster.run("browsed_undated", listed["run_id"])).wait()
    cluster.api("PUT", f"{run.route}/note", {"note": "<b>late</b>\nsecond line"})
    cluster.api("PUT", f"{run.route}/tasks/only/note", {"note": "<i>slow</i>"})
    expect(page.locator("#run-note")).to_contain_text("<b>late</b>")
    page.goto(f"{run.route}?task=only")
    expect(page.locator("#task-note")).to_contain_text("<i>slow</i>")
