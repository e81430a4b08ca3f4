"""The panel lists every item, says what is to be done, and keeps a task's history and notes."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import log_in, press
from support.probe_bundle import ProbeBundle

BODY = """
    from airflow.providers.standard.operators.empty import EmptyOperator as Empty

    with DAG(ID):
        step("fetch") >> step("load")
    with DAG(ID + "_mapped"):
        steps("item", 2)
    with DAG(ID + "_branch"):
        task.branch(lambda: 1 / 0, task_id="choose")() >> [Empty(task_id="a"), Empty(task_id="b")]
"""


@pytest.fixture(scope="module")
def submitted(cluster, tmp_path_factory):
    (made := ProbeBundle(tmp_path_factory.mktemp("panel"))).submit(cluster, BODY)
    return made


@pytest.fixture
def bundle(submitted):
    yield submitted
    submitted.release()
    submitted.stop_failing()


@pytest.fixture
def start(cluster, bundle):
    def run_of(kind=""):
        (run := cluster.trigger(bundle.dag_id + kind)).wait()
        return run

    return run_of


@pytest.fixture
def panel(page):
    return page.locator("#panel")


@pytest.fixture
def dialog(page):
    return page.get_by_role("dialog")


def test_every_mapped_item_can_be_reached_by_page_or_by_state(page, panel, cluster, start):
    run = start("_mapped")
    cluster.sql(
        """INSERT INTO task_instances (run_pk, task_id, map_index, state, max_tries, tries,
          reschedules, delay)
        SELECT id, 'item', n, CASE n WHEN 555 THEN 'skipped' ELSE 'success' END, 0, 0, 0, 0
        FROM runs, generate_series(2, 599) n WHERE dag_id = %s AND run_id = %s""",
        *run.ids,
    )
    page.goto(f"{run.route}?task=item")
    for first in range(1, 500, 100):
        expect(panel).to_contain_text(f"{first} to {first + 99} of 600")
        press(panel, "Next")
    page.reload()
    expect(panel.get_by_role("link", name="item[599]")).to_be_visible()
    expect(panel.get_by_role("button", name="Next")).to_be_disabled()
    press(panel, "1 skipped")
    expect(panel.locator("#instances a")).to_have_text(["item[555]"])


def test_a_task_below_one_that_was_cleared_alone_says_that_it_needs_clearing(page, bundle, start):
    bundle.fail("fetch#1")
    (run := start()).command("clear", task="fetch", downstream=False)
    run.wait()
    page.goto(f"{run.route}?task=load")
    expect(page.locator(".why")).to_contain_text(
        "load was not cleared with it, so it needs clearing"
    )
    expect(page.locator(".why")).not_to_contain_text("fetch failed")


def test_marking_a_failed_branch_says_that_every_path_runs(page, dialog, start):
    page.goto(f"{(run := start('_branch')).route}?task=choose")
    press(page, "Mark success…")
    expect(dialog).to_contain_text("a mark chooses no path, so all of them run: a and b")
    press(dialog, "Mark")
    for arm in "ab":
        run.wait_for(arm, state="success")


def test_marking_a_task_of_a_cancelled_run_says_that_nothing_below_runs(
    page, dialog, cluster, bundle
):
    bundle.hold("fetch")
    (run := cluster.trigger(bundle.dag_id)).wait_for("fetch", state="running")
    run.command("cancel")
    page.goto(f"{run.route}?task=fetch")
    press(page, "Mark success…")
    expect(dialog).to_contain_text("Still failed below it, and not run again: load.")
    expect(dialog).to_contain_text("Nothing else runs, and the run ends as failed.")
    press(dialog, "Mark")
    run.wait_for("fetch", state="success")
    assert run.wait()["state"] == "failed"


@pytest.mark.parametrize(("kind", "task"), [("", "fetch"), ("_mapped", "item")])
def test_a_history_has_a_point_for_each_run_that_leads_to_it(
    page, panel, bundle, start, kind, task
):
    bundle.fail("all")
    failed = start(kind)
    bundle.stop_failing()
    page.goto(f"{start(kind).route}?task={task}")
    press(panel, "History")
    chart = panel.locator("svg.history")
    for figure in ("Duration", "Tries", "Peak memory"):
        expect(chart).to_contain_text(figure)
    point = chart.get_by_role("link", name=failed.run_id)
    expect(point).to_contain_text(re.compile(r"failed, [\d.]+ m?s, 1 try, \d+ MB"))
    expect(point.locator("use")).to_have_attribute("href", "#sign-failed")
    point.click()
    expect(page.locator("#run")).to_contain_text(failed.run_id)
    expect(point).to_have_attribute("aria-current", "true")


@pytest.mark.parametrize(("place", "note"), [("#heading", "#run-note"), ("#panel", "#task-note")])
def test_a_note_is_written_changed_and_removed(page, dialog, cluster, start, place, note):
    page.goto(f"{(run := start('_mapped')).route}?task=item&index=1")
    within, field = page.locator(place), dialog.get_by_label("Note")

    def stored():
        return (run.show() if place == "#heading" else run.task("item", map_index=1)).get("note")

    press(within, "Add note")
    field.fill("x" * 1001)
    press(dialog, "Save")
    expect(dialog.locator("output")).to_contain_text("1,000")
    expect(field).to_have_value("x" * 1001)
    field.fill('<b>"late"</b>\nagain')
    press(dialog, "Save")
    expect(page.locator(f"{note} pre")).to_have_text('<b>"late"</b>\nagain')
    press(within, "Edit note")
    expect(field).to_have_value('<b>"late"</b>\nagain')
    field.fill("mended")
    press(dialog, "Save")
    expect(page.locator(f"{note} pre")).to_have_text("mended")
    assert stored() == "mended"
    press(within, "Remove note")
    press(dialog, "Remove")
    expect(page.locator(note)).to_have_count(0)
    assert stored() is None


def test_a_viewer_reads_notes_and_is_offered_no_change(anonymous_page, cluster, bundle, start):
    cluster.api("PUT", f"{(run := start()).route}/note", {"note": "known"})
    page = log_in(anonymous_page, cluster, cluster.new_token(bundle.dag_id, "viewer"))
    page.goto(f"{run.route}?task=fetch")
    expect(page.locator("#panel")).to_contain_text("Attempts")
    expect(page.locator("#run-note")).to_contain_text("known")
    expect(page.get_by_role("button", name="note")).to_have_count(0)


def test_each_attempt_leads_to_the_code_that_it_ran(page, panel, cluster, bundle, start):
    run = start()
    bundle.submit(cluster, f"{BODY}    # mended\n")
    run.command("clear", task="load", latest=True)
    run.wait()
    page.goto(f"{run.route}?task=load")
    versions = panel.get_by_role("link", name="version")
    expect(versions).to_have_text(["version 2", "version 1"])
    versions.first.click()
    expect(page.locator("main")).to_contain_text("# mended")


def test_a_task_that_has_run_has_the_command_that_replays_it(page, panel, bundle, start):
    bundle.fail("load")
    run = start()
    for task in ("fetch", "load"):
        page.goto(f"{run.route}?task={task}")
        (command := panel.locator("code", has_text="tasks replay")).click()
        expected = f"orchestrator tasks replay {run.dag_id} {run.run_id} {task}"
        expect(command).to_have_text(expected)
        assert page.evaluate("getSelection().toString()") == expected


def test_on_a_phone_the_panel_has_the_whole_screen(page, panel, start):
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto(start().route)
    page.locator('.box[data-id="load"]').click()
    for tab in ("XCom", "History", "Details"):
        press(panel, tab)
        expect(panel.get_by_role("button", name=tab)).to_have_attribute("aria-current", "page")
        assert panel.locator(".contents").evaluate("e => e.scrollWidth <= e.clientWidth")
    assert panel.bounding_box() == {"x": 0, "y": 0, "width": 390, "height": 700}
    press(panel, "Close")
    expect(page.get_by_role("button", name="Clear run…")).to_be_in_viewport()
