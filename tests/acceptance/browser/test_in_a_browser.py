import re

import pytest
from playwright.sync_api import expect
from support.browser import log_in, press, type_over
from support.command import wait_for

BRANCHING = """
    from airflow.sdk import Label

    with DAG(ID):
        with TaskGroup("extract") as extract:
            step("orders")
            with TaskGroup("partners"):
                step("acme"), step("globex")
        choose = task.branch(lambda: "incremental", task_id="choose_route")()
        full, incremental = step("full_reload"), step("incremental")
        extract >> choose >> Label("rebuild") >> full
        choose >> incremental
        [full, incremental] >> step("publish")
        steps("check", 3)
"""
MARKUP = '<img src=x onerror="window.hacked = true"><b id="injected">bold</b>'


def box(page, name):
    return page.locator(f'.box[data-id="{name}"]')


def test_a_token_logs_in_and_leads_to_the_page_that_was_asked_for(anonymous_page, cluster):
    anonymous_page.goto("/cluster")
    for token in ("wrong", cluster.token):
        anonymous_page.get_by_label("Token").fill(token)
        press(anonymous_page, "Log in")
        if token == "wrong":
            expect(anonymous_page.get_by_role("alert")).to_contain_text(
                "unknown, expired or revoked"
            )
    expect(anonymous_page.get_by_role("cell", name="w1", exact=True)).to_be_visible()
    assert re.fullmatch("(zone=[^;]*)?", anonymous_page.evaluate("document.cookie"))
    press(anonymous_page, "Log out")
    expect(anonymous_page.get_by_label("Token")).to_be_visible()
    assert "/login" in anonymous_page.goto("/cluster").url


def test_no_control_shows_before_it_works(page):
    held = []
    page.route("**/frame.js", lambda route: held.append(route))
    page.goto("/cluster/connections", wait_until="commit")
    wait_for(lambda: page.locator("#toast").count() and held, "the page, without one script")
    assert not page.locator("button:visible, input:visible").count()
    held[0].continue_()
    press(page, "Log out")
    expect(page.get_by_label("Token")).to_be_visible()


def test_without_scripts_a_page_can_be_read_and_keeps_secrets_out_of_the_address(browser, cluster):
    with browser.new_context(base_url=cluster.url, java_script_enabled=False) as context:
        page = log_in(context.new_page(), cluster)
        page.goto("/cluster/variables?new=")
        for name in ("key", "value"):
            page.locator(f'main [name="{name}"]').fill("secret")
        press(page, "Add variable")
        assert page.url == f"{cluster.url}/cluster/variables?new="


def test_a_run_is_triggered_from_its_params_and_its_states_change_without_a_reload(
    page, cluster, probe
):
    body = """
        params = {
            "rows": Param(5, type="integer"),
            "mode": Param("fast", enum=["fast", "slow"]),
            "note": Param(None, type=["null", "string"]),
            "code": Param("a", type="string", maxLength=3),
            "dry": False,
            "big": [2**70],
        }
        with DAG(ID, params=params):
            step("first") >> step("second")
    """
    probe.hold("first")
    probe.submit(cluster, body)
    page.goto("/dags")
    page.get_by_label("Search").fill(probe.dag_id)
    expect(page.locator("#dags tbody tr")).to_have_count(1)
    page.get_by_label(f"Trigger {probe.dag_id}").click()
    type_over(page.get_by_label("rows"), "7")
    page.get_by_label("mode").select_option("slow")
    page.get_by_label("dry").check()
    page.get_by_label("code").fill("too long")
    press(page, "Trigger")
    expect(page.locator("output")).to_contain_text("The param 'code' is not valid")
    page.get_by_label("code").fill("007")
    press(page, "Trigger")

    expect(box(page, "first")).to_have_attribute("data-state", "running")
    expect(box(page, "second")).to_have_attribute("data-state", "pending")
    page.evaluate("window.sameDocument = true")
    probe.release()
    expect(box(page, "second")).to_have_attribute("data-state", "success")
    expect(page.locator("#run .badge")).to_have_text("success")
    assert page.evaluate("window.sameDocument")
    conf = {"rows": 7, "mode": "slow", "note": None, "code": "007", "dry": True, "big": [2**70]}
    assert cluster.runs(probe.dag_id)[0]["conf"] == conf


def test_groups_fold_paths_light_up_and_the_address_keeps_the_view(page, cluster, probe):
    (run := probe.start(cluster, BRANCHING)).wait()
    page.goto(run.route)
    expect(box(page, "check")).to_contain_text("3 success")
    expect(page.locator(".edge-label")).to_have_text("rebuild")

    box(page, "incremental").hover()
    lit = page.locator(".box.lit").evaluate_all("boxes => boxes.map(box => box.dataset.id)")
    above = {"extract.orders", "extract.partners.acme", "extract.partners.globex", "choose_route"}
    assert set(lit) == above | {"incremental", "publish"}

    press(page, "extract.partners")
    expect(box(page, "extract.partners")).to_contain_text("2 success")
    press(page, "extract")
    expect(box(page, "extract")).to_contain_text("3 success")
    page.reload()
    box(page, "extract").press("Enter")
    expect(box(page, "extract.orders")).to_be_visible()
    expect(box(page, "extract.partners.acme")).to_have_count(0)
    box(page, "extract.partners").click()
    expect(box(page, "extract.partners.acme")).to_be_visible()

    before = box(page, "publish").bounding_box()
    page.mouse.move(before["x"] + 20, before["y"] + 20)
    page.mouse.down()
    page.mouse.move(before["x"] - 80, before["y"] + 20, steps=2)
    page.mouse.up()
    assert box(page, "publish").bounding_box()["x"] == pytest.approx(before["x"] - 100, abs=2)
    expect(page.locator("#panel")).to_be_hidden()
    press(page, "Zoom in")
    assert box(page, "publish").bounding_box()["width"] > before["width"] * 1.2


