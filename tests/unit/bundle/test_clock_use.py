"""Telling from a file's text that it reads the clock as it loads."""

import pytest

from orchestrator.runtime.tracing.clock_use import clock_shapes_graph, reads_clock

START = "def start():\n    return days_ago(1)\n"


@pytest.mark.parametrize(
    "code",
    [
        "class Factory:\n    def __init__(self):\n        self.start = days_ago(1)\nFactory()",
        "class Team:\n    @property\n    def start(self):\n        return days_ago(1)",
        "class Team:\n    start: datetime = field(default_factory=datetime.now)",
        START + "class Team:\n    first: datetime = field(default_factory=start)",
        START + "from dates import start as first\nfirst()",
        START + "list(map(start, TEAMS))",
        "@task(start_date=days_ago(1))\ndef work():\n    pass",
        "def dag_policy(dag):\n    dag.start_date = days_ago(1)",
        "from time import time\nSTAMP = time()",
        "END = pendulum.tomorrow()",
    ],
)
def test_a_reading_counts_however_the_load_comes_to_it(tmp_path, code):
    (file := tmp_path / "dag.py").write_text(code)
    assert reads_clock([str(file)])


@pytest.mark.parametrize(
    "code",
    [
        START + "PythonOperator(python_callable=start, on_failure_callback=start)",
        "@task\n" + START + "start()",
        "class Mine(BaseOperator):\n    def execute(self, context):\n        return time.time()",
        "class Team:\n    at: time = time(6)\n    tags: list = field(default_factory=list)",
    ],
)
def test_a_reading_that_only_a_task_makes_does_not_count(tmp_path, code):
    (file := tmp_path / "dag.py").write_text(code)
    assert not reads_clock([str(file)])


@pytest.mark.parametrize(
    ("then", "shapes"),
    [
        ("for month in months_until(date.today()): EmptyOperator(task_id=month)", True),
        ("for month in months_until(self.made): EmptyOperator(task_id=month)", True),
        ("for table in self.tables: EmptyOperator(task_id=table, doc=str(self.made))", False),
    ],
)
def test_a_constructor_can_let_the_date_decide_the_tasks(tmp_path, then, shapes):
    code = f"class Group:\n def __init__(self):\n  self.made = date.today()\n  {then}\nGroup()"
    (file := tmp_path / "dag.py").write_text(code)
    assert clock_shapes_graph([str(file)]) is shapes
