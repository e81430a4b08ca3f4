"""People log in through a real OpenID provider: to the pages, the command line and Flower."""

import re
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

import pytest
import requests
from playwright.sync_api import expect
from support.browser import chromium, press
from support.cluster import FLOWER_LOGIN, Cluster
from support.command import Command, wait_for
from support.openid_provider import OpenIdProvider
from support.ports import free_port

from orchestrator.store.secrets.cipher import Cipher

ROLES = "platform=admin,/EU/Sales: eng=operator:sales,staff=viewer"
PEOPLE = {
    "ada": ["platform", "staff"],
    "sam": ["staff", "/EU/Sales: eng"],
    "val": "staff",
    "nobody": ["<b>guests</b>"],
}
HTML = {"Accept": "text/html"}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with OpenIdProvider(tmp_path_factory.mktemp("provider")) as provider:
        for subject, groups in PEOPLE.items():
            provider.add(subject, groups)
        yield provider


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, provider):
    """It has a second server, whose mapping is another, and Flower at another host and path."""
    with Cluster(tmp_path_factory.mktemp("sso")) as cluster:
        second, flower = free_port(), free_port()
        cluster.second_url = f"http://127.0.0.1:{second}"
        cluster.flower_url = f"http://localhost:{flower}/flower"
        other = provider.settings("platform=admin,/EU/Sales: eng=viewer")
        cluster.start("second", "server", "--port", second, **other)
        cluster.start(
            "flower",
            *("flower", "--port", flower, "--url-prefix", "flower"),
            ORCHESTRATOR_URL=cluster.url,
            ORCHESTRATOR_DATABASE_URL=None,
            ORCHESTRATOR_SECRET_KEY=None,
            ORCHESTRATOR_FLOWER_AUTH=":".join(FLOWER_LOGIN),
        )
        cluster.start_server(ORCHESTRATOR_FLOWER_URL=cluster.flower_url, **provider.settings(ROLES))
        for name, port in (("second", second), ("flower", flower)):
            wait_for(lambda name=name, port=port: cluster.services[name].listens_on(port), name)
        yield cluster


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        # The provider's page would fetch its style sheet from the internet.
        context.route(re.compile(r"^https://"), lambda route: route.abort())
        yield context.new_page()


class Visitor(requests.Session):
    """A browser that goes step by step."""

    def __init__(self, cluster, provider):
        super().__init__()
        self.cluster, self.provider = cluster, provider

    def begin(self, **query):
        answer = self.get(f"{self.cluster.url}/login/sso", params=query, allow_redirects=False)
        assert answer.status_code == 303, answer.text
        return answer.headers["Location"]

    def callback(self, subject, **query):
        return self.provider.callback_for(self.begin(**query), subject)

    def log_in(self, subject):
        return self.get(self.callback(subject))

    def is_logged_in(self):
        return self.get(self.cluster.url).ok


@pytest.fixture
def visitor(cluster, provider):
    return lambda: Visitor(cluster, provider)


def audit(cluster, actor):
    entries = cluster.api("GET", "/audit", actor=actor)
    return [f"{entry['action']}: {entry['target']}: {entry['detail']}" for entry in entries]


def commands(cluster, home, **variables):
    return Command(ORCHESTRATOR_URL=cluster.url, ORCHESTRATOR_HOME=home, **variables)


def start_login(command):
    process = command.start("login", "--no-browser", stdin=subprocess.PIPE)
    return process, next(line.strip() for line in process.stderr if line.startswith("http"))


# The pages


def test_a_person_logs_in_in_a_browser_and_arrives_where_they_were_going(cluster, provider, page):
    page.goto(f"{cluster.url}/cluster?from=mail")
    page.get_by_role("link", name="Log in with single sign-on").click()
    provider.sign_on(page, "sam")
    expect(page.locator("header.top")).to_contain_text("person:sam@example.com operator")
    assert page.url == f"{cluster.url}/cluster?from=mail"
    assert audit(cluster, "person:sam@example.com")[0] == (
        "log in: pages: by single sign-on, as operator:sales, viewer; subject sam"
    )
    press(page, "Log out")
    page.wait_for_url("**/login")
    page.goto(cluster.url)
    assert "/login?" in page.url


def test_someone_with_no_mapped_group_is_told_so_and_gets_nothing(cluster, provider, page):
    page.goto(f"{cluster.url}/login/sso")
    provider.sign_on(page, "nobody")
    expect(page.get_by_role("alert")).to_contain_text("none of your groups has a role")
    expect(page.get_by_role("alert")).to_contain_text("<b>guests</b>")
    assert page.context.cookies(cluster.url) == []
    assert audit(cluster, "person:nobody@example.com") == [
        "login refused: pages: no mapped group; subject nobody; groups: <b>guests</b>"
    ]


