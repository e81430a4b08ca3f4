"""`doc_md` is rendered. The page's fixture fails a test in which it runs or fetches anything."""

from playwright.sync_api import expect
from support.command import write

CODE = '''
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG, TaskGroup, task

    with DAG("documented", doc_md="runbook.md"), TaskGroup("store", doc_md="Keeps *all* rows."):
        @task
        def load():
            """Loads the day.

            - first **this**
            - then that
            """

        load() >> EmptyOperator(task_id="end", doc_yaml="# no heading\\nkey: *anchor*")
'''
RUNBOOK = """
    # Runbook

    | Step | Rows |
    | --- | ---: |
    | load | 12 |

    <script>throw new Error("ran")</script> <img src="https://example.com/a.png">
    [Bad](javascript:alert(1)) [Good](https://example.com/) ![Chart](https://example.com/b.png)
"""


def test_the_docs_of_a_dag_a_group_and_a_task_are_rendered_and_safe(page, cluster, tmp_path):
    write(tmp_path / "documented.py", CODE)
    write(tmp_path / "runbook.md", RUNBOOK)
    cluster.submit(tmp_path)
    page.goto("/dags/documented")
    page.get_by_role("link", name="Docs").click()
    doc = page.locator("#dag-doc")
    expect(doc.get_by_role("heading")).to_have_text("Runbook")
    expect(doc.get_by_role("cell", name="12")).to_have_css("text-align", "right")
    expect(doc.get_by_role("link")).to_have_text(["https://example.com/a.png", "Good", "Chart"])
    expect(doc.locator("script, img")).to_have_count(0)
    expect(doc).to_contain_text("<script>")
    expect(page.locator("main em")).to_have_text("all")
    expect(page.locator("main pre")).to_have_text("# no heading\nkey: *anchor*")

    page.get_by_role("link", name="store.load").click()
    expect(page.locator("#panel .markdown li strong")).to_have_text("this")
    expect(page.locator("#panel .markdown em")).to_have_text("all")
