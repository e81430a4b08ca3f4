"""Variables, connections and pools: edited in place, searched, paged, and confirmed."""

import json

import pytest
from playwright.sync_api import expect
from support.browser import log_in, press

from orchestrator.store.secrets.cipher import Cipher


@pytest.fixture
def page(anonymous_page, cluster, operator):
    return log_in(anonymous_page, cluster, operator)


def row_of(page, name):
    return page.locator(f'tr[data-name="{name}"]')


def fill(form, **fields):
    for name, text in fields.items():
        form.locator(f'[name="{name}"]').fill(text)


def add(page, noun, **fields):
    fill(page.get_by_role("form", name="New"), **fields)
    press(page, f"Add {noun}")


def edit(page, name, **fields):
    press(row_of(page, name), "Edit")
    fill(form := page.get_by_role("form", name="Edit"), **fields)
    return form


def test_one_of_150_variables_is_found_and_edited_in_its_row(page, cluster, team):
    many = {f"{team}_{n:03}": {"value": f"v{n}", "description": f"About {n}"} for n in range(150)}
    cluster.api("PATCH", "/variables", many, team=team)
    page.goto(f"/cluster/variables?search={team}&offset=900")
    expect(page.get_by_label("Pages")).to_contain_text("101 to 150 of 150")
    page.get_by_role("searchbox").fill(f"ABOUT {team}_14")
    expect(page.locator("tr[data-name]")).to_have_count(10)

    form = edit(page, key := f"{team}_142")
    expect(form.get_by_label("Value")).to_have_value("v142")
    form.get_by_label("Value").fill("typed\non two lines")
    cluster.api("DELETE", f"/variables/{team}_140", team=team)
    for _ in range(2):  # the second request begins once the first one's answer has been drawn
        page.wait_for_event("request", lambda sent: "/cluster/variables" in sent.url)
    press(form, "Save")
    expect(page.locator("#toast")).to_contain_text(f"Saved the value of the variable “{key}”")
    expect(page.locator("tr[data-name]")).to_have_count(9)
    expect(row_of(page, key).get_by_role("button", name="Edit")).to_be_focused()
    stored = cluster.api("GET", f"/variables/{key}", team=team)
    assert (stored["value"], stored["description"]) == ("typed\non two lines", "About 142")
    assert len(cluster.cli("variables", "list", "--search", f"{team}_14", "--json").json) == 9


@pytest.mark.parametrize(
    ("noun", "key", "field"),
    [
        ("variable", "key", "value"),
        ("connection", "conn_id", "conn_type"),
        ("pool", "name", "slots"),
    ],
)
def test_overwriting_and_deleting_ask_first(page, cluster, team, noun, key, field):
    dialog, toast = page.get_by_role("dialog"), page.locator("#toast")

    def stored():
        return str(cluster.api("GET", f"/{noun}s/{team}", team=team)[field])

    page.goto(f"/cluster/{noun}s?search={team}&new=")
    add(page, noun, **{key: f"{team} ", field: "1"})
    expect(toast).to_contain_text(f"Added the {noun} “{team}” of the team {team}.")
    add(page, noun, **{key: team, field: "2"})
    expect(dialog).to_contain_text("It exists already.")
    press(dialog, "Back")
    expect(page.get_by_role("button", name=f"Add {noun}")).to_be_enabled()
    assert stored() == "1" and "--" not in page.locator("main").inner_text()
    press(page, f"Add {noun}")
    press(dialog, "Replace")
    expect(toast).to_contain_text("Replaced")
    assert stored() == "2"

    press(row_of(page, team), "Delete")
    press(dialog, "Delete")
    expect(toast).to_contain_text(f"Deleted the {noun}")
    expect(row_of(page, team)).to_have_count(0)


def test_an_edit_keeps_the_fields_that_it_does_not_touch(page, cluster, team):
    stored = {"conn_id": team, "conn_type": "ftp", "host": "ftp://a:hidden@one", "login": "ann"}
    stored |= {"password": "pw", "schema": "s\n", "extra": '{\r\n"a": 1}'}
    stored |= {"description": "\nOn two\r\nlines"}
    cluster.api("POST", "/connections", [stored], team=team)
    page.goto(f"/cluster/connections?search={team}")
    form = edit(page, team, host="ftp://a:***@two", login="", port="21")
    expect(form.get_by_label("Schema")).to_have_value("s")
    expect(form.get_by_label("Description")).to_have_value("\nOn two\nlines")
    press(form, "Save")
    expect(page.locator("#toast")).to_contain_text("Saved the host, port, and login of")
    stored |= {"host": "ftp://a:hidden@two", "login": None, "port": 21}
    assert stored.items() <= cluster.api("GET", f"/connections/{team}", team=team).items()

    form = edit(page, team, extra="{sslmode: require}")
    form.get_by_label("Remove the stored password").check()
    press(form, "Save")
    expect(form.get_by_role("alert")).to_contain_text("is not JSON")
    fill(form, extra="")
    press(form, "Save")
    expect(form).to_have_count(0)
    found = cluster.api("GET", f"/connections/{team}", team=team)
    assert (found["password"], found["extra"], found["schema"]) == (None, None, "s\n")