def test_starting_a_login_stores_nothing(cluster, visitor):
    count = "SELECT (SELECT count(*) FROM logins), (SELECT count(*) FROM sessions), count(*) "
    before = cluster.sql(f"{count} FROM audit")
    first, second = (parse_qs(urlsplit(visitor().begin()).query) for _ in range(2))
    assert cluster.sql(f"{count} FROM audit") == before
    assert first["code_challenge_method"] == ["S256"]
    assert all(first[name] != second[name] for name in ("state", "nonce", "code_challenge"))


def test_a_login_begun_on_one_server_ends_on_another(cluster, visitor):
    ada = visitor()
    answer = ada.get(ada.callback("ada").replace(cluster.url, cluster.second_url))
    assert answer.url == f"{cluster.second_url}/" and "person:ada@example.com" in answer.text


def test_a_login_begun_under_another_host_name_moves_to_the_public_one(cluster, provider, visitor):
    val = visitor()
    form = val.get(cluster.url.replace("127.0.0.1", "localhost") + "/login/sso")
    assert val.get(provider.callback_for(form.url, "val")).ok and val.is_logged_in()


def test_a_callback_works_only_in_the_browser_that_began_it(visitor):
    owner, other = visitor(), visitor()
    callback = owner.callback("val")
    other.begin()
    refusal = other.get(callback)
    assert refusal.status_code == 403 and "another browser" in refusal.text
    assert not other.is_logged_in() and owner.get(callback).ok


def test_a_callback_works_once_even_with_a_copy_of_the_cookie(visitor):
    owner, thief = visitor(), visitor()
    callback = owner.callback("val")
    thief.cookies.update(owner.cookies)
    assert owner.get(callback).ok
    assert [browser.get(callback).status_code for browser in (owner, thief)] == [403, 403]
    assert owner.is_logged_in() and not thief.is_logged_in()


def test_a_code_that_is_made_up_or_from_another_login_is_refused(visitor):
    stolen = parse_qs(urlsplit(visitor().callback("ada")).query)["code"][0]
    for code, cause in ((stolen, "nonce"), ("made-up", "invalid_grant"), ("", "no code")):
        thief = visitor()
        refusal = thief.get(re.sub(r"code=[^&]*", f"code={code}", thief.callback("val")))
        assert refusal.status_code == 403 and cause in refusal.text and not thief.is_logged_in()


def test_a_login_whose_cookie_is_old_or_altered_is_refused(cluster, visitor):
    cipher = Cipher(cluster.key)

    def aged(sealed):
        text = cipher.open(sealed.strip('"'), "")
        return cipher.seal(re.sub(r'(?<="expires_at":)[\d.]+', str(time.time() - 1), text))

    for change in (aged, lambda sealed: sealed[:40] + sealed[41:], lambda _: "\xfc"):
        val = visitor()
        callback = val.callback("val")
        (cookie,) = val.cookies
        cookie.value = change(cookie.value)
        assert "has expired" in val.get(callback).text and not val.is_logged_in()


def test_a_refusal_by_the_provider_is_shown(visitor):
    val = visitor()
    refusal = val.post(val.begin(), {"action": "deny"})
    assert refusal.status_code == 403 and "access_denied" in refusal.text


@pytest.mark.parametrize(
    "target", ["//other.test", "https://other.test", "/\\other.test", "/\t/other.test", "x" * 5000]
)
def test_a_login_never_leads_to_another_site(visitor, target):
    val = visitor()
    answer = val.get(val.callback("val", next=target), allow_redirects=False)
    assert re.match(r"/(?![/\\\s])", answer.headers["Location"])


def test_the_mapping_of_today_applies_to_sessions_that_exist(cluster, visitor):
    def on_second_server(subject):
        (person := visitor()).log_in(subject)
        (cookie,) = person.cookies
        name = f"orchestrator_session_{urlsplit(cluster.second_url).port}"
        return requests.get(cluster.second_url, cookies={name: cookie.value})

    assert on_second_server("val").status_code == 401
    assert '<span class="chip">viewer' in on_second_server("sam").text


def test_a_login_lasts_eight_hours_or_until_an_admin_ends_it(cluster, provider, visitor):
    provider.add("leaver", ["staff"])
    (leaver := visitor()).log_in("leaver")
    mine = "WHERE name = 'person:leaver@example.com'"
    ((left,),) = cluster.sql(f"SELECT expires_at - now() FROM logins {mine}")
    assert round(left.total_seconds() / 3600) == 8 and leaver.is_logged_in()
    cluster.sql(f"UPDATE logins SET expires_at = now() {mine}")
    assert not leaver.is_logged_in() and leaver.log_in("leaver").ok
    provider.add("leaver", [])
    cluster.cli("logout", "--person", "leaver@example.com")
    assert not leaver.is_logged_in() and leaver.log_in("leaver").status_code == 403


