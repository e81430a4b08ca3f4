"""The graph, the grid and the timeline tell the truth about a run, and keep the reader's place."""

import re
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect
from support.browser import press
from support.probe_bundle import ProbeBundle

IS_NOT_CUT_OFF = "e => e instanceof SVGElement || !e.clientWidth || e.scrollWidth <= e.clientWidth"
REGIONS = ("emea", "apac", "amer")
LONG = "load_warehouse_customer_table_for_region_{}_partition_daily_incremental_refresh"
BODY = f"""
    from airflow.providers.standard.operators.empty import EmptyOperator as Empty

    with DAG(ID + "_timed"):
        step("first", None, 0.5) >> step("second")
    with DAG(ID + "_single", max_active_tasks=1):
        step("slow", None, 0.5, priority_weight=9), step("quick")
    with DAG(ID + "_pooled"):
        step("slow", None, 0.5, priority_weight=9, pool=ID), step("quick", pool=ID)
    with DAG(ID + "_chain"):
        chain(*(Empty(task_id=f"step_{{number}}") for number in range(12)))
    with DAG(ID + "_grouped"):
        with TaskGroup("outer") as outer, TaskGroup("inner"):
            Empty(task_id="hidden")
        outer >> Empty(task_id="last")
    with DAG(ID + "_long_" + "name_of_many_words_" * 4):
        [Empty(task_id={LONG!r}.format(region)) for region in {REGIONS!r}]
"""


@pytest.fixture(scope="module")
def start(cluster, tmp_path_factory):
    bundle = ProbeBundle(tmp_path_factory.mktemp("views"))
    cluster.api("PATCH", "/pools", {bundle.dag_id: {"slots": 1}})
    bundle.submit(cluster, BODY)

    def run_of(kind, **body):
        (run := cluster.trigger(f"{bundle.dag_id}_{kind}", **body)).wait()
        return run

    return run_of


def box(page, name):
    return page.locator(f'.box[data-id="{name}"]')


def move_into_the_past(cluster, run):
    mine = "SELECT i.id FROM task_instances i JOIN runs r ON r.id = run_pk WHERE dag_id = %s"
    earlier = ", ".join(
        f"{at}_at = {at}_at - interval '8 min'" for at in ("queued", "started", "ended")
    )
    cluster.sql(f"UPDATE attempts SET {earlier} WHERE instance_id IN ({mine})", run.dag_id)
    cluster.sql(f"UPDATE task_instances SET {earlier} WHERE id IN ({mine})", run.dag_id)
    cluster.sql(f"UPDATE runs SET {earlier} WHERE dag_id = %s", run.dag_id)


def seconds_in(locator, lead):
    number, unit = re.search(rf"{lead} ([\d.]+) (ms|s|min)", locator.inner_text()).groups()
    return float(number) * {"ms": 0.001, "s": 1, "min": 60}[unit]


def test_the_time_before_a_mark_or_a_clear_is_neither_work_nor_a_wait(page, cluster, start):
    run = start("timed")
    for action, body in (("mark", {"state": "failed"}), ("clear", {}), ("clear", {})):
        move_into_the_past(cluster, run)
        run.command(action, task="second", **body)
        run.wait()
        page.goto(f"{run.route}/timeline")
        expect(page.locator("#reopened")).to_be_visible()
        assert 0.5 <= seconds_in(page.locator("#run"), "took") < 120
        assert seconds_in(page.locator("#timeline"), "ran for") >= 0.5
        assert seconds_in(page.locator("#timeline"), "waited for") < 120
        expect(page.locator("#timeline")).not_to_contain_text(" min")
    page.get_by_role("link", name="Grid").click()
    assert 0.5 <= seconds_in(page.locator(".corner"), "Longest run:") < 120


