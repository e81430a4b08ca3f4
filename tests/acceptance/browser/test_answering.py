"""Answering a task in the pages."""

from playwright.sync_api import expect
from support.browser import press
from support.command import write

CODE = """
    from airflow.providers.standard.operators.hitl import ApprovalOperator, HITLOperator
    from airflow.sdk import DAG, Param

    with DAG("asks_in_pages"):
        ApprovalOperator(
            task_id="release",
            subject="Release <b>March</b>?",
            body="The total is **12**. <script>alert(1)</script> [More](javascript:alert(1))",
            params={"reason": Param("none", type="string", minLength=3), "copies": 1},
        ) >> HITLOperator.partial(
            task_id="regions", options=["North", "South", "East"], multiple=True, params={"n": 1}
        ).expand(subject=["Where to?"])
"""


def test_a_task_is_answered_from_its_panel_from_the_list_and_from_a_link(page, cluster, tmp_path):
    cluster.submit(write(tmp_path / "asks.py", CODE))
    run = cluster.trigger("asks_in_pages")
    page.goto(f"{run.route}?task=release")
    page.locator("#panel").get_by_role("link", name="Answer…").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Release <b>March</b>?")
    expect(page.locator(".markdown strong")).to_have_text("12")
    expect(page.locator(".markdown :is(script, a)")).to_have_count(0)
    page.get_by_label("reason").fill("no")
    page.get_by_label("Approve").check()
    press(page, "Answer")
    expect(page.locator("output")).to_contain_text("'reason' is not valid")
    page.get_by_label("reason").fill("looks right")
    press(page, "Answer")
    expect(page.locator("#answer")).to_contain_text("admin chose Approve")

    page.get_by_role("link", name="Approvals").click()
    page.get_by_role("link", name="Where to?").click()
    page.wait_for_url("**/required_actions*")
    page.goto(f"{page.url}&_options=['North']&n=5")
    page.get_by_label("East").check()
    press(page, "Answer")
    tasks = run.wait()["tasks"]
    first, second = (tasks[name]["return_value"] for name in ("release", "regions[0]"))
    assert first["params_input"] == {"reason": "looks right", "copies": 1}
    assert (second["chosen_options"], second["params_input"]) == (["North", "East"], {"n": 5})