def test_logins_by_token_and_link_are_recorded_and_a_workers_token_is_refused(cluster):
    token = cluster.new_token("ada@example.com", "viewer")
    assert requests.post(f"{cluster.url}/login", {"token": token}).ok
    link = cluster.request("GET", "/login-link", token=token).json()["path"]
    assert requests.get(cluster.url + link).ok
    assert audit(cluster, "ada@example.com") == [
        "log in: pages: with a link",
        "log in: pages: with a token",
    ]
    lookalike = {"name": "person:ada@example.com", "role": "viewer"}
    assert cluster.request("POST", "/tokens", lookalike).status_code == 400

    worker = cluster.new_token("machine", "worker")
    refusal = requests.post(f"{cluster.url}/login", {"token": worker})
    assert refusal.status_code == 403 and "only the gateway" in refusal.text and not refusal.cookies
    assert cluster.request("GET", "/login-link", token=worker).status_code == 403
    assert audit(cluster, "machine") == ["login refused: pages: a worker's token"]


# The command line


def test_login_on_this_computer_serves_later_commands_until_logout(
    cluster, provider, page, tmp_path, monkeypatch
):
    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    ada = commands(cluster, tmp_path)
    process, link = start_login(ada)
    page.goto(link)
    provider.sign_on(page, "ada")
    press(page, "Log in on this computer")
    expect(page.locator("body")).to_contain_text("go back to the terminal")
    assert process.wait(60) == 0, process.communicate()
    assert "as person:ada@example.com (admin, viewer)" in process.communicate()[0]
    (file,) = (tmp_path / "logins").iterdir()
    secret = file.read_text()
    assert file.stat().st_mode & 0o077 == 0

    ada("pools", "set", "by_ada", 1, "", env={"ORCHESTRATOR_URL": f"{cluster.url}/"})
    trail = audit(cluster, "person:ada@example.com")
    assert "by_ada" in trail[0] and trail[1].startswith("log in: command line")
    assert "person:ada@example.com" in requests.get(ada("ui").out.strip()).text
    viewer = cluster.new_token("wins", "viewer")
    assert "'wins'" in ada("audit", code=2, env={"ORCHESTRATOR_TOKEN": viewer}).err
    elsewhere = ada("audit", code=2, env={"ORCHESTRATOR_URL": cluster.second_url})
    assert "orchestrator login" in elsewhere.err

    ada("logout")
    assert not file.exists() and cluster.request("GET", "/dags", token=secret).status_code == 401
    file.write_text(secret)
    assert "run `orchestrator login`" in ada("dags", "list", code=2).err


def test_login_over_ssh_takes_a_pasted_code(cluster, provider, page, tmp_path):
    sam = commands(cluster, tmp_path, SSH_CONNECTION="192.0.2.1 50000 192.0.2.2 22")
    process, link = start_login(sam)
    page.goto(link)
    provider.sign_on(page, "sam")
    expect(page.get_by_role("button")).to_have_text(["Show a code to paste"])
    press(page, "Show a code to paste")
    code = page.locator("#code").inner_text()
    assert requests.get(f"{cluster.url}/login", {"ticket": code}).status_code == 401
    out, err = process.communicate(f"mistyped\n{code}\n", timeout=60)
    assert "That code is wrong" in err and "operator:sales" in out and process.returncode == 0
    assert "needs the role admin" in sam("logout", "--person", "ada@example.com", code=2).err


def test_a_link_of_login_hands_over_nothing_by_being_opened(cluster, visitor):
    (val := visitor()).log_in("val")
    link = f"{cluster.url}/login/cli?challenge={'0' * 64}&port=5000"
    proof = re.search(r'name="csrf" value="(\w+)"', val.get(link).text)[1]
    assert val.post(link, {"deliver": "code"}).status_code == 403
    assert cluster.sql("SELECT 1 FROM sessions WHERE challenge = %s", "0" * 64) == []
    code = re.search(r'id="code">(.*?)<', val.post(link, {"csrf": proof}).text)[1]
    guess = {"code": code, "verifier": "a guess"}
    assert requests.post(f"{cluster.url}/login/redeem", json=guess).status_code == 403
    val.post(f"{cluster.url}/login", {"token": cluster.token})
    assert val.get(link).status_code == 403


# Flower


