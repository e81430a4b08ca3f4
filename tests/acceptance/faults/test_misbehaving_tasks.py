"""Whatever a task does, only that task is affected, and it gets a reason."""

import json

import pytest
from support.command import wait_for
from support.faults import peak_megabytes
from support.probe_bundle import SPAWNER, ProbeBundle, is_alive

UNRULY = """
import ctypes, math, random, threading, uuid

shared_file, shared_random, shared_id = open(__file__), random.Random(), uuid.uuid4()
lock = threading.Lock()
threading.Thread(target=lambda: [lock.acquire(), time.sleep(0.2), lock.release()]).start()
BRIEF = {"execution_timeout": timedelta(seconds=1)}

def swallow():
    while True:
        try:
            time.sleep(1)
        except BaseException:
            pass

def block_in_c():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ctypes.CDLL(None).sleep(600)

def hang_in_finally():
    try:
        time.sleep(600)
    finally:
        time.sleep(600)

def raise_nul():
    raise ValueError("a\\0b")

def close_everything():
    os.closerange(0, 1024)

def use_lock():
    with lock:
        return True

def check_odd(values):
    return [math.isnan(values[0]), values[1] == math.inf, values[2] == "a\\0b\\ud800"]

def do(function, task_id=None, **options):
    return task(function, task_id=task_id or function.__name__, **options)

with DAG(ID, max_active_tasks=30):
    step("bystander")
    do(lambda: ctypes.string_at(0), "segfault")()
    do(lambda: os.kill(os.getpid(), 9), "killed", on_failure_callback=callback("failure"),
       on_retry_callback=callback("retry"), **AGAIN)()
    do(lambda: os._exit(0), "exits")()
    do(lambda: os.killpg(0, signal.SIGKILL), "kills_its_group")()
    do(close_everything)()
    do(lambda: sys.stdin.read(), "reads_stdin")()
    do(spawn, "daemon")()
    do(spawn, "daemon_times_out", execution_timeout=timedelta(seconds=10))()
    for function in (swallow, block_in_c, hang_in_finally):
        do(function, **BRIEF)()
    do(lambda: os.write(1, b"bad \\xff\\0 bytes\\n"), "bad_bytes")()
    do(raise_nul)()
    do(check_odd)(do(lambda: [math.nan, math.inf, "a\\0b\\ud800"], "odd")())
    do(use_lock)()
    for name in ("twin_a", "twin_b"):
        do(lambda: [shared_file.readline(), shared_random.random(), str(shared_id)], name)()
"""


@pytest.fixture(scope="module")
def unruly(cluster, tmp_path_factory):
    probe = ProbeBundle(tmp_path_factory.mktemp("unruly") / "probe")
    probe.hold("daemon_times_out")
    run = probe.start(cluster, SPAWNER + UNRULY)
    return probe, run, run.wait()["tasks"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("segfault", "SIGSEGV"),
        ("killed", "SIGKILL (out of memory?)"),
        ("exits", "exited with code 0"),
        ("kills_its_group", "SIGKILL"),
        ("close_everything", "before it had finished"),
        ("daemon_times_out", "execution_timeout"),
        ("swallow", "execution_timeout"),
        ("block_in_c", "execution_timeout"),
        ("hang_in_finally", "execution_timeout"),
        ("raise_nul", "ValueError: a"),
    ],
)
def test_it_fails_with_a_reason(unruly, name, words):
    *_, tasks = unruly
    assert tasks[name]["state"] == "failed" and words in tasks[name]["reason"]


def test_the_others_succeed_on_their_first_try(unruly):
    *_, tasks = unruly
    for name in ("bystander", "reads_stdin", "daemon", "bad_bytes", "use_lock"):
        assert (tasks[name]["state"], tasks[name]["tries"]) == ("success", 1), name


def test_no_process_outlives_its_task(unruly):
    probe, *_ = unruly
    pids = [pid for entry in probe.journal("spawned") for pid in entry["pids"]]
    assert len(pids) == 6 and not any(map(is_alive, pids))


def test_a_task_that_dies_gets_its_failure_callback_once_and_only_after_its_last_try(unruly):
    probe, *_ = unruly
    (failure,), (retry,) = probe.wait_for("failure"), probe.wait_for("retry")
    assert (retry["try"], failure["try"]) == (1, 2) and "SIGKILL" in failure["error"]


def test_odd_values_and_bytes_arrive_whole_and_json_stays_valid(cluster, unruly):
    _, run, tasks = unruly
    assert tasks["check_odd"]["return_value"] == [True] * 3
    json.loads(cluster.cli("runs", "show", *run.ids, "--json").out, parse_constant=pytest.fail)
    assert "bad \ufffd\0 bytes" in cluster.cli("tasks", "logs", *run.ids, "bad_bytes").out


def test_tasks_share_nothing_that_their_file_made_on_import(unruly):
    *_, tasks = unruly
    (line_a, *drawn_a), (line_b, *drawn_b) = (tasks[f"twin_{n}"]["return_value"] for n in "ab")
    assert line_a == line_b != "" and set(drawn_a).isdisjoint(drawn_b)


def test_a_gigabyte_of_output_and_a_huge_result_leave_the_services_small(fault_cluster, probe):
    body = """
        @task
        def flood(block):
            for _ in range(1024):
                os.write(1, block.encode() * (2**20 // len(block)))
            print("the last words")
        with DAG(ID):
            flood.override(task_id="lines")("a line of the log\\n")
            flood.override(task_id="line")("x")
            big = task(lambda: "x" * 2**20, task_id="big")()
            task(lambda text: len(text), task_id="measure")(big)
            task(lambda: "x" * 300 * 2**20, task_id="huge")()
    """
    before = {name: peak_megabytes(fault_cluster.services[name].pid) for name in ("w1", "server")}
    run = probe.start(fault_cluster, body)
    tasks = run.wait()["tasks"]
    assert tasks["measure"]["return_value"] == 2**20
    assert tasks["huge"]["state"] == "failed" and "48 MB" in tasks["huge"]["reason"]
    for name in ("lines", "line"):
        log = fault_cluster.cli("tasks", "logs", *run.ids, name).out
        assert (
            "the last words" in log[-500:]
            and "bytes were left out" in log
            and len(log) < 18 * 2**20
        )
    for name, peak in before.items():
        assert peak_megabytes(fault_cluster.services[name].pid) - peak < 100, name


def test_clearing_a_task_that_ignores_sigterm_waits_for_its_death_and_calls_nothing_back(
    cluster, probe
):
    probe.hold("stubborn#1", "polite#1")
    body = """
        from airflow.sdk import BaseOperator
        class Polite(BaseOperator):
            def execute(self, context):
                self.ti = context["ti"]
                begin(), wait_while_held()
            def on_kill(self):
                note("on_kill", self.ti)
        def stubborn():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            begin(), wait_while_held()
        with DAG(ID, default_args={"on_failure_callback": callback("failure")}):
            task(stubborn)(), Polite(task_id="polite")
    """
    run = probe.start(cluster, body)
    probe.wait_for("start", 2)
    run.command("clear")
    assert {task["tries"] for task in run.wait()["tasks"].values()} == {2}
    wait_for(lambda: cluster.sql("SELECT count(*) FROM jobs") == [(0,)])
    assert probe.journal("on_kill") and not probe.journal("failure")
