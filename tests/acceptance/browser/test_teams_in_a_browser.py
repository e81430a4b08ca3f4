from playwright.sync_api import expect
from support.browser import log_in, press


def test_an_operator_keeps_their_teams_secrets_beside_the_clusters(anonymous_page, cluster, probe):
    name = team = probe.dag_id
    cluster.api("PATCH", "/variables", {name: {"value": "for all"}})
    page = log_in(anonymous_page, cluster, cluster.new_token(team, "operator"))
    page.goto("/cluster")
    expect(page.get_by_role("link", name="Tokens")).to_have_count(0)
    page.get_by_role("link", name="Variables").click()
    rows = page.get_by_role("row").filter(has_text=name)
    page.get_by_role("searchbox").fill(name)
    expect(rows.filter(has_text="whole cluster").get_by_role("button")).to_have_count(0)

    page.get_by_text("New variable").click()
    expect(page.get_by_label("Team")).to_have_value(team)
    page.get_by_label("Key").fill(name)
    page.get_by_label("Value").fill("ours")
    press(page, "Add variable")
    press(rows, "Show value")
    expect(page.get_by_role("dialog").locator("pre")).to_have_text("ours")
    assert cluster.api("GET", f"/variables/{name}")["value"] == "for all"


def test_an_admin_edits_a_teams_connection_and_grants_a_role(page, cluster, probe):
    name = team = probe.dag_id
    for owner in (None, team):
        cluster.api("POST", "/connections", [{"conn_id": name, "host": "old"}], team=owner)
    rows = page.get_by_role("row").filter(has_text=name)
    page.goto("/cluster/connections?limit=1000")
    press(rows.last, "Edit")
    page.get_by_role("form", name="Edit").get_by_label("Host").fill("new")
    press(page, "Save")
    expect(rows.last).to_contain_text("new")
    expect(rows.first).to_contain_text("old")

    cluster.new_token(name, "viewer")
    page.goto("/cluster/tokens?limit=1000")
    page.get_by_text("Grant a role in").click()
    form = page.locator("#grant")
    form.locator('[name="token"]').fill(name)
    form.locator('[name="role"]').select_option("operator")
    form.get_by_label("In all teams").check()
    press(form, "Grant role")
    expect(rows).to_contain_text("operator in all teams")
    press(rows, "Take back")
    press(page.get_by_role("dialog"), "Take back")
    expect(rows).not_to_contain_text("operator")
