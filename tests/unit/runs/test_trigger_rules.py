import csv

from support.command import CASES
from support.specs import DATE, dag, task

from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.runs.trigger_rules import Tally, decide
from orchestrator.core.spec.dag import TriggerRule
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import RunType, TaskState

with (CASES / "trigger_rules.csv").open(newline="") as file:
    ROWS = list(csv.DictReader(file))
WORDS = {"run": TaskState.SCHEDULED, "wait": TaskState.PENDING}


def recorded(row):
    return WORDS.get(row["decision"]) or TaskState(row["decision"])


def test_the_table_covers_every_rule():
    assert {row["rule"] for row in ROWS} == set(TriggerRule)


def test_every_rule_decides_as_airflow_did():
    for row in ROWS:
        tally = Tally()
        for state in row["upstream"].split():
            tally.count(TaskState(state))
        assert decide(TriggerRule(row["rule"]), tally).state is recorded(row), row


def test_a_run_follows_every_row_and_names_an_upstream_task_as_the_cause():
    for row in ROWS:
        parents = [
            Instance(f"p{n}", state=TaskState(s)) for n, s in enumerate(row["upstream"].split())
        ]
        ids = [parent.task_id for parent in parents]
        graph = Graph(dag(*map(task, ids), task("child", *ids, rule=row["rule"])))
        *_, child = RunMachine(graph, DATE, RunType.MANUAL, parents).instances()
        assert child.state is recorded(row), row
        if row["decision"] not in WORDS:
            assert child.cause in ids and row["rule"] in child.reason, row


def test_a_task_without_upstream_tasks_ignores_its_rule():
    assert {decide(rule, Tally()).state for rule in TriggerRule} == {TaskState.SCHEDULED}
