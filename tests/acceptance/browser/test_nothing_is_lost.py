"""The pages do what they said, keep what was not touched, and show all of a log."""

import pytest
from playwright.sync_api import expect
from support.browser import log_in, press
from support.command import states

FORM = """
    params = {"dataset": ["orders"], "reset": Param(5, type="integer"), "note": "hello"}
    with DAG(ID, params=params):
        step("only")
"""


def test_log_out_works_in_a_tab_from_an_earlier_login(page, cluster):
    log_in(page.context.new_page(), cluster)
    cookies = page.context.cookies()
    press(page, "Log out")
    expect(page.get_by_label("Token")).to_be_visible()
    page.context.add_cookies(cookies)
    assert "/login" in page.goto("/cluster").url


def test_a_poll_that_is_refused_during_log_out_leads_nowhere(page, cluster):
    def answer_after_a_refused_poll(route):
        answer = route.fetch()
        expect(page.locator("#connection")).to_contain_text("Not up to date")
        route.fulfill(response=answer)

    page.route("**/logout", answer_after_a_refused_poll)
    page.goto("/cluster")
    press(page, "Log out")
    page.wait_for_url(f"{cluster.url}/login")


def test_an_emptied_field_is_refused_and_a_second_click_starts_no_second_run(page, cluster, probe):
    probe.submit(cluster, FORM)
    page.goto(f"/dags/{probe.dag_id}/trigger")
    for name, text in (("dataset", "[]"), ("reset", "0")):
        page.get_by_label(name).fill("")
        press(page, "Trigger")
        expect(page.locator("form :invalid")).to_have_attribute("name", name)
        page.get_by_label(name).fill(text)
    page.get_by_label("note").fill("")

    # The run has been made, and its page does not come: a 204 leaves the form on the screen.
    page.route(f"{cluster.url}/dags/*/runs/*", lambda route: route.fulfill(status=204))
    # A handle, as a locator may wait for that page.
    button = page.get_by_role("button", name="Trigger").element_handle()
    with page.expect_request(f"{cluster.url}/dags/*/runs/*"):
        button.dblclick()
    assert button.evaluate("button => button.disabled")
    (run,) = cluster.runs(probe.dag_id)
    assert run["conf"] == {"dataset": [], "reset": 0, "note": ""}


def test_the_log_page_has_every_chunk(page, cluster, probe):
    body = """
        @task
        def talk():
            print("first words", flush=True)
            wait_while_held()
            print("last words")

        with DAG(ID):
            talk()
    """
    probe.hold("talk")
    run = probe.start(cluster, body)
    page.goto(f"{run.route}/tasks/talk/log")
    log = page.locator("#log")
    expect(log).to_contain_text("first words")
    # What a line a second leaves in 40 seconds.
    cluster.sql(
        """INSERT INTO log_chunks (instance_id, attempt, claim, position, data)
        SELECT i.id, 1, 'slow', n, convert_to('line ' || n || E'\\n', 'UTF8')
        FROM task_instances i JOIN runs r ON r.id = run_pk, generate_series(1, 40) n
        WHERE dag_id = %s AND task_id = 'talk' ORDER BY n""",
        probe.dag_id,
    )
    probe.release()
    expect(log).to_contain_text("last words")
    run.wait()
    lines = "".join(f"line {number}\n" for number in range(1, 41))
    for _ in ("live", "opened afterwards"):
        text = log.text_content()
        assert text.count("first words") == text.count(lines) == 1
        page.reload()


@pytest.fixture
def dialog(page):
    return page.get_by_role("dialog")


def test_a_task_that_fails_behind_the_dialog_is_shown_before_it_is_cleared(
    page, dialog, cluster, probe
):
    probe.fail("all")
    probe.hold("late")
    run = probe.start(cluster, 'with DAG(ID):\n    step("early"), step("late")')
    run.wait_for("early", state="failed")
    page.goto(run.route)
    press(page, "Clear run…")
    dialog.get_by_label("Only what failed").check()
    expect(dialog.locator("pre")).to_have_text("early")
    probe.release()
    run.wait()
    probe.stop_failing()
    press(dialog, "Clear")
    expect(dialog).to_contain_text("has changed since the preview")
    expect(dialog.locator("pre")).to_have_text("early\nlate")
    assert run.show()["state"] == "failed"
    press(dialog, "Clear")
    expect(page.locator("#run .badge")).to_have_text("success")


def test_dialogs_lead_to_newer_code_and_list_what_they_set_going(page, dialog, cluster, probe):
    probe.fail("load")
    (run := probe.start(cluster, 'with DAG(ID):\n    step("load") >> step("old")')).wait()
    probe.stop_failing()
    probe.submit(cluster, 'with DAG(ID):\n    step("load") >> step("renamed")')
    page.goto(f"{run.route}?task=load")
    expect(page.locator(".why")).to_contain_text("--downstream --latest")
    press(page, "Mark success…")
    expect(dialog.locator("pre")).to_have_text(["load", "old"])
    press(dialog, "Back")
    press(page, "Clear…")
    expect(dialog.get_by_label("newest code, version 2")).to_be_checked()
    expect(dialog.locator("pre")).to_have_text(["load\nrenamed", "renamed", "old"])
    press(dialog, "Clear")
    expect(page.locator("#run .badge")).to_have_text("success")
    assert states(run.show()) == {"load": "success", "renamed": "success"}


def test_cancel_names_the_teardowns_that_still_run_and_can_then_stop_them(
    page, dialog, cluster, probe
):
    body = """
        with DAG(ID):
            (up := step("up")) >> step("work") >> step("down").as_teardown(setups=up)
    """
    probe.hold("work", "down")
    run = probe.start(cluster, body)
    probe.wait_for("start", task="work")
    page.goto(run.route)
    press(page, "Cancel run")
    expect(dialog.locator("pre")).to_have_text(["work", "down"])
    press(dialog, "Cancel run")
    probe.wait_for("start", task="down")
    expect(page.locator("#heading .band")).to_contain_text("It ends when its teardowns have")
    press(page, "Stop teardowns")
    press(dialog, "Stop teardowns")
    expect(page.locator("#heading .band")).to_contain_text("The run failed: cancelled by admin")
