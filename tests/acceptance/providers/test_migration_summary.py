"""What `check` says of a folder that comes from Airflow."""

import pytest
from support.command import write

HEAD = "from airflow import DAG\nfrom airflow.operators.bash import BashOperator\n"
FILES = {
    "fine.py": '''
        """Reads /opt/airflow/nothing, says only its docstring."""
        try:
            from airflow.providers.slack.hooks.slack import SlackHook
        except ImportError:
            pass
        with DAG("fine"):
            BashOperator(task_id="a", bash_command="curl http://h/tmp/x > /tmp/rows.csv")
    ''',
    "two.py": """
        from airflow.providers.amazon.aws.hooks.s3 import S3Hook
        from lib.warehouse import load
        first, second = DAG("first"), DAG("second")
    """,
    "helped.py": """
        from lib import warehouse
        dag = DAG("helped")
    """,
    "late.py": """
        def work():
            import only_in_a_container
            from airflow.providers.postgres.hooks.postgres import PostgresHook
        dag = DAG("late")
    """,
    "nested.py": """
        from airflow.operators.subdag import SubDagOperator
        import not_installed_anywhere
        dag = DAG("nested")
    """,
    "wrong.py": "dag = DAG('wrong', schedule='61 * * * *')",
}


@pytest.fixture
def folder(tmp_path):
    for name, text in FILES.items():
        file = write(tmp_path / name, text)
        file.write_text(HEAD + file.read_text())
    write(tmp_path / "lib" / "warehouse.py", "from .db import PostgresHook\nload = '/mnt/lake'")
    write(tmp_path / "lib" / "db.py", "from airflow.hooks.postgres_hook import PostgresHook")
    return tmp_path


def test_every_blocker_is_found_and_ranked_by_the_dags_it_blocks(orchestrator, folder):
    migration = orchestrator("check", folder, "--json", code=2).json["migration"]
    assert (migration["ready"], migration["dags"]) == (1, 7)
    assert migration["providers"] == ["postgres", "amazon"]
    blockers = [(each["dags"], sorted(each["places"])) for each in migration["blockers"]]
    assert blockers[:2] == [(4, ["late.py:5", "lib/db.py:1"]), (2, ["two.py:3"])]
    assert sorted(blockers[2:]) == [(1, ["nested.py:3"]), (1, ["nested.py:4"]), (1, ["wrong.py:3"])]
    assert [path["text"] for path in migration["paths"]] == ["/tmp/rows.csv", "/mnt/lake"]


def test_the_summary_comes_last_with_the_command_to_run(orchestrator, folder):
    summary = orchestrator("check", folder, code=2).out.partition("Ready to run: 1 of 7 DAGs.")[2]
    assert "orchestrator providers add postgres amazon\n" in summary
    assert "SubDagOperator is replaced by TaskGroup" in summary
    assert summary.endswith("lib/warehouse.py:2  /mnt/lake\n")
