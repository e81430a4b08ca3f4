"""A night's work of someone on call, in the pages alone: in both browsers, and behind TLS."""

import secrets
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect
from support.bad_night import OF_THE_SHOP, BadNight
from support.browser import chromium, firefox, press
from support.certificates import write_certificate
from support.nginx import nginx, shipped_example
from support.ports import free_port


@pytest.fixture(scope="module")
def behind_tls(cluster, tmp_path_factory):
    """The address of one more server of the cluster, behind the shipped settings of nginx."""
    folder, port, server_port = tmp_path_factory.mktemp("proxy"), free_port(), free_port()
    url = f"https://127.0.0.1:{port}/orchestrator"
    cluster.start_other_server("proxied", server_port, ORCHESTRATOR_PUBLIC_URL=url)
    settings = shipped_example(write_certificate(folder / "tls.pem"), port, server_port)
    with nginx(folder, settings, port):
        yield url
    cluster.kill("proxied")


@pytest.fixture
def night(cluster, tmp_path):
    team = f"night_{secrets.token_hex(3)}"
    made = BadNight(cluster, tmp_path, team, f"{team}_")
    yield made.begin().go_on()
    made.end()


@pytest.fixture(params=["chromium behind TLS", "firefox"])
def page(request, cluster, night):
    launch = firefox if request.param == "firefox" else chromium
    base = request.getfixturevalue("behind_tls") if "TLS" in request.param else cluster.url
    faults = []
    with ExitStack() as stack:
        page = stack.enter_context(launch()).new_context(ignore_https_errors=True).new_page()
        page.on("pageerror", lambda event: faults.append(event))
        page.goto(f"{base}/")
        page.get_by_label("Token").fill(night.token)
        press(page, "Log in")
        yield page
    assert not faults


def finding(page, text):
    return page.locator(".findings > li", has_text=text)


def go_to(page, section):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()


def confirm(page, verb, *shown):
    dialog = page.locator("#dialog")
    for text in shown:
        expect(dialog).to_contain_text(text)
    press(dialog, verb)


def mend_the_outage(page, night):
    outage = finding(page, "ConnectionError: shop.example refused")
    expect(outage).to_contain_text("5 tasks in 3 DAGs, since")
    expect(outage).not_to_contain_text("Began with")  # the deploy changed another DAG's file
    outage.get_by_role("link", name="Log").click()
    failure = page.locator("#log .line", has_text="ConnectionError: shop.example refused")
    expect(failure.first).to_be_in_viewport()
    page.get_by_label("Search the log").fill("asking the shop")
    expect(page.get_by_label("Matches")).to_contain_text("1 of 1")
    go_to(page, "Overview")
    night.outage.unlink()
    for name in OF_THE_SHOP:
        night.cluster.trigger(night.prefix + name)
    expect(outage).to_contain_text("Worked again at")
    press(outage, "Rerun…")
    confirm(page, "Rerun", "This clears 8 tasks in 3 runs of 3 DAGs.", "download[2]")
    night.wait_until_green(*OF_THE_SHOP)
    expect(outage).to_have_count(0)


def mend_the_deploy(page, night):
    deploy = finding(page, "KeyError: 'net_amount'")
    expect(deploy).to_contain_text("Began with version 2 of analytics")
    deploy.get_by_role("link", name="KeyError").click()
    expect(page.locator("#onset tr.added")).to_contain_text('sale["net_amount"]')
    press(page, "Roll back to version 1…")
    confirm(page, "Roll back", f"Every DAG of {night.team}/analytics")
    expect(page.locator("#newer")).to_contain_text("version 3")
    press(page, "Rerun…")
    expect(page.get_by_label("Move the runs to the newest code")).to_be_checked()
    confirm(page, "Rerun", "add_up, publish")
    night.wait_until_green("revenue_report")
    expect(page.locator("main")).to_contain_text("No task of this group is failed any more")
    go_to(page, "Overview")


def give_up_what_is_stuck(page, night):
    stuck = finding(page, f"No worker serves the queue '{night.prefix}gpu'")
    stuck.get_by_role("link", name="train").click()
    expect(page.locator("#panel .why")).to_contain_text("no worker serves the queue")
    press(page, "Cancel run")
    confirm(page, "Cancel run", "train")
    assert night.runs["demand_forecast"].wait()["state"] == "failed"
    go_to(page, "Overview")
    expect(finding(page, "cancelled by")).to_be_visible()
    expect(page.locator("#late")).to_have_count(0)


def answer_the_question(page, night):
    finding(page, "Publish 214 new prices?").get_by_role("link", name="Answer…").click()
    page.get_by_role("radio", name="Approve").check()
    press(page, "Answer")
    night.wait_until_green("price_update")
    go_to(page, "Overview")
    expect(page.locator("#waiting")).to_have_count(0)


def look_into_what_is_slow(page, night):
    slow = finding(page, "Took 14 min")
    slow.get_by_role("link", name="rebuild").click()
    expect(page.locator("#panel")).to_contain_text("14 min")
    press(page.locator("#heading"), "Add note")
    page.locator("#dialog").get_by_label("Note").fill("The disk was full.")
    press(page.locator("#dialog"), "Save")
    expect(page.locator("#run-note")).to_contain_text("The disk was full.")


def make_up_for_lost_days(page, night):
    page.get_by_role("link", name="Backfill", exact=True).click()
    page.get_by_label("From", exact=True).fill("2024-01-02")
    page.get_by_label("To", exact=True).fill("2024-01-03")
    expect(page.locator("#dates-sum")).to_contain_text("2 dates: 2 new")
    press(page, "Start the backfill")
    expect(page.locator("#backfill-progress")).to_contain_text("2 of 2 runs have ended")


def leave_a_setting(page, night):
    go_to(page, "Cluster")
    page.get_by_role("link", name="Variables").click()
    expect(opener := page.get_by_text("New variable")).to_be_visible()
    if not page.locator("details.adding[open]").count():  # it is, on a cluster with no Variables
        opener.click()
    for name, text in (("key", f"{night.prefix}retries"), ("value", "5")):
        page.get_by_role("form", name="New").locator(f'[name="{name}"]').fill(text)
    press(page, "Add variable")
    expect(page.locator("#toast")).to_contain_text(f"Added the variable “{night.prefix}retries”")


def test_a_bad_night_is_worked_through_in_the_pages(page, night):
    mend_the_outage(page, night)
    mend_the_deploy(page, night)
    give_up_what_is_stuck(page, night)
    answer_the_question(page, night)
    expect(page.locator("#hidden")).to_contain_text("Green, but upload failed.")
    look_into_what_is_slow(page, night)
    make_up_for_lost_days(page, night)
    leave_a_setting(page, night)
