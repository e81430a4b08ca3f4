import os

import pytest
from playwright.sync_api import expect
from support.browser import chromium, firefox, log_in

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    launch = {"chromium": chromium, "firefox": firefox}[os.getenv("BROWSER_UNDER_TEST", "chromium")]
    with launch() as running:
        yield running


@pytest.fixture
def team(probe):
    return probe.dag_id


@pytest.fixture
def operator(cluster, team):
    return cluster.new_token(team, "operator")


@pytest.fixture
def anonymous_page(browser, cluster):
    """A page that must raise no error, break no policy and ask no other server."""
    faults = []
    with browser.new_context(base_url=cluster.url) as context:
        page = context.new_page()
        page.on("pageerror", lambda event: faults.append(event))
        page.on("console", lambda said: "Content Security" in said.text and faults.append(said))
        page.on("request", lambda sent: sent.url.startswith(cluster.url) or faults.append(sent))
        yield page
    assert not faults


@pytest.fixture
def page(anonymous_page, cluster):
    return log_in(anonymous_page, cluster)
