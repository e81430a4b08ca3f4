"""A cluster behind nginx under a path, which one proxy passes on and another strips."""

import random
import re
import subprocess
from urllib.parse import urljoin, urlsplit

import pytest
import requests
from playwright.sync_api import expect
from support.browser import chromium, press
from support.certificates import write_certificate
from support.cluster import Cluster
from support.command import Command, wait_for, write
from support.nginx import nginx, shipped_example
from support.openid_provider import OpenIdProvider
from support.ports import free_port

from orchestrator.core import limits

ROOT = "/some/path"
# Bare settings, with which nginx also replaces Host. The other server knows of no path.
STRIPPING = """
    server {
        listen 127.0.0.1:%(port)d;
        client_max_body_size 20m;
        location /some/path/ { proxy_pass %(server)s/; proxy_set_header X-Forwarded-Prefix /not; }
        location / { proxy_pass %(other)s; proxy_set_header Host $http_host; }
        location /told/ {
            proxy_pass %(other)s/;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-Prefix /told/;
        }
    }
"""
DAG = """
    from airflow.sdk import DAG, task

    with DAG("shop", tags=["sales"]):
        @task
        def link(ti=None):
            print("said by the task")
            return ti.log_url

        link()
"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with OpenIdProvider(tmp_path_factory.mktemp("provider")) as provider:
        provider.add("ada", ["platform"])
        yield provider


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, provider):
    folder = tmp_path_factory.mktemp("proxied")
    with Cluster(folder) as cluster:
        passing, stripping = free_port(), free_port()
        cluster.certificate = write_certificate(folder / "tls.pem")
        cluster.host = f"http://127.0.0.1:{stripping}"
        cluster.ways = {
            "passed on": f"https://127.0.0.1:{passing}{ROOT}",
            "stripped": cluster.host + ROOT,
            "told": f"{cluster.host}/told",
        }
        sign_on = provider.settings("platform=admin")
        other = cluster.start_other_server("other", ORCHESTRATOR_PUBLIC_URL=None, **sign_on)
        cluster.start_server(ORCHESTRATOR_PUBLIC_URL=cluster.ways["passed on"] + "/", **sign_on)
        proxies = shipped_example(cluster.certificate, passing, cluster.port, ROOT)
        proxies += STRIPPING % {"port": stripping, "server": cluster.url, "other": other}
        with nginx(folder / "nginx", proxies, stripping):
            for name, way in (("passed", "passed on"), ("stripped", "stripped")):
                access = {"ORCHESTRATOR_URL": cluster.ways[way]}
                cluster.start_worker(name, 1, REQUESTS_CA_BUNDLE=cluster.certificate, **access)
            wait_for(lambda: cluster.consuming() == {"passed", "stripped"}, "both workers")
            commands(cluster, "passed on")("submit", write(folder / "dags" / "shop.py", DAG))
            yield cluster


def commands(cluster, way):
    return cluster.cli.given(
        ORCHESTRATOR_URL=cluster.ways[way], REQUESTS_CA_BUNDLE=cluster.certificate
    )


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context(ignore_https_errors=True) as context:
        # The provider's page would fetch its style sheet from the internet.
        context.route(re.compile(r"^https://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield context.new_page()


def faults_of(page, base):
    """A list that gains each request that leaves the path or fails, and each error of a script."""
    faults = []
    page.on("pageerror", lambda event: faults.append(event))
    page.on("request", lambda sent: sent.url.startswith(f"{base}/") or faults.append(sent.url))
    page.on("response", lambda answer: answer.status >= 400 and faults.append(answer.url))
    return faults


def log_in(page, cluster):
    page.get_by_label("Token").fill(cluster.token)
    press(page, "Log in")
    expect(page.locator("header.top")).to_be_visible()


def crawl(page, base):
    """Open one page of each kind that links lead to, and return their routes."""
    seen, waiting = set(), [page.url]
    while waiting:
        url = waiting.pop()
        assert url.startswith(f"{base}/")
        route = re.sub(r"/runs/[^/]+", "/runs/RUN", urlsplit(url.removeprefix(base)).path)
        route += "?task" * ("task=" in url)
        if route in seen:
            continue
        seen.add(route)
        page.goto(url)
        if "task=" in url:
            expect(page.locator("#panel h2")).to_be_visible()
        links = page.locator("a[href]:not([rel=noreferrer])")  # which is the link to Flower
        waiting += [
            urljoin(url, href)
            for href in links.evaluate_all("all => all.map(a => a.getAttribute('href'))")
        ]
    return seen


@pytest.mark.parametrize(
    "way", ["passed on", pytest.param("stripped", marks=pytest.mark.long), "told"]
)
def test_nothing_that_a_browser_does_leaves_the_path(cluster, page, way):
    base = cluster.ways[way]
    faults = faults_of(page, base)
    page.goto(f"{base}/dags/shop/trigger/")
    log_in(page, cluster)
    assert page.url == f"{base}/dags/shop/trigger"
    assert {cookie["path"] for cookie in page.context.cookies()} == {urlsplit(base).path}

    press(page, "Trigger")
    expect(page.locator("#run .badge")).to_have_text("success")
    expect(page.get_by_role("link", name="DAGs")).to_have_attribute("aria-current", "page")
    page.locator('.box[data-id="link"]').click()
    assert page.url.endswith("?task=link")
    press(page.locator("#panel"), "Log")
    expect(page.locator("#panel .log")).to_contain_text("said by the task")
    if way == "stripped":  # the links are the same each way
        assert crawl(page, base) >= {
            *("/", "/api/v1/docs", "/api/v1/openapi.json", "/cluster/audit", "/dags/shop/grid"),
            *(f"/dags/shop/runs/RUN/{view}" for view in ("code", "timeline", "tasks/link/log.txt")),
        }
    api = page.goto(f"{base}/api/v1/openapi.json").json()
    assert api["servers"] == [{"url": urlsplit(base).path}]

    page.goto(f"{base}/cluster/variables?new=")
    for name in ("key", "value"):
        page.locator(f'main [name="{name}"]').fill(f"by/{way}")
    press(page, "Add variable")
    expect(page.get_by_role("cell", name=f"by/{way}", exact=True)).to_be_visible()
    assert not faults

    press(page, "Log out")
    page.wait_for_url(f"{base}/login*")
    assert [cookie["name"] for cookie in page.context.cookies()] == ["zone"]


def test_a_session_that_ends_leads_to_the_login_and_back(cluster, page):
    base = cluster.ways["stripped"]
    page.goto(commands(cluster, "stripped")("ui").out.strip())
    assert page.url == f"{base}/"
    page.get_by_role("link", name="Cluster").click()
    page.wait_for_url(f"{base}/cluster")
    flower = page.get_by_role("link", name="Open Flower")
    expect(flower).to_have_attribute("href", "http://127.0.0.1:5555/")
    page.context.clear_cookies()
    log_in(page, cluster)
    assert page.url == f"{base}/cluster"


def test_logins_to_servers_under_two_paths_of_one_host_do_not_mix(cluster, page):
    inner, outer = cluster.ways["told"], cluster.host
    for base in (outer, inner):
        page.goto(f"{base}/")
        log_in(page, cluster)
    press(page, "Log out")
    page.wait_for_url(f"{inner}/login*")
    assert page.goto(f"{inner}/").url.startswith(f"{inner}/login")
    assert page.goto(f"{outer}/").url == f"{outer}/"


@pytest.mark.parametrize("way", ["passed on", "told"])
def test_single_sign_on_serves_the_pages_and_the_command_line(
    cluster, provider, page, tmp_path, way
):
    base = cluster.ways[way]
    page.goto(f"{base}/cluster?from=mail")
    page.get_by_role("link", name="Log in with single sign-on").click()
    provider.sign_on(page, "ada")
    page.wait_for_url(f"{base}/cluster?from=mail")

    ada = Command(
        ORCHESTRATOR_URL=base, ORCHESTRATOR_HOME=tmp_path, REQUESTS_CA_BUNDLE=cluster.certificate
    )
    login = ada.start("login", "--no-browser", stdin=subprocess.PIPE)
    page.goto(next(line.strip() for line in login.stderr if line.startswith("http")))
    provider.sign_on(page, "ada")
    page.wait_for_url(f"{base}/login/cli?*")
    page.locator("form button").last.click()
    said, _ = login.communicate(page.locator("pre").inner_text() + "\n", 60)
    assert f"Logged in to {base} as person:ada" in said


def test_the_links_that_tasks_send_lead_to_their_logs(cluster):
    run = commands(cluster, "stripped")("dags", "trigger", "shop", "--wait", "--json").json
    link = run["tasks"]["link"]["return_value"]
    assert link.startswith(f"{cluster.ways['passed on']}/dags/shop/")
    bearer = {"Authorization": f"Bearer {cluster.token}"}
    assert "said by the task" in requests.get(link, headers=bearer, verify=cluster.certificate).text


def test_a_bundle_may_be_larger_than_other_requests_and_a_proxys_refusal_is_named(
    cluster, tmp_path
):
    write(tmp_path / "big.py", DAG.replace("shop", "big"))
    (tmp_path / "table.bin").write_bytes(random.Random(0).randbytes(21 * limits.MB))
    refusal = commands(cluster, "stripped")("submit", tmp_path, code=2)
    assert "client_max_body_size" in refusal.err
    commands(cluster, "passed on")("submit", tmp_path)
    too_long = b" " * (limits.REQUEST_BYTES + 1)
    login = f"{cluster.ways['passed on']}/login"
    assert requests.post(login, too_long, verify=cluster.certificate).status_code == 413


def test_inside_the_network_it_answers_with_and_without_the_path(cluster, page):
    for root in ("", ROOT):
        assert cluster.page(f"{root}/health").json()["database"] == "ok"
        assert "orchestrator_slots" in cluster.page(f"{root}/metrics").text
        assert cluster.page(root).ok
    assert cluster.page(f"{ROOT}ology").status_code == 404
    page.goto(f"{cluster.url}/cluster")
    log_in(page, cluster)
    assert page.url == f"{cluster.url}{ROOT}/cluster"


@pytest.mark.parametrize("prefix", ["//other.test/..", "https://other.test", '/"><b>', "/a; b"])
def test_a_prefix_that_is_no_plain_path_is_ignored(cluster, prefix):
    headers = {"Accept": "text/html", "X-Forwarded-Prefix": prefix}
    answer = requests.get(f"{cluster.host}/", headers=headers, allow_redirects=False)
    assert answer.headers["Location"] == "/login?next=%2F"


@pytest.mark.parametrize("way", ["passed on", "stripped", "told"])
def test_airflows_api_is_under_the_path_too(cluster, way):
    url, login = f"{cluster.ways[way]}/airflow/api/v1/dags", ("anyone", cluster.token)
    assert requests.get(url, auth=login, verify=cluster.certificate).json()["dags"]


def test_a_path_that_cannot_work_is_refused_at_the_start(cluster):
    for path, cause in (("/a b", "letters, digits"), ("/dags/prod", "its own /dags/{dag_id}")):
        public = {"ORCHESTRATOR_PUBLIC_URL": f"https://flows.test{path}"}
        assert cause in cluster.admin("server", "--port", free_port(), env=public, code=2).err


def test_the_drain_button_drains_the_worker_of_its_row(cluster, page):
    def twins():
        return [each for each in cluster.api("GET", "/workers") if each["name"] == "twin"]

    access = {"ORCHESTRATOR_URL": cluster.url, "ORCHESTRATOR_TOKEN": cluster.worker_token}
    for count in (1, 2):
        worker = ("worker", "--name", "twin", "--slots", count, "--queues", "spare")
        cluster.start(f"twin{count}", *worker, **access)
        wait_for(lambda count=count: len(twins()) == count, "a twin")
    page.goto(f"{cluster.ways['passed on']}/cluster")
    log_in(page, cluster)
    press(page.get_by_role("row").filter(has_text="twin").filter(has_text="0 of 1"), "Drain")
    press(page.locator("dialog"), "Drain")
    wait_for(lambda: cluster.services["twin1"].exit_code == 0, "the older one to go")
    assert "twin" in cluster.consuming()