def test_flower_lets_an_admin_in_by_the_same_login_until_they_log_out(cluster, provider, page):
    page.goto(f"{cluster.flower_url}/tasks?state=FAILURE")
    page.get_by_role("link", name="Log in with single sign-on").click()
    provider.sign_on(page, "ada")
    page.wait_for_url(f"{cluster.flower_url}/tasks?state=FAILURE")
    stop = "fetch('api/worker/shutdown/none', {method: 'POST'}).then(answer => answer.status)"
    assert page.evaluate(stop) == 404
    assert audit(cluster, "person:ada@example.com")[:2] == [
        "use flower: flower: POST /flower/api/worker/shutdown/none",
        "log in: flower: from a browser's login",
    ]
    jar = {c["name"]: c["value"] for c in page.context.cookies(page.url)}
    (secret,) = (value for name, value in jar.items() if name.startswith("orchestrator_flower"))
    assert cluster.request("GET", "/dags", token=secret).status_code == 401
    from_elsewhere = {"cookies": jar, "headers": {"Origin": "http://other.test"}}
    shutdown = f"{cluster.flower_url}/api/worker/shutdown/none"
    assert requests.post(shutdown, **from_elsewhere).status_code == 403

    page.goto(cluster.url)
    press(page, "Log out")
    page.wait_for_url("**/login")
    page.goto(cluster.flower_url)
    page.get_by_label("Token").fill(cluster.token)
    press(page, "Log in")
    page.wait_for_url(f"{cluster.flower_url}/")


def test_flower_is_closed_to_all_but_admins(cluster, visitor):
    tokens = {role: cluster.new_token(f"flower-{role}", role) for role in ("operator", "worker")}
    tokens |= {"admin": cluster.token, "unknown": "orc_unknown"}
    for route in ("/", "/tasks", "/tasks/datatable", "/api/tasks", "/metrics"):
        url = cluster.flower_url + route
        found = {
            role: requests.get(url, headers={"Authorization": f"Bearer {token}"}).status_code
            for role, token in tokens.items()
        }
        assert found.pop("admin") not in (401, 403)
        assert found == {"operator": 403, "worker": 403, "unknown": 401}
        assert requests.get(url).status_code == cluster.flower(route).status_code == 401
    assert requests.get(f"{cluster.flower_url}/healthcheck").ok
    (sam := visitor()).log_in("sam")
    refusal = sam.get(cluster.flower_url, headers=HTML)
    assert refusal.status_code == 403 and "needs the role admin" in refusal.text


def test_flowers_code_goes_only_to_flower_and_works_only_in_its_browser(cluster, visitor):
    (ada := visitor()).log_in("ada")
    step = {"headers": HTML, "allow_redirects": False}
    to_server = ada.get(cluster.flower_url, **step).headers["Location"]
    callback = ada.get(f"{to_server}&at=//other.test:80", **step).headers["Location"]
    assert callback.startswith(f"{cluster.flower_url}/login/callback?")
    assert requests.get(callback).status_code == 403
    assert [ada.get(callback).status_code for _ in range(2)] == [200, 403]

    # The second server has no ORCHESTRATOR_FLOWER_URL, and believes only in its own host.
    ada.get(ada.callback("ada").replace(cluster.url, cluster.second_url))
    to_second = to_server.replace(cluster.url, cluster.second_url)
    assert "ORCHESTRATOR_FLOWER_URL" in ada.get(to_second, **step).text
    nearby = ada.get(f"{to_second}&at=//127.0.0.1:5555", **step).headers["Location"]
    assert nearby.startswith("http://127.0.0.1:5555/login/callback?")


# The provider


def test_while_the_provider_is_down_the_rest_works_and_it_may_return_with_new_keys(
    cluster, provider, visitor
):
    (before := visitor()).log_in("val")
    under_way, first, replayer = visitor(), visitor(), visitor()
    callback, used = under_way.callback("val"), first.begin()
    replayer.cookies.update(first.cookies)
    assert first.get(provider.callback_for(used, "val")).ok
    provider.stop()
    try:
        cluster.start_server(ORCHESTRATOR_FLOWER_URL=cluster.flower_url, **provider.settings(ROLES))
        for answer in (requests.get(f"{cluster.url}/login/sso"), under_way.get(callback)):
            assert answer.status_code == 503 and "cannot be reached" in answer.text
        assert before.is_logged_in() and cluster.request("GET", "/dags").ok
    finally:
        provider.start()
        for subject, groups in PEOPLE.items():
            provider.add(subject, groups)
    after = visitor()
    assert after.get(after.callback("ada").replace(cluster.url, cluster.second_url)).ok
    # It has forgotten the nonce, and gives a new code for an old login. We have not.
    assert "has been used already" in replayer.get(provider.callback_for(used, "val")).text
