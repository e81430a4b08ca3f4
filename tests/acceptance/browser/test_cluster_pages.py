"""The pages of capacity, tokens and the audit trail."""

import json

from playwright.sync_api import expect
from support.browser import log_in, press
from support.command import write


def test_tasks_that_wait_for_a_deleted_pool_are_shown_with_the_way_out(page, cluster, probe):
    pool = probe.dag_id
    cluster.api("PATCH", "/pools", {pool: {"slots": 0}})
    run = probe.start(cluster, 'with DAG(ID):\n    step("a", pool=ID), step("b", pool=ID)')
    page.goto(f"/cluster/pools?search={pool}")
    expect(row := page.locator("tr[data-name]")).to_contain_text("no slots 2", use_inner_text=True)
    press(row, "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("2 tasks wait for it now.")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text(f"2 tasks wait for the pool {pool}")).to_be_visible()

    page.goto("/cluster")
    waiting = page.locator("#waits tr").filter(has_text=pool)
    expect(waiting).to_contain_text("2 stuck")
    expect(waiting).to_contain_text(f"The pool '{pool}' does not exist")
    page.locator("#pools tr").filter(has_text=pool).get_by_role("link", name="Make it").click()
    page.get_by_label("Slots").fill("2")
    press(page, "Add pool")
    assert run.wait()["state"] == "success"


def test_draining_a_queues_only_worker_warns_and_then_explains_the_wait(page, cluster, probe):
    name = probe.dag_id
    cluster.with_workers(name, slots=1, queues=name)
    probe.hold("all")
    try:
        run = probe.start(cluster, 'with DAG(ID):\n    step("a", queue=ID), step("b", queue=ID)')
        probe.wait_for("start")
        page.goto("/cluster")
        press(page.locator("tr[id^=worker]").filter(has_text=name), "Drain")
        expect(page.get_by_role("dialog")).to_contain_text(f"No other worker serves {name}")
        press(page.get_by_role("dialog"), "Drain")
        waiting = page.locator("#waits tr").filter(has_text=name)
        expect(waiting).to_contain_text(f"({name} is draining)")
        queue = page.locator("#queues tr").filter(has_text=name)
        expect(queue).to_contain_text("1 still running with no slots for new tasks")
        assert "1 of 0" not in page.locator("main").inner_text()
        run.command("cancel")
    finally:
        probe.release()
        cluster.retire(name)


def test_a_new_token_can_be_copied_and_an_expired_one_is_marked(page, cluster, probe):
    name, dialog = probe.dag_id, page.get_by_role("dialog")
    cluster.new_token(f"{name}-old", "viewer", seconds=0.001)
    cluster.new_token(f"{name}-soon", "viewer", seconds=3600)
    page.goto(f"/cluster/tokens?search={name}")
    expect(page.locator(f'[data-token="{name}-old"] .chip.warn')).to_have_text("expired")
    expect(page.locator(f'[data-token="{name}-soon"] .chip.warn')).to_have_text("expires soon")

    page.get_by_text("New token").click()
    page.get_by_label("Name", exact=True).fill(name)
    press(page, "Create token")
    press(dialog, "Copy")
    expect(dialog.get_by_role("status")).to_have_text("Copied.")
    press(dialog, "Back")
    (field := page.get_by_label("Name", exact=True)).press("ControlOrMeta+v")
    expect(field).not_to_be_empty()
    assert cluster.request("GET", "/dags", token=field.input_value()).ok


def test_revoking_ones_own_token_or_the_last_admins_warns(anonymous_page, cluster, probe):
    name = probe.dag_id
    page = log_in(anonymous_page, cluster, cluster.new_token(name, "admin"))
    dialog, row = page.get_by_role("dialog"), page.locator(f'[data-token="{name}"]')
    page.goto(f"/cluster/tokens?search={name}")
    assert "No other token" not in row.locator("[data-revoke]").get_attribute("data-warning")
    # For a moment, every other admin's token has expired.
    others = "name != %s AND (role = 'admin' OR grants LIKE '%%admin%%')"
    shift = "UPDATE tokens SET expires_at = coalesce(expires_at, now() + '9 years') + %s WHERE "
    cluster.sql(shift + others, "-500 years", name)
    try:
        page.reload()
        press(row, "Revoke")
        expect(dialog).to_contain_text("You are logged in with this token")
        expect(dialog).to_contain_text("No other token has the role admin")
    finally:
        cluster.sql(shift + others, "500 years", name)
    press(dialog, "Revoke")
    expect(page.get_by_role("button", name="Log in")).to_be_visible()


def test_the_trail_finds_one_of_several_imported_ids_and_says_what_changed(
    anonymous_page, cluster, probe, tmp_path
):
    name = probe.dag_id
    token = cluster.new_token(name, "admin")
    page, cli = log_in(anonymous_page, cluster, token), cluster.client(token)
    many = {
        f"{name}_{n}": {"conn_type": "http", "host": "old", "password": "hush"} for n in range(90)
    }
    cli("connections", "import", write(tmp_path / "all.json", json.dumps(many)), "--team", name)
    changes = {"host": "https://u:hush1@new/hook/hush2", "password": "hush3", "login": "hush4"}
    cluster.request("PATCH", f"/connections/{name}_89?team={name}", changes, token)
    for value, slots in (("hush5", 1), ("hush6", 4)):
        cluster.request("PATCH", f"/variables?team={name}", {name: {"value": value}}, token)
        cluster.request("PATCH", f"/pools?team={name}", {name: {"slots": slots}}, token)

    rows = page.locator("tbody tr")
    page.goto("/cluster/audit")
    page.get_by_label("Target").fill(f"{name}_89")
    expect(rows).to_contain_text(
        ["host old → https://u:***@new, login changed, password changed", "added"]
    )
    page.goto(f"/cluster/audit?actor={name}&limit=1000")
    for words in ("slots 1 → 4", "value changed", "log in"):
        expect(rows.filter(has_text=words)).to_have_count(1)
    assert "hush" not in page.content()
    page.goto(f"/cluster/audit?search={name}+LOG+in&offset=500")
    expect(rows).to_contain_text(["with a link"])


def test_an_entry_names_its_dag_whatever_else_has_that_name(cluster, probe):
    name = probe.dag_id
    run = probe.start(cluster, 'with DAG(ID):\n    step("a")')
    run.wait()
    cluster.api("PATCH", f"/dags/{name}", {"paused": True})
    cluster.api("PATCH", "/variables", {name: {"value": "1"}})
    found = {
        e["action"]: (e["dag_id"], e["run_id"]) for e in cluster.api("GET", "/audit", target=name)
    }
    assert found == {
        "trigger": (name, run.run_id),
        "pause": (name, None),
        "set variable": (None, None),
    }