def test_every_way_in_trims_names_and_refuses_extras_that_are_no_object(cluster, team, operator):
    cli, airflow = cluster.client(operator), "/../../airflow/api"
    cli("variables", "set", f" {team} ", "1")
    cli("pools", "set", f"{team} ", "1")
    cli("connections", "add", f"{team} ", "--conn-type", "http")
    assert "--overwrite" in cli("connections", "add", team, "--conn-type", "http", code=2).err
    for kind, key in (("variables", "key"), ("pools", "name"), ("connections", "conn_id")):
        assert [each[key] for each in cluster.api("GET", f"/{kind}", words=team)] == [team]
    twin = {"key": f"{team} ", "value": "2"}
    assert cluster.request("POST", f"{airflow}/v2/variables", twin, operator).status_code == 409
    both = {"a": {"value": "1"}, "a ": {"value": "2"}}
    assert "name the same Variable" in cluster.request("PATCH", "/variables", both, operator).text
    assert cluster.request("DELETE", f"/variables/{team}%20", token=operator).status_code == 404

    for extra in ("sslmode=secret", "[1]", '"secret"', " "):
        for method, route, body in (
            ("POST", "/connections", [{"conn_id": "new", "extra": extra}]),
            ("PATCH", f"/connections/{team}", {"extra": extra}),
            ("PATCH", f"{airflow}/v1/connections/{team}", {"extra": extra}),
        ):
            refusal = cluster.request(method, route, body, operator)
            assert refusal.status_code == 400 and "JSON" in refusal.text
            assert "secret" not in refusal.text


def test_what_an_older_version_has_stored_can_be_mended(page, cluster, team):
    padded = f"{team} "
    record = {"conn_id": padded, "conn_type": "ftp", "password": "kept", "extra": "a=b"}
    sealed = Cipher(cluster.key).seal(json.dumps(record))
    columns = "connections (conn_id, team, sealed, created_at)"
    cluster.sql(f"INSERT INTO {columns} VALUES (%s, %s, %s, now())", padded, team, sealed)
    page.goto(f"/cluster/connections?search={team}")
    expect(row := row_of(page, padded)).to_contain_text("spaces at its ends")
    press(edit(page, padded, host="there"), "Save")
    expect(row).to_contain_text("there")
    expect(row).to_contain_text("extra is not a JSON object")
    press(edit(page, padded, extra='{"a": "b"}'), "Save")
    press(row, "Trim name")
    press(page.get_by_role("dialog"), "Rename")
    expect(row).to_have_count(0)
    mended = cluster.api("GET", f"/connections/{team}", team=team)
    assert (mended["password"], mended["extra"]) == ("kept", '{"a": "b"}')


def test_an_operator_of_runs_alone_is_offered_no_form(cluster, team):
    token = cluster.new_token(team, "viewer")
    grant = {"role": "operator", "team": team, "runs_only": True}
    cluster.api("POST", f"/tokens/{team}/grants", grant)
    for kind in ("pools", "variables", "connections"):
        shown = cluster.page(f"/cluster/{kind}", token)
        assert shown.ok and "data-editor" not in shown.text


def test_long_names_push_nothing_out_of_view(anonymous_page, cluster, team):
    name, page = f"{team}{'x' * 80}", log_in(anonymous_page, cluster)
    cluster.api("PATCH", "/pools", {name: {"slots": 1, "description": "y" * 90}}, team=team)
    cluster.api("PATCH", "/variables", {name: {"value": "1"}}, team=team)
    cluster.api("POST", "/connections", [{"conn_id": name, "host": "h" * 90}], team=team)
    overflowing = """() => [...document.querySelectorAll("html, main, .card")]
        .filter((box) => box.scrollWidth > box.clientWidth + 1).length"""
    editing = f"?search={team}&edit={name}&owner={team}&new="
    for width in (1100, 390):
        page.set_viewport_size({"width": width, "height": 800})
        for kind in ("pools", "variables", "connections"):
            page.goto(f"/cluster/{kind}{editing}")
            expect(page.get_by_role("form", name="Edit")).to_be_visible()
            assert not page.evaluate(overflowing), (width, kind)
    for path in ("/cluster", "/cluster/tokens", f"/cluster/audit?search={team}", "/api/v1/docs"):
        page.goto(path)
        assert not page.evaluate(overflowing), path
