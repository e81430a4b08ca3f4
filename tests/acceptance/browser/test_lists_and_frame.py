"""The lists of DAGs and runs, and what surrounds every page."""

import secrets
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from support.browser import log_in, press
from support.command import write

TEAM = f"lists_{secrets.token_hex(3)}"
FLAKY, CALM = f"{TEAM}_quarter_hourly", f"{TEAM}_calm"
LONG = [f"{TEAM}_{'warehouse_' * 3}{middle}_{'x' * 32}" for middle in ("north", "south")]
DAGS = f"""
    from airflow.sdk import DAG, task

    with DAG({FLAKY!r}, dag_display_name="Überweisungen der Kasse", tags=["ledger"]):
        @task
        def post(dag_run=None):
            assert not dag_run.conf.get("fail")
        post()
    for dag_id in {[CALM, *LONG]!r}:
        globals()[dag_id] = DAG(dag_id, description="y" * 200)
"""
START = datetime(2024, 3, 5, 1, tzinfo=UTC)


@pytest.fixture(scope="module", autouse=True)
def history(cluster, tmp_path_factory):
    """Eight failed runs, and then ten that succeed."""
    token = cluster.new_token(TEAM, "operator", team=TEAM)
    cluster.client(token)("submit", write(tmp_path_factory.mktemp("lists") / "lists.py", DAGS))
    dates = [(START + timedelta(minutes=15 * n)).isoformat() for n in range(18)]
    runs = [
        cluster.trigger(FLAKY, {"fail": n < 8}, logical_date=date, run_id=f"run_{n}")
        for n, date in enumerate(dates)
    ]
    for run in (*runs, cluster.trigger(LONG[0])):
        run.wait()


def rows(page):
    return page.locator("main tbody tr")


def test_a_dag_that_failed_at_night_stands_out_behind_ten_green_runs(page):
    page.goto(f"/dags?team={TEAM}")
    expect(rows(page).first).to_contain_text(CALM)
    page.get_by_label("Order").select_option("Most failed first")
    expect(rows(page).first).to_contain_text("8 failed in 24 h")
    expect(rows(page).first.locator('.strip [data-state="success"]')).to_have_count(10)
    page.locator("#failing").get_by_role("link", name="1 DAG").click()
    expect(rows(page)).to_have_count(1)
    page.get_by_role("link", name="8 failed in 24 h").click()
    expect(rows(page)).to_have_count(8)
    page.get_by_role("link", name="success 10").click()
    expect(rows(page)).to_have_count(10)
    page.goto(f"/runs?team={TEAM}")
    page.get_by_role("link", name="failed 8").click()
    page.get_by_role("searchbox").fill("RUN_3 post")
    expect(rows(page)).to_have_count(1)


def test_the_latest_run_is_given_by_when_it_ran_and_any_known_word_finds_a_dag(page):
    page.goto(f"/dags?team={TEAM}")
    for words in ("überweisungen", "LEDGER", "hourly kasse"):
        page.get_by_role("searchbox").fill("no such word")
        expect(page.get_by_text("No DAG matches")).to_be_visible()
        page.get_by_role("searchbox").fill(words)
        expect(rows(page)).to_have_count(1)
    expect(page.get_by_role("columnheader", name="Latest run started")).to_be_visible()
    expect(rows(page)).not_to_contain_text("2024")


def test_long_ids_are_shown_whole_and_push_no_column_out_of_view(page):
    page.set_viewport_size({"width": 1100, "height": 700})
    for address in (f"/dags?team={TEAM}", f"/runs?team={TEAM}"):
        page.goto(address)
        expect(page.get_by_role("link", name=LONG[0], exact=True)).to_be_visible()
        assert page.locator("main .card").evaluate("card => card.scrollWidth <= card.clientWidth")


def test_an_offset_past_the_end_gives_the_last_page(page):
    page.goto(f"/dags/{FLAKY}/runs?limit=5&offset=5000")
    expect(rows(page)).to_have_count(3)
    page.get_by_role("link", name="Newer").click()
    expect(page.locator(".pager")).to_contain_text("11 to 15 of 18")
    page.goto(f"/dags?team={TEAM}&limit=3&offset=5000")
    expect(rows(page)).to_have_count(1)


def test_times_are_in_the_zone_of_the_device_until_the_reader_picks_another(browser, cluster):
    with browser.new_context(base_url=cluster.url, timezone_id="America/New_York") as context:
        page = log_in(context.new_page(), cluster)
        expect(page.locator("#zone")).to_have_text("Times in America/New York")
        page.goto(f"/dags/{FLAKY}/runs?search=run_0")
        expect(rows(page)).to_contain_text("2024-03-04 20:00:00")
        page.locator("#zone").click()
        page.locator("#dialog").get_by_label("Time zone").select_option("Asia/Tokyo")
        press(page, "Save")
        expect(rows(page)).to_contain_text("2024-03-05 10:00:00")
        page.reload()
        expect(page.locator("#zone")).to_have_text("Times in Asia/Tokyo")


def test_no_page_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    of_dag = ("", "/grid", "/runs", "/timeline", "/code", "/trigger")
    of_cluster = ("", "/variables", "/connections", "/tokens", "/audit")
    for address in (
        *("/", f"/dags?team={TEAM}", "/runs", "/backfills", "/approvals", "/assets"),
        *(f"/dags/{LONG[0]}{view}" for view in of_dag),
        *(f"/cluster{part}" for part in of_cluster),
        *(f"/dags/{FLAKY}/runs/run_0/tasks/post/log", "/api/v1/docs"),
    ):
        assert page.goto(address).ok, address
        expect(page.get_by_role("button", name="Log out")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), address
    page.get_by_role("navigation", name="Sections").get_by_role("link", name="Overview").click()
    expect(page.get_by_role("heading", name="Overview")).to_be_visible()


def test_being_offline_is_said_in_a_plain_sentence_until_it_is_over(page):
    page.goto(f"/dags/{FLAKY}/runs")
    page.context.set_offline(True)
    expect(page.locator("#connection")).to_have_text("Not up to date. This device is offline.")
    page.get_by_role("switch").click()
    expect(page.locator("#toast")).to_have_text("This device is offline.")
    page.context.set_offline(False)
    expect(page.locator("#connection")).to_be_hidden()
