"""The Code page: what changed since the DAG last ran, in any file, and who may see it."""

from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from support.browser import log_in
from support.command import write

CODE = """
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import DAG

    with DAG("cc_etl"):
        BashOperator(task_id="fetch", bash_command="echo WORD") >> BashOperator(
            task_id="load", bash_command="load.sh"
        )
"""


@pytest.fixture(scope="module")
def history(cluster, tmp_path_factory):
    """Version 2 edits the DAG, 3 another file, and 4 no Python. 1, 3 and 4 are run."""
    folder, runs = tmp_path_factory.mktemp("code") / "cc", {}
    team = cluster.client(cluster.new_token("cc_team", "operator"))
    first = {"load.sh": "echo one\n", "rows.yaml": "rows: 10\n", "db.ini": "password = first\n"}
    edits = (
        {"etl.py": CODE.replace("WORD", "before"), **first},
        {"etl.py": CODE.replace("WORD", "after")},
        {"other.py": "UNRELATED = 1\n"},
        {
            "load.sh": "echo two\n# https://ann:hunter2@example.com/\n",
            "rows.yaml": "rows: 2000\n",
            "db.ini": "password = hunter3\n",
            "send.sh": "DB_PASS=open-sesame\n",
            "logo.png": "\0PNG",
        },
    )
    for number, files in enumerate(edits, 1):
        for name, text in files.items():
            write(folder / name, text)
        team("submit", folder)
        if number != 2:
            runs[number] = cluster.trigger("cc_etl")
            runs[number].wait()
        if number == 3:
            (to_move := cluster.trigger("cc_etl")).wait()
    return SimpleNamespace(runs=runs, to_move=to_move)


def change(page, name):
    return page.locator(".change").filter(has=page.get_by_text(name, exact=True))


def test_a_run_shows_what_changed_since_the_run_before_and_any_versions_compare(page, history):
    page.goto(f"{history.runs[3].route}/code")
    expect(page.locator("#changes h2")).to_have_text("Changes since version 1")
    expect(page.locator(".change summary strong")).to_have_text(["etl.py", "other.py"])
    expect(change(page, "etl.py").locator(".removed")).to_contain_text("echo before")
    expect(change(page, "etl.py").locator(".added")).to_contain_text("echo after")

    page.get_by_label("Compared with").select_option("2")
    expect(page.locator(".change summary strong")).to_have_text(["other.py"])
    assert page.url.endswith("?version=3&since=2")
    page.goto("/dags/cc_etl/code?version=1&since=3")
    expect(change(page, "other.py").locator(".chip")).to_have_text("removed")
    expect(page.locator("#source")).to_contain_text("echo before")
    assert page.goto("/dags/cc_etl/code?since=99").status == 404


def test_every_text_file_counts_and_secrets_and_data_stay_where_they_belong(page, cluster, history):
    page.goto(f"{history.runs[4].route}/code")
    expect(change(page, "load.sh").locator(".added").first).to_contain_text("echo two")
    expect(change(page, "rows.yaml").locator(".added")).to_contain_text("rows: 2000")
    expect(change(page, "db.ini")).to_contain_text("seems to hold a secret")
    expect(change(page, "logo.png")).to_contain_text("It is not text")
    expect(change(page, "send.sh")).to_contain_text("open-sesame")
    assert "hunter" not in page.content()

    log_in(page, cluster, cluster.new_token("cc_onlooker", "viewer"))
    page.goto(f"{history.runs[4].route}/code")
    expect(change(page, "load.sh").locator(".added").first).to_contain_text("echo two")
    expect(change(page, "rows.yaml")).to_contain_text("Only operators of the team cc_team")
    expect(change(page, "send.sh")).to_contain_text("may hold a secret")
    page.get_by_label("File").select_option("rows.yaml")
    expect(page.locator("#source .notice")).to_contain_text("Only operators")
    assert "rows: " not in page.content()


def test_a_run_that_was_moved_to_newer_code_says_which_task_ran_which(page, history):
    run = history.to_move
    run.command("clear", task="load", latest=True)
    run.wait_for("load", state="success", tries=2)
    run.wait()
    page.goto(f"{run.route}/code")
    lines = ["Version 4: load", "Version 3: fetch, load (an earlier try)"]
    expect(page.locator("#mixed p:has(a)")).to_have_text(lines)
    page.locator("#mixed").get_by_role("link", name="Version 3").click()
    page.get_by_label("File").select_option("load.sh")
    expect(page.locator("#source td")).to_have_text("echo one")
