"""Numbered tasks whose source changes during the run fail, unless their work is still their own."""

import pytest
from support.command import states, write

DAG = """
import os, uuid
from datetime import datetime
from pathlib import Path
from airflow.sdk import DAG, task

SOURCE = Path(os.environ["SOURCE"])
ROWS = [line.split() for line in SOURCE.read_text().splitlines()]

with DAG("numbered"):
    change = task(lambda: SOURCE.write_text({after!r}), task_id="change")()

    @task
    def load(*arguments):
        return ROWS[0][0] and arguments

    for n, row in enumerate(ROWS):
        change >> load.override(task_id=f"load_{{n}}")({arguments})
"""
A, B, C = (f"{digit * 8}-1111-2222-3333-444444444444" for digit in "123")


@pytest.mark.parametrize(
    ("arguments", "before", "after", "state"),
    [
        ("*row", "orders\nusers", "accounts\norders", "failed"),
        ("*row", "orders\nusers", "orders\nvisits", "failed"),
        ("n", "orders\nusers", "accounts\norders", "failed"),
        ("n, *row", "2024-01-01.csv\n2024-01-02.csv", "2024-01-02.csv\n2024-02-01.csv", "failed"),
        ("*row", f"{A}\n{B}", f"{C}\n{A}", "failed"),
        ("*row, uuid.uuid4().hex[:8]", "orders\nusers", "accounts\norders", "failed"),
        ("f'{row[0]}_{datetime.now():%H%M%S%f}'", "orders\nusers", "accounts\norders", "failed"),
        ("*row", "orders 01-01\nusers 01-02", "orders 01-02\nusers 01-03", "success"),
        ("*row, datetime.now(), uuid.uuid4(), __file__", "a\nb", "a\nb", "success"),
        ("*row", "sale_24\nsale_25\nuser_25", "sale_23\nsale_24\nuser_25", "failed"),
        ("*row", "orders full\nusers delta", "accounts full\norders delta", "failed"),
        ("*row", "orders done\nusers pending", "orders done\nusers done", "success"),
        ("*row", "orders old\nusers old", "orders new\nusers new", "success"),
    ],
)
def test_the_last_task(orchestrator, tmp_path, arguments, before, after, state):
    file = write(tmp_path / "dags" / "numbered.py", DAG.format(after=after, arguments=arguments))
    run = orchestrator.run(file, env={"SOURCE": write(tmp_path / "source", before)})
    assert states(run)["load_1"] == state
    assert state == "success" or "another task's work" in run["tasks"]["load_1"]["reason"]


def test_a_green_run_says_that_a_parents_dates_kept_a_task_from_running(orchestrator, tmp_path):
    dag = """
        from datetime import datetime
        from airflow.sdk import DAG, task

        with DAG("dated", start_date=datetime(2020, 1, 1)):
            old = task(lambda: 1, task_id="old", end_date=datetime(2021, 1, 1))()
            old >> task(lambda: 1, task_id="after")()
    """
    assert "after did not run" in orchestrator.run(write(tmp_path / "dated.py", dag))["reason"]


def test_a_wait_that_has_begun_outlasts_a_change_in_what_its_file_reads(orchestrator, tmp_path):
    dags = """
        import os
        from airflow.providers.standard.operators import trigger_dagrun
        from airflow.sdk import DAG, task

        INBOX, Trigger = os.environ["INBOX"], trigger_dagrun.TriggerDagRunOperator
        with DAG("child"):
            task(lambda: os.remove(f"{INBOX}/orders"), task_id="archive")()
        with DAG("parent"):
            for name in os.listdir(INBOX):
                Trigger(task_id=name, trigger_dag_id="child", wait_for_completion=True)
    """
    inbox = write(tmp_path / "inbox" / "orders", "").parent
    file = write(tmp_path / "dags" / "inbox.py", dags)
    assert orchestrator.run(file, "--dag", "parent", env={"INBOX": inbox})["state"] == "success"


def test_run_waits_for_no_callback_of_a_file_that_no_longer_loads(orchestrator, tmp_path):
    dag = """
        import os
        from airflow.sdk import DAG, task

        open(os.environ["SOURCE"]).close()
        with DAG("spent", on_failure_callback=print):
            remove = task(lambda: os.remove(os.environ["SOURCE"]), task_id="remove")()
            remove >> task(lambda: 1, task_id="after")()
    """
    source = write(tmp_path / "source", "")
    run = orchestrator.run(write(tmp_path / "dags" / "spent.py", dag), env={"SOURCE": source})
    assert "did not load" in run["tasks"]["after"]["reason"]
