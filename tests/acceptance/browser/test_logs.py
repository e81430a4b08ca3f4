"""A log of any size opens at its failure, and can be paged, searched, filtered and saved."""

import re

import pytest
from playwright.sync_api import expect
from support.browser import press
from support.command import wait_for
from support.probe_bundle import ProbeBundle

BODY = """
    import logging

    def tidy_up(context):
        print("\\n".join(f"tidying {number}" for number in range(2000)))
        raise KeyError("the pager is down")

    @task(on_failure_callback=tidy_up)
    def long():
        for number in range(50_000):
            print(f"row {number}", "Needle" if number % 20_000 == 7 else "hay")
            if number == 25_000:
                logging.warning("the shop is slow")
        raise ValueError("no such <b>column</b>")

    @task
    def wide():
        print("x" * 3_000_000 + "needle" + "y" * 3_000_000, end="")
        raise OSError("too wide")

    @task
    def talk():
        print("first words", end="", flush=True)
        wait_while_held()
        print(" go on\\n" + "chatter\\n" * 5000 + "last words")

    with DAG(ID):
        long(), wide(), talk(), step("flaky", **AGAIN)
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    yield (made := ProbeBundle(tmp_path_factory.mktemp("logs")))
    made.release()


@pytest.fixture(scope="module")
def run(cluster, bundle):
    bundle.fail("flaky#1")
    (started := bundle.start(cluster, BODY)).wait()
    return started


def line(page, text):
    return page.locator("#log .line").filter(has_text=text)


def search(page, text, says):
    page.get_by_label("Search the log").fill(text)
    expect(page.get_by_label("Matches")).to_have_text(says)


@pytest.mark.parametrize("view", ["/tasks/long/log", "?task=long&tab=log"])
@pytest.mark.parametrize("width", [1400, 390])
def test_a_long_log_opens_at_its_failure(page, run, view, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(run.route + view)
    expect(line(page, "ValueError: no such <b>column</b>").first).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_scrolling_reads_on_in_both_directions_and_drops_what_is_far(page, run):
    def scroll_until(top, text):
        def has_come(log):
            return log.evaluate(
                "(log, [top, text]) => ((log.scrollTop = top), log.textContent.includes(text))",
                [top, text],
            )

        wait_for(lambda: has_come(page.locator("#log")), text)
        rows = [int(n) for n in re.findall(r"row (\d+)", page.locator("#log").text_content())]
        assert rows == list(range(rows[0], rows[-1] + 1)) and len(rows) <= 1500

    page.goto(f"{run.route}/tasks/long/log")
    scroll_until(0, "row 48000 ")
    press(page, "Start")
    expect(line(page, "row 0 ")).to_be_in_viewport()
    scroll_until(10**7, "row 2000 ")
    press(page, "End")
    expect(line(page, "KeyError: 'the pager is down'")).to_be_in_viewport()
    press(page, "Failure")
    expect(line(page, "ValueError: no such").first).to_be_in_viewport()


def test_a_search_counts_and_steps_through_the_whole_log(page, run):
    page.goto(f"{run.route}/tasks/long/log")
    search(page, "needle", "1 of 3 matches")
    expect(line(page, "row 7 Needle")).to_be_in_viewport()
    press(page, "Next match")
    for _ in ("as it is stepped to", "from its address"):
        expect(line(page, "row 20007 Needle").locator("mark")).to_be_in_viewport()
        expect(line(page, "row 20006 hay")).to_be_in_viewport()
        page.reload()
    expect(page.get_by_label("Matches")).to_have_text("2 of 3 matches")
    for _ in range(2):
        page.get_by_label("Search the log").press("Shift+Enter")
    expect(line(page, "row 40007 Needle")).to_be_in_viewport()
    search(page, "nowhere", "No matches")


def test_a_level_hides_the_rest_and_a_line_leads_back_to_its_place(page, run):
    page.goto(f"{run.route}?task=long&tab=log")
    page.get_by_label("Level").select_option("Warnings and errors")
    expect(line(page, "the shop is slow")).to_be_visible()
    expect(line(page, re.compile("hay|tidying"))).to_have_count(0)
    line(page, "the shop is slow").get_by_role("button").click()
    expect(line(page, "row 25000 hay")).to_be_in_viewport()
    page.get_by_label("Level").select_option("Errors")
    expect(line(page, "ValueError: no such").first).to_be_visible()
    expect(line(page, "the shop is slow")).to_have_count(0)


def test_one_huge_line_is_shown_in_parts_searched_and_saved_whole(page, run):
    page.goto(f"{run.route}/tasks/wide/log")
    expect(line(page, "OSError: too wide")).to_be_in_viewport()
    search(page, "xneedley", "1 of 1 match")
    expect(page.locator("#log mark").first).to_be_in_viewport()
    assert len(page.locator("#log").text_content()) < 700_000
    with page.expect_download() as saving:
        page.get_by_role("link", name="Download").click()
    assert saving.value.suggested_filename == f"{run.dag_id}.wide.try1.log"
    assert "x" * 3_000_000 + "needle" + "y" * 3_000_000 in saving.value.path().read_text()


def test_a_try_opens_as_that_try_with_its_own_outcome(page, run):
    page.goto(f"{run.route}/tasks/flaky/log")
    expect(page.locator("#log-heading .badge")).to_have_text("success")
    page.get_by_role("link", name="Try 1").click()
    expect(page.locator("#log-heading .badge")).to_have_text("failed")
    expect(line(page, "RuntimeError: told to fail")).to_be_in_viewport()

    page.goto(f"{run.route}/timeline")
    page.locator('tr:has([data-state="failed"])').get_by_role("link", name="flaky").click()
    expect(page.locator("#panel header .badge")).to_have_text("failed")
    expect(line(page, "began try 1")).to_be_visible()


def test_a_running_try_is_followed_and_searched_as_it_grows(page, cluster, bundle, run):
    bundle.hold("talk")
    page.goto(f"{run.route}/tasks/talk/log")
    run.command("clear", task="talk")
    expect(page.locator("#log")).to_have_text("first words", use_inner_text=True)
    searching = page.context.new_page()
    searching.goto(f"{run.route}/tasks/talk/log")
    search(searching, "words", "1 of 1 match")
    bundle.release()
    expect(searching.get_by_label("Matches")).to_have_text("1 of 2 matches")
    expect(line(page, "last words")).to_be_in_viewport()
    press(page, "Start")
    expect(line(page, "first words")).to_have_text("first words go on")
    run.wait()


@pytest.mark.parametrize("query", ["at=-1", "at=1e9", "level=loud", "q=" + "x" * 201, "after=-1"])
def test_a_bad_place_or_search_is_refused(cluster, run, query):
    assert cluster.page(f"{run.route}/tasks/long/log/lines?{query}").status_code == 422


@pytest.mark.parametrize("name", ["at", "after", "before", "block"])
def test_a_place_past_the_end_is_the_end(cluster, run, name):
    assert cluster.page(f"{run.route}/tasks/long/log/lines?q=%00&{name}={2**40}").ok
