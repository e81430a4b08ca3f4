"""The pages of assets, what a waiting DAG lacks, and the graph of how DAGs depend on each other."""

import pytest
from playwright.sync_api import expect
from support.browser import log_in, press
from support.command import wait_for, write

CODE = """
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG, Asset

    orders = Asset(name="ap_orders", uri="s3://ap-shop/orders")
    stock, rates, wages = Asset("ap_stock"), Asset("ap_rates"), Asset("ap_wages")

    with DAG("ap_etl"):
        BashOperator(task_id="load", bash_command="true", outlets=[orders])
    with DAG("ap_report", schedule=orders & (stock | rates), is_paused_upon_creation=False):
        BashOperator(task_id="draw", bash_command="true")
    with DAG("ap_audit"):
        ExternalTaskSensor(task_id="wait", external_dag_id="ap_report")
        ExternalTaskSensor(task_id="wait_more", external_dag_id="ap_payroll")
        TriggerDagRunOperator(task_id="again", trigger_dag_id="ap_etl")
    with DAG("ap_payroll", schedule=[orders], is_paused_upon_creation=False, access_control={}):
        BashOperator(task_id="pay", bash_command="exit 1", outlets=[wages])
    for number in range(130):
        globals()[f"fan{number}"] = DAG(f"ap_fan_{number:03}", schedule=[Asset("ap_hub")])
"""


@pytest.fixture(scope="module")
def loaded(cluster, tmp_path_factory):
    """The run that has updated the orders, and so started the payroll, which has failed."""
    team = cluster.client(cluster.new_token("ap_team", "operator"))
    team("submit", write(tmp_path_factory.mktemp("assets") / "ap.py", CODE))
    (run := cluster.trigger("ap_etl")).wait()
    (payroll,) = wait_for(lambda: cluster.runs("ap_payroll"), "the payroll's run")
    cluster.run("ap_payroll", payroll["run_id"]).wait()
    return run


def box(page, name):
    return page.locator(".box").filter(has=page.locator("text", has_text=name))


def test_an_asset_shows_its_dags_and_updates_and_what_each_dag_still_lacks(page, cluster, loaded):
    page.goto("/assets")
    page.get_by_label("Search").fill("ap-shop AP_ETL")
    expect(page.locator("#records .name")).to_have_text(["ap_orders"])
    page.get_by_role("link", name="ap_orders").click()
    expect(page.locator("#producers")).to_contain_text("In load")
    expect(page.locator("#consumers")).to_contain_text("Still lacks ap_stock or ap_rates.")
    expect(page.locator("#updates tbody tr")).to_contain_text([loaded.run_id])
    expect(page.locator("#updates .started")).to_have_text(["ap_payroll"])

    page.locator("#consumers").get_by_role("link", name="ap_report").click()
    expect(page.locator("#awaited .lacking")).to_have_text("Still lacks ap_stock or ap_rates.")
    expect(page.locator("#awaited .arrived")).to_contain_text("ap_orders since")
    page.locator("#awaited").get_by_role("link", name="ap_rates").click()
    press(page, "Announce an update…")
    page.get_by_label("Extra").fill('{"by": "<b>hand</b>"}')
    press(page, "Announce")
    expect(page.locator("#updates .started")).to_have_text(["ap_report"])
    expect(page.locator("#updates code")).to_have_text('{"by": "<b>hand</b>"}')
    expect(page.locator("#consumers")).to_contain_text("ap_orders and (ap_stock or ap_rates).")
    expect(page.locator("#consumers .badge")).to_have_text("success")


def test_the_graph_ties_dags_by_assets_sensors_and_triggers_and_shows_their_states(page, loaded):
    page.goto("/dags/ap_etl")
    page.get_by_role("link", name="Dependencies").click()
    expect(box(page, "ap_etl")).to_have_attribute("data-state", "success")
    expect(box(page, "ap_payroll")).to_have_attribute("data-state", "failed")
    for source, target in (("report", "audit"), ("payroll", "audit"), ("audit", "etl")):
        edge = f'.edge[data-from="dag:ap_{source}"][data-to="dag:ap_{target}"]'
        expect(page.locator(edge)).to_have_count(1)
    labels = page.locator(".edge-label").all_text_contents()
    assert sorted(labels) == ["sensor", "sensor", "trigger"]
    box(page, "ap_orders").focus()
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("ap_orders")

    page.goto("/dependencies?search=ap_")
    page.get_by_label("Around what failed").check()
    expect(page.locator(".box.marked")).to_have_count(1)
    expect(box(page, "ap_wages")).to_have_count(1)
    expect(box(page, "ap_hub")).to_have_count(0)


def test_a_large_graph_comes_in_parts(page, loaded):
    page.goto("/assets/named?name=ap_hub")
    expect(page.locator("#consumers")).to_contain_text("And 30 more")
    page.get_by_role("link", name="Graph", exact=True).click()
    expect(box(page, "ap_hub").locator(".beyond")).to_have_text("+11")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".box")).to_have_count(12)
    expect(box(page, "ap_fan_129")).to_have_count(1)


def test_nothing_shows_of_a_dag_that_the_reader_may_not_read(anonymous_page, cluster, loaded):
    page = log_in(anonymous_page, cluster, cluster.new_token("ap_onlooker", "viewer"))
    for path in (
        "/assets?search=ap_",
        "/assets/named?name=ap_orders",
        "/dependencies?search=ap_etl",
        "/dags/ap_etl/dependencies",
    ):
        page.goto(path)
        expect(page.locator("main")).to_contain_text("ap_report")
        assert "ap_payroll" not in page.content() and "ap_wages" not in page.content(), path
    expect(page.locator(".beyond")).to_have_count(0)
    assert page.goto("/assets/named?name=ap_wages").status == 404
