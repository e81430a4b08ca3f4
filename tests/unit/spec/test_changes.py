"""Which tasks an edit of their code is said to change."""

import pytest
from support.specs import DATE, dag, task

from orchestrator.core.lint.checks import lint
from orchestrator.core.spec.changes import compare

FILES = {
    "pipeline.py": """\
from helpers import tidy
LIMIT = 10
@task
def extract(): return fetch(LIMIT)
@task
def load(rows): return tidy(rows)
dag = DAG("test", description="rows")
load(extract())
BashOperator(task_id="report", bash_command="echo done", dag=dag)
""",
    "helpers.py": "def tidy(rows): return tidy(rows[1:])\ndef unused(): return 1\n",
}


def loaded(old="", new=""):
    files = {name: text.replace(old, new).encode() for name, text in FILES.items()}
    tasks = task("extract", line=8), task("load", "extract", line=8), task("report", line=9)
    return {"test": lint([dag(*tasks)], files["pipeline.py"], DATE, files.get).specs[0]}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("echo done", "echo ready", ("report",)),
        ("fetch(", "read(", ("extract",)),
        ("= 10", "= 20", ("extract",)),
        ("rows[1:]", "rows[2:]", ("load",)),
        ("return 1", "return 2", ()),
        ('"rows"', '"all rows"', ()),
        ("fetch(LIMIT)", "fetch( LIMIT )  # enough", ()),
    ],
)
def test_an_edit_changes_the_tasks_whose_code_it_is_in_and_no_others(old, new, changed):
    (change,) = compare(loaded(), loaded(old, new))
    assert change.tasks_changed == changed
