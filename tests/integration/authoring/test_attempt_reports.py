"""What an attempt says to its supervisor, and writes to its log."""

import json

import pytest

# Runs one job as the fork server would, and prints what the supervisor was told and asked.
SUPERVISE = """
import json, os, sys
from datetime import UTC, datetime
import msgspec
from orchestrator.core.records import RunInfo, TaskInfo
from orchestrator.core.states import TaskState
from orchestrator.core.spec.dag import Dialect, DialectChoice
from orchestrator.protocol.jobs import Attempt, Callback, Source
from orchestrator.protocol.questions import PullItem
from orchestrator.runtime import jobs
from orchestrator.runtime.forkserver import preloading

class Recorder:
    def ask(self, question):
        self.tell(question)
        return '"item"' if isinstance(question, PullItem) else []

    def tell(self, notice):
        print(msgspec.json.encode(notice).decode(), file=sys.stderr)

preloading.warm_up()
modules, now = set(sys.modules), datetime.now(UTC)
source = Source(os.getcwd(), "work.py", DialectChoice(Dialect.AIRFLOW_3, ""))
dates = dict.fromkeys(("logical_date", "interval_start", "interval_end", "run_after"), now)
run = RunInfo(dag_id="work", run_id="r", run_type="manual", state="running", **dates)
task_id, index, state = sys.argv[1], int(sys.argv[2]), TaskState(sys.argv[3])
task = TaskInfo(task_id=task_id, map_index=index, state=state, tries=1, max_tries=0)
if state == "running":
    jobs.run_job(Attempt(source=source, run=run, task=task, now=now), Recorder())
else:
    jobs.run_job(Callback(source, run, task, "its worker was lost"), Recorder())
print(json.dumps({"type": "Imported", "names": list(set(sys.modules) - modules)}), file=sys.stderr)
"""

WORK = """
import os, signal, sys, time
from airflow.sdk import DAG, BaseOperator, get_current_context, task

def alert(context):
    print("alerted:", context["exception"])

class Stopped(BaseOperator):
    def execute(self, context):
        try:
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(60)
        except Exception:
            print("swallowed")

    def on_kill(self):
        print("cleaned up")

def divide(n):
    return 1 / n

with DAG("work"):
    @task
    def trivial(ds, ti):
        return [1, 2]

    @task(map_index_template="{{ name }}")
    def each(item):
        get_current_context()["name"] = item.upper()

    @task(on_failure_callback=alert)
    def fails():
        divide(0)

    @task
    def forks():
        if os.fork() == 0:
            sys.exit(0)
        os.wait()

    each.expand(item=trivial())
    fails()
    forks()
    Stopped(task_id="stopped", on_failure_callback=alert)
    task(task_id="typo")(lambda text: text)("{{ dss }}")
"""


@pytest.fixture(scope="module")
def attempt(new_folder):
    folder = new_folder({"work.py": WORK})

    def run(task_id, index=-1, state="running"):
        done = folder.python("-Pc", SUPERVISE, task_id, str(index), state)
        assert done.returncode == 0, done.stderr
        said = {}
        for message in map(json.loads, done.stderr.splitlines()):
            said.setdefault(message.pop("type"), []).append(message)
        return said, done.stdout

    return run


def test_a_trivial_task_asks_nothing_and_imports_nothing(attempt):
    said, _ = attempt("trivial")
    assert said.keys() == {"TimeLimit", "Outcome", "Imported"}
    assert said["Outcome"] == [
        {"ending": "success", "xcoms": {"return_value": "[1,2]"}, "length": 2}
    ]
    assert [name for name in said["Imported"][0]["names"] if not name.endswith("_work")] == []


def test_a_mapped_task_reads_only_its_item_and_names_its_index(attempt):
    said, _ = attempt("each", index=1)
    assert said["PullItem"] == [{"task_id": "trivial", "position": 1}]
    assert not {"PullXComs", "CountItems"} & said.keys()
    assert said["Rendered"][-1] == {
        "fields": {"op_kwargs": "{'item': 'item'}"},
        "map_label": "ITEM",
    }


def test_a_failure_shows_only_the_users_frames_and_then_calls_back(attempt):
    said, log = attempt("fails")
    (outcome,) = said["Outcome"]
    assert (
        outcome["reason"] == "ZeroDivisionError: division by zero" and outcome["callbacks_follow"]
    )
    frames = [line for line in log.splitlines() if line.startswith("  File ")]
    assert len(frames) == 2 and all("work.py" in frame for frame in frames)
    assert log.endswith("alerted: division by zero\n")


def test_a_stopped_task_cleans_up_and_calls_nobody_back(attempt):
    said, log = attempt("stopped")
    assert said["Outcome"][0]["ending"] == "failed"
    assert "cleaned up" in log and "swallowed" not in log and "alerted" not in log


def test_a_process_that_the_task_forks_reports_no_outcome(attempt):
    assert attempt("forks")[0]["Outcome"] == [{"ending": "success"}]


def test_an_undefined_name_in_a_template_names_the_field_and_a_near_name(attempt):
    reason = attempt("typo")[0]["Outcome"][0]["reason"]
    assert reason == "Cannot render op_args: 'dss' is undefined. Did you mean 'ds'?"


def test_a_lost_attempt_still_gets_its_failure_callback(attempt):
    assert attempt("fails", state="failed")[1] == "alerted: its worker was lost\n"
