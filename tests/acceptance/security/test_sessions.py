"""Logins end on the server, links work once, and a cookie stays off plain HTTP."""

from concurrent.futures import ThreadPoolExecutor

import requests

FROM_A_PAGE = {"X-CSRF-Token": "of an earlier login"}


def new_link(cluster):
    return cluster.url + cluster.api("GET", "/login-link")["path"]


def log_in(cluster, **headers):
    form = {"token": cluster.token}
    return requests.post(f"{cluster.url}/login", form, headers=headers, allow_redirects=False)


def is_valid(cluster, cookies):
    return requests.get(cluster.url, cookies=cookies).ok


def test_of_all_who_open_a_link_at_once_one_is_let_in(cluster):
    with ThreadPoolExecutor(8) as threads:
        answers = threads.map(requests.get, [new_link(cluster)] * 8)
    assert sorted(answer.status_code for answer in answers) == [200] + [401] * 7


def test_a_used_link_still_leads_its_own_browser_in(cluster):
    browser, link = requests.Session(), new_link(cluster)
    assert [browser.get(link).url for _ in range(2)] == [f"{cluster.url}/"] * 2


def test_logging_out_ends_that_session_and_no_other(cluster):
    mine, other = (log_in(cluster).cookies for _ in range(2))
    logout = f"{cluster.url}/logout"
    assert requests.post(logout, cookies=mine).status_code == 403 and is_valid(cluster, mine)
    assert requests.post(logout, cookies=mine, headers=FROM_A_PAGE).status_code == 204
    assert not is_valid(cluster, mine) and is_valid(cluster, other)


def test_a_new_login_ends_the_session_that_it_replaces(cluster):
    old = log_in(cluster).cookies
    new = requests.get(new_link(cluster), cookies=old, allow_redirects=False).cookies
    assert not is_valid(cluster, old) and is_valid(cluster, new)


def test_behind_a_tls_proxy_on_another_address_the_cookie_is_secure(new_cluster):
    cluster = new_cluster()
    cluster.start_server(FORWARDED_ALLOW_IPS="192.0.2.1")  # or loopback would count as a proxy
    signs = {
        "X-Forwarded-Proto": "https",
        "Forwarded": 'for=192.0.2.7;proto="https"',
        "Origin": "https://flows.test",
    }
    for name, value in signs.items():
        assert "Secure" in log_in(cluster, **{name: value}).headers["Set-Cookie"]
    assert "Secure" not in log_in(cluster).headers["Set-Cookie"]
    cluster.start_server(ORCHESTRATOR_PUBLIC_URL="https://flows.test")
    assert "Secure" in requests.get(new_link(cluster), allow_redirects=False).headers["Set-Cookie"]
