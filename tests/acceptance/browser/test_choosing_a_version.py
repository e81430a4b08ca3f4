from playwright.sync_api import expect
from support.browser import chromium, log_in
from support.command import wait_for

GUESSED = """\
from datetime import datetime
from airflow import DAG
dag = DAG({!r}, schedule="@daily", start_date=datetime(2024, 3, 1), end_date=datetime(2024, 3, 3),
          is_paused_upon_creation=False)
"""


def test_a_schedule_that_waits_for_its_version_is_settled_in_the_page(cluster, probe):
    probe.file.write_text(GUESSED.format(probe.dag_id))
    cluster.submit(probe.file)
    with chromium() as browser:
        page = log_in(browser.new_page(), cluster)
        page.goto(f"{cluster.url}/dags/{probe.dag_id}")
        page.get_by_role("button", name="Choose…").click()
        agree = page.get_by_role("button", name="Switch on")
        expect(agree).to_be_disabled(timeout=30_000)
        page.get_by_label("As Airflow 2: 3 runs start at once").check()
        agree.click()
        wait_for(lambda: len(cluster.runs(probe.dag_id)) == 3, "the runs of Airflow 2")
