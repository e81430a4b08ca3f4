"""Under `run`: what attempts use is recorded, and one that takes too much is stopped alone."""

import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from support import cgroup_files
from support.cgroup_files import MB
from support.command import clean_environment, states, write

HELPERS = """
import mmap, multiprocessing, os, subprocess, sys, tempfile, time
from pathlib import Path
from airflow.sdk import DAG, task
from airflow.utils.operator_resources import Resources

MARKS = Path(os.environ["MARKS"])

def hold(megabytes):
    return b"x" * (megabytes << 20)

def burn(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass

def wait_for(name):
    while not (MARKS / name).exists():
        time.sleep(0.01)

def mark(context):
    (MARKS / context["ti"].task_id).write_text(str(context["exception"]))
"""
USES = """
CHILD = '''
import os, time
held = b"x" * (60 << 20)
while time.process_time() < 0.3: pass
print(os.getpid(), flush=True)
time.sleep(600)
'''

def start_child():
    child = subprocess.Popen([sys.executable, "-c", CHILD], stdout=-1, start_new_session=True)
    with (MARKS / "children").open("ab") as pids:
        pids.write(child.stdout.readline())

def limit(size):
    return {"KubernetesExecutor": {"limit_memory": size}}

with DAG("uses", schedule=None, default_args={"on_failure_callback": mark}):
    @task
    def trivial():
        return int(Path("/proc/self/oom_score_adj").read_text())

    @task(resources=Resources())
    def brief_peak():
        hold(100)

    @task
    def leaves_children():
        start_child(), start_child()
        time.sleep(1)

    @task(on_success_callback=lambda context: (hold(80), burn(0.3)))
    def calls_back():
        burn(0.3)

    @task.sensor(mode="reschedule", poke_interval=0.01)
    def pokes():
        burn(0.2)
        if not (MARKS / "poked").exists():
            (MARKS / "poked").write_bytes(hold(80)[:1])
            return False
        return True

    @task(resources={"ram": 200})
    def forks():
        held = hold(80)
        with multiprocessing.get_context("fork").Pool(6) as pool:
            pool.map(time.sleep, [0.6] * 6)
        for _ in range(100):
            subprocess.run("true")

    @task(resources={"ram": 100})
    def maps_a_file():
        with tempfile.TemporaryFile() as file:
            for _ in range(150):
                file.write(hold(1))
            file.flush()
            mapped = mmap.mmap(file.fileno(), 0)
            mapped.find(b"y")
            time.sleep(0.5)

    @task(resources={"ram": 130})
    def children_pass_limit():
        start_child(), start_child()
        time.sleep(600)

    @task(executor_config=limit("100Mi"), retries=1, retry_delay=0)
    def passes_limit():
        held = hold(200)
        time.sleep(600)

    from airflow.providers.standard.operators.python import PythonOperator
    PythonOperator.partial(
        task_id="mapped", python_callable=lambda: (hold(100), time.sleep(1)) and None
    ).expand(executor_config=[limit("90Mi"), limit("1Gi")])

    trivial(), brief_peak(), leaves_children(), calls_back(), pokes(), forks(), maps_a_file()
    children_pass_limit(), passes_limit() >> task(lambda: None, task_id="never")()
"""
CROWDED = """
with DAG("crowded", schedule=None):
    @task
    def neighbour(number):
        held = hold(50)
        (MARKS / str(number)).touch()
        wait_for("hog")

    @task(on_failure_callback=mark)
    def hog():
        wait_for("0"), wait_for("1")
        held = [hold(10) for _ in range(60)]
        time.sleep(600)

    neighbour.expand(number=[0, 1]), hog()
"""


@pytest.fixture(scope="module")
def marks(tmp_path_factory):
    return tmp_path_factory.mktemp("marks")


@pytest.fixture(scope="module")
def tasks(orchestrator, tmp_path_factory, marks):
    file = write(tmp_path_factory.mktemp("uses") / "uses.py", HELPERS + USES)
    return orchestrator.run(file, "--slots", 3, env={"MARKS": marks})["tasks"]


@pytest.mark.parametrize(
    ("name", "megabytes", "seconds"),
    [
        ("brief_peak", 100, 0),
        ("leaves_children", 120, 0.55),
        ("calls_back", 80, 0.6),
        ("pokes", 80, 0.4),
        ("forks", 80, 0),
        ("maps_a_file", 0, 0),
    ],
)
def test_an_attempt_records_what_it_used(tasks, name, megabytes, seconds):
    task, base = tasks[name], tasks["trivial"]["peak_memory_bytes"]
    assert task["state"] == "success", task
    assert 10 * MB < base < 100 * MB
    assert (megabytes - 15) * MB < task["peak_memory_bytes"] - base < (megabytes + 40) * MB
    assert seconds < task["cpu_seconds"] and (not seconds or task["cpu_seconds"] < seconds * 1.45)


def test_a_task_that_never_ran_has_used_nothing(tasks):
    assert (tasks["never"]["peak_memory_bytes"], tasks["never"]["cpu_seconds"]) == (None, None)


def test_a_task_past_its_limit_is_retried_and_then_fails_with_its_callback(tasks, marks):
    task = tasks["passes_limit"]
    assert (task["state"], task["tries"]) == ("failed", 2)
    assert "past the limit of 100 MB from executor_config (limit_memory='100Mi')" in task["reason"]
    assert task["peak_memory_bytes"] > 100 * MB
    assert (marks / "passes_limit").read_text() == task["reason"]


def test_children_count_against_the_limit_and_die_with_it(tasks, marks):
    task = tasks["children_pass_limit"]
    assert "past the limit of 130 MB from resources (ram=130)" in task["reason"]
    assert task["cpu_seconds"] > 0.3
    assert not any(map(psutil.pid_exists, map(int, (marks / "children").read_text().split())))


def test_each_index_of_a_mapped_task_has_its_own_limit(tasks):
    assert "limit of 90 MB" in tasks["mapped[0]"]["reason"]
    assert tasks["mapped[1]"]["state"] == "success"


def test_the_kernel_prefers_user_code_to_the_worker(tasks):
    ours = int(Path("/proc/self/oom_score_adj").read_text())
    assert tasks["trivial"]["return_value"] > min(ours, 999)


def test_only_the_largest_attempt_is_stopped_before_the_container_is_full(tmp_path):
    file = write(tmp_path / "dags" / "crowded.py", HELPERS + CROWDED)
    program = (sys.executable, "-P", cgroup_files.__file__, tmp_path, "700")
    done = subprocess.run(
        [*program, "run", file, "--json", "--slots", "3"],
        env=clean_environment(ORCHESTRATOR_HOME=tmp_path / "home", MARKS=tmp_path),
        capture_output=True,
        timeout=120,
    )
    run = json.loads(done.stdout)
    assert states(run) == {"neighbour[0]": "success", "neighbour[1]": "success", "hog": "failed"}
    assert "container was running out of memory" in run["tasks"]["hog"]["reason"]
    assert "of 700 MB left), and it was the largest" in run["tasks"]["hog"]["reason"]
