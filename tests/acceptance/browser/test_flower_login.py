"""One login for the pages and for Flower, on a cluster without single sign-on."""

import pytest
import requests
from playwright.sync_api import expect
from support.browser import press
from support.certificates import write_certificate
from support.cluster import FLOWER_LOGIN
from support.command import CHECKOUT, wait_for
from support.nginx import nginx
from support.ports import free_port

HTML = {"Accept": "text/html"}


def start_flower(cluster, name, port, **variables):
    login = {"ORCHESTRATOR_FLOWER_AUTH": ":".join(FLOWER_LOGIN)}
    flower = cluster.start(name, "flower", "--port", port, **login, **variables)
    flower.wait_until(lambda: flower.listens_on(port), 60)
    return flower


@pytest.fixture(scope="module")
def flower(cluster):
    started = start_flower(cluster, "one-login", port := free_port(), ORCHESTRATOR_URL=cluster.url)
    yield f"http://127.0.0.1:{port}"
    started.stop()


@pytest.fixture
def tab(browser):
    with browser.new_context(ignore_https_errors=True) as context:
        yield context.new_page()


def enter(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Log in")


def test_an_admin_terminates_a_task_with_no_second_password(tab, cluster, flower, probe):
    # The cluster calls itself 127.0.0.1, and a cookie for that is none for localhost.
    pages, flower = (url.replace("127.0.0.1", "localhost") for url in (cluster.url, flower))
    tab.goto(f"{pages}/cluster")
    enter(tab, cluster.new_token(probe.dag_id, "admin"))
    expect(tab.get_by_role("link", name="Open Flower")).to_have_attribute(
        "href", "http://localhost:5555/"
    )
    probe.hold("a")
    run = probe.start(cluster, 'with DAG(ID):\n    step("a")')
    probe.wait_for("start")
    running = (
        "SELECT message_id FROM task_instances i JOIN runs r ON r.id = run_pk WHERE dag_id = %s"
    )
    ((message,),) = cluster.sql(running, probe.dag_id)
    wait_for(lambda: tab.goto(f"{flower}/task/{message}").ok and "STARTED" in tab.content())
    tab.on("dialog", lambda question: question.accept())
    tab.locator("#task-terminate").click()
    assert run.wait()["state"] == "failed"

    tab.goto(f"{pages}/cluster/audit?target={probe.dag_id}")
    entry = tab.get_by_role("row").filter(has_text="terminate")
    expect(entry).to_contain_text("a, try 1, in Flower")
    expect(entry.get_by_role("cell", name=probe.dag_id, exact=True)).to_be_visible()
    press(tab, "Log out")
    expect(log_in := tab.get_by_role("button", name="Log in")).to_be_visible()
    tab.goto(flower)
    expect(log_in).to_be_visible()


def test_only_admins_get_in(tab, cluster, flower, probe):
    tab.goto(f"{flower}/tasks")
    enter(tab, token := cluster.new_token(probe.dag_id, "operator"))
    expect(tab.get_by_text("it needs the role admin")).to_be_visible()
    tab.goto(f"{cluster.url}/cluster")
    expect(tab.get_by_text("Flower needs the role admin")).to_be_visible()
    for secret, status in ((token, 403), ("orc_wrong", 401), (cluster.token, 200)):
        headers = {"Authorization": f"Bearer {secret}"}
        assert requests.get(f"{flower}/api/workers", headers=headers).status_code == status


def test_scripts_keep_flowers_own_password_and_are_audited(cluster, flower, probe):
    for address, headers in ((f"{flower}/api/tasks", {}), (f"{flower}/?login=password", HTML)):
        assert (
            requests.get(address, headers=headers).headers["WWW-Authenticate"].startswith("Basic")
        )
        assert requests.get(address, headers=headers, auth=FLOWER_LOGIN).ok
    requests.post(f"{flower}/api/task/revoke/{probe.dag_id}", auth=FLOWER_LOGIN)
    (entry,) = cluster.api("GET", "/audit", words=probe.dag_id)
    assert (entry["actor"], entry["action"]) == (f"flower:{FLOWER_LOGIN[0]}", "use flower")
    assert requests.post(f"{cluster.url}/login/flower/note", json={"key": "x"}).status_code == 404


def test_it_works_behind_the_shipped_proxy_with_tls_and_paths(tab, cluster, tmp_path):
    proxy, server, port = free_port(), free_port(), free_port()
    host, certificate = f"https://127.0.0.1:{proxy}", write_certificate(tmp_path / "tls.pem")
    text = (CHECKOUT / "deploy" / "nginx.conf").read_text()
    for old, new in {
        "/etc/nginx/tls/flows.crt": certificate,
        "/etc/nginx/tls/flows.key": certificate,
        "listen 443": f"listen 127.0.0.1:{proxy}",
        ":8080": f":{server}",
        ":5555": f":{port}",
    }.items():
        text = text.replace(old, str(new))
    public = {"ORCHESTRATOR_PUBLIC_URL": f"{host}/orchestrator"}
    public["ORCHESTRATOR_FLOWER_URL"] = f"{host}/flower"
    try:
        inside = cluster.start_other_server("proxied", server, **public)
        start_flower(cluster, "proxied-flower", port, ORCHESTRATOR_URL=inside, **public)
        with nginx(tmp_path, text, proxy):
            tab.goto(f"{host}/orchestrator/cluster")
            enter(tab, cluster.token)
            tab.get_by_role("link", name="Open Flower").click()
            expect(tab).to_have_title("Workers · Flower")
            assert tab.url.startswith(f"{host}/flower/")
            assert all(c["secure"] for c in tab.context.cookies() if "flower" in c["name"])
    finally:
        for name in {"proxied", "proxied-flower"} & cluster.services.keys():
            cluster.services[name].stop()