def test_a_skipped_join_is_flagged_everywhere_and_explained_in_the_graph_and_the_grid(
    page, cluster, probe
):
    (run := probe.start(cluster, BRANCHING)).wait()
    for path in (f"/dags?search={probe.dag_id}", f"/dags/{probe.dag_id}/runs", run.route):
        page.goto(path)
        expect(page.get_by_text("but the join publish was skipped")).to_be_visible()
    box(page, "publish").click()
    expect(page.locator(".why p")).to_have_text(
        [
            "publish was skipped: its rule all_success needs every upstream task to succeed, and "
            "full_reload was skipped because choose_route chose incremental.",
            "To run after either path, use none_failed_min_one_success.",
        ]
    )

    page.get_by_role("link", name="Grid").click()
    expect(page.locator('.bars a[data-state="flagged"]')).to_have_count(1)
    row, squares = (page.locator(s).bounding_box() for s in ('[title="publish"]', "#squares"))
    page.mouse.click(squares["x"] + 10, row["y"] + 8)
    expect(page.locator(".why")).to_contain_text("publish was skipped")
    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_be_hidden()
    page.keyboard.press("ArrowUp")
    page.keyboard.press("Enter")
    expect(page.locator("#panel h2")).to_have_text(re.compile("full_reload|incremental"))


def test_a_log_grows_as_it_is_written_and_markup_stays_text(page, cluster, probe):
    body = f"""
        from airflow.sdk import Label

        @task(doc_md={MARKUP!r}, task_display_name={MARKUP[-25:]!r})
        def talk():
            print({MARKUP!r}, flush=True)
            wait_while_held()
            print("the last line")
            return {MARKUP!r}

        with DAG(ID, description={MARKUP!r}, doc_md={MARKUP!r}, tags=[{MARKUP!r}]):
            talk() >> Label({MARKUP[-25:]!r}) >> step("after")
    """

    def shows_as_text(place):
        expect(place).to_contain_text(MARKUP)
        assert page.locator("#injected").count() == 0 and not page.evaluate("window.hacked")

    probe.hold("talk")
    run = probe.start(cluster, body)
    page.goto(run.route)
    box(page, "talk").click()
    shows_as_text(page.locator("#panel .markdown"))
    press(page, "Log")
    shows_as_text(page.get_by_label("Log", exact=True))
    probe.release()
    expect(page.get_by_label("Log", exact=True)).to_contain_text("the last line")
    press(page, "XCom")
    shows_as_text(page.locator("#panel .value"))
    for path in (
        f"{run.route}/tasks/talk/log",
        f"{run.route}/code",
        f"/dags?search={probe.dag_id}",
    ):
        page.goto(path)
        shows_as_text(page.locator("main"))


def test_clear_and_mark_show_what_they_touch_before_they_do_it(page, cluster, probe):
    probe.fail("second")
    body = 'with DAG(ID):\n    step("first") >> step("second") >> step("third")'
    (run := probe.start(cluster, body)).wait()
    probe.stop_failing()
    page.goto(f"{run.route}?task=second")
    dialog = page.get_by_role("dialog")
    press(page, "Clear…")
    expect(dialog.locator("pre")).to_have_text("second\nthird")
    dialog.get_by_label("And every task below it").uncheck()
    expect(dialog).to_contain_text("This touches 1 task.")
    press(dialog, "Back")
    assert run.show()["state"] == "failed"

    press(page, "Clear…")
    press(dialog, "Clear")
    expect(box(page, "third")).to_have_attribute("data-state", "success")
    expect(page.locator("#panel")).to_contain_text("Try 2")
    box(page, "third").click()
    expect(page.locator("#panel h2")).to_have_text("third")
    press(page, "failed…")
    press(dialog, "Mark")
    expect(page.locator(".why")).to_contain_text("marked failed by admin")


def test_a_viewer_may_look_and_is_refused_the_rest(anonymous_page, cluster, probe):
    (run := probe.start(cluster, 'with DAG(ID):\n    step("only")')).wait()
    page = log_in(anonymous_page, cluster, cluster.new_token(probe.dag_id, "viewer"))
    page.goto(f"{run.route}?task=only")
    expect(page.locator("#panel h2")).to_have_text("only")
    expect(page.get_by_role("button", name="Clear")).to_have_count(0)
    expect(page.get_by_role("link", name="Trigger")).to_have_count(0)
    expect(page.get_by_role("switch")).to_be_disabled()
    page.goto(f"/dags/{probe.dag_id}/trigger")
    expect(page.get_by_role("button", name="Trigger")).to_be_disabled()
    page.locator("form[data-route]").evaluate("form => form.requestSubmit()")
    expect(page.locator("output")).to_contain_text("That needs the role operator")
    assert len(cluster.runs(probe.dag_id)) == 1
    assert page.goto("/cluster/tokens").status == 403
    expect(page.get_by_role("alert")).to_contain_text("needs the role admin")


def test_the_switch_asks_before_a_catch_up(page, cluster, probe):
    body = """
        dates = {"start_date": datetime(2024, 1, 1), "end_date": datetime(2024, 1, 3)}
        with DAG(ID, schedule="@daily", catchup=True, **dates):
            step("only")
    """
    probe.submit(cluster, body)
    page.goto(f"/dags/{probe.dag_id}/grid")
    page.get_by_role("switch").click()
    expect(page.get_by_role("dialog")).to_contain_text("3 runs start at once")
    press(page, "Switch on")
    expect(page.locator('.bars a[data-state="success"]')).to_have_count(3)
    page.get_by_role("switch").click()
    expect(page.get_by_role("switch")).not_to_be_checked()