@pytest.mark.parametrize("kind", ["single", "pooled"])
def test_the_task_that_held_the_slot_is_on_the_critical_path(page, start, kind):
    page.goto(f"{start(kind).route}/timeline")
    expect(page.locator("tr.critical a")).to_have_count(2)
    expect(page.get_by_role("row").filter(has_text="quick")).to_contain_text("the slot of slow")


def test_tasks_that_need_no_worker_are_in_the_timeline(page, start):
    page.goto(f"{start('chain').route}/timeline")
    expect(page.locator(".timeline [data-task]")).to_have_count(12)
    expect(page.get_by_text("Nothing has run")).to_have_count(0)


@pytest.mark.parametrize("width", [1400, 390])
def test_long_ids_that_differ_in_the_middle_are_told_apart(page, start, width):
    run = start("long_" + "name_of_many_words_" * 4)
    page.set_viewport_size({"width": width, "height": 800})
    views = {
        run.route: ".box text:not(.caption)",
        f"/dags/{run.dag_id}/grid": ".names .clip",
        f"{run.route}/timeline": ".timeline .id",
    }
    for address, labels in views.items():
        page.goto(address)
        for region in REGIONS:
            expect(label := page.locator(labels).filter(has_text=region)).to_be_in_viewport()
            assert label.evaluate(IS_NOT_CUT_OFF)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("#main").bounding_box()["height"] > 400
    expect(page.locator(".timeline .work").first).to_be_in_viewport()


def test_the_grid_keeps_the_chosen_run_and_its_square_in_view(page, cluster, start):
    oldest = start("chain")
    *_, chosen, latest = [cluster.trigger(oldest.dag_id) for _ in range(30)]
    latest.wait()
    page.set_viewport_size({"width": 1000, "height": 800})
    page.goto(f"/dags/{oldest.dag_id}/grid")
    squares = page.locator("#squares").bounding_box()
    page.mouse.click(squares["x"] + squares["width"] - 33, squares["y"] + 8)
    expect(page.locator("#panel")).to_contain_text(chosen.run_id)
    expect(page.locator("#cursors .chosen")).to_be_in_viewport(ratio=0.99)
    for view in ("Timeline", "Grid", "Code"):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator('.tabs > [aria-current="page"]')).to_have_text(view)
        expect(page.locator("#run")).to_contain_text(chosen.run_id)

    for query in (urlencode({"run": oldest.run_id}), "offset=9999"):
        page.goto(f"/dags/{oldest.dag_id}/grid?limit=20&{query}")
        expect(page.locator(".bars a").filter(has_text=oldest.run_id)).to_be_in_viewport()


def test_a_search_and_an_upstream_link_open_the_groups_around_a_task(page, start):
    closed = f"{start('grouped').route}?groups=closed"
    page.goto(closed)
    page.get_by_label("Find a task").fill("HIDD")
    expect(box(page, "outer.inner.hidden")).to_have_class(re.compile("lit"))

    page.goto(closed)
    box(page, "last").click()
    page.locator("#panel").get_by_role("link", name="outer.inner.hidden").click()
    expect(box(page, "outer.inner.hidden")).to_have_class(re.compile("selected"))
    press(page, "outer")
    expect(box(page, "outer")).to_be_visible()


def test_the_panel_keeps_the_zoom_and_holds_the_run_only_while_it_is_open(page, start):
    first = start("chain")
    page.set_viewport_size({"width": 1700, "height": 800})
    page.goto(f"/dags/{first.dag_id}")
    width = box(page, "step_10").bounding_box()["width"]
    box(page, "step_10").click()
    expect(page.locator("#panel")).to_contain_text(first.run_id)
    expect(box(page, "step_10")).to_be_in_viewport(ratio=0.99)
    assert box(page, "step_10").bounding_box()["width"] == pytest.approx(width, abs=2)

    second = start("chain")
    expect(page.locator(".strip a").last).to_have_attribute("title", f"{second.run_id}: success")
    expect(page.locator("#run")).to_contain_text(first.run_id)
    press(page, "Close")
    expect(page.locator("#run")).to_contain_text(second.run_id)
