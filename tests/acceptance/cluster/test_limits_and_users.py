"""On a cluster: a worker's limit of memory, the usage of each try, and `run_as_user`."""

import os
import pwd
import re

import pytest
from support.cluster import Cluster
from support.command import wait_for, write

MB = 1024 * 1024
IS_ROOT = os.geteuid() == 0
OURS = pwd.getpwuid(os.geteuid()).pw_name
OTHER = pwd.getpwnam("daemon" if OURS == "nobody" else "nobody")
LIMITED = """
    import time
    from airflow.sdk import DAG, task

    def hold(megabytes, seconds):
        held = b"x" * (megabytes << 20)
        print("holding", flush=True)
        time.sleep(seconds)

    with DAG("limited", schedule=None):
        @task(retries=1, retry_delay=0)
        def shrinks(ti):
            hold(*((200, 600) if ti.try_number == 1 else (0, 0)))

        shrinks()
        task(hold, task_id="asks", resources={"ram": 400})(200, 0.5)
        request = {"KubernetesExecutor": {"request_memory": "400Mi"}}
        task(hold, task_id="requests", executor_config=request)(200, 0.5)

    with DAG("stopped", schedule=None):
        task(hold)(50, 600)
"""
USERS = """
    import os, subprocess, sys, tempfile
    from airflow.sdk import DAG, task

    LOADED_BY = os.getuid()

    def who():
        import colorsys, lazy
        from airflow.providers.http.hooks.http import HttpHook
        asks = "from airflow.sdk import Variable; import lazy; print(Variable.get('colour'))"
        with tempfile.NamedTemporaryFile() as file:
            owner = os.stat(file.name).st_uid
        try:
            os.setuid(0)
        except PermissionError:
            pass
        return {
            "uids": [LOADED_BY, owner, *os.getresuid()],
            "groups": sorted({*os.getresgid(), *os.getgroups()}),
            "names": [os.environ["HOME"], os.environ["USER"]],
            "child": subprocess.check_output([sys.executable, "-c", asks], text=True),
            "reads_others": [os.access(path, os.R_OK) for path in os.environ["OTHERS"].split()],
        }

    def tell(context):
        print("called back by", os.getuid())

    with DAG("users", schedule=None, default_args={"on_failure_callback": tell}):
        task(who, run_as_user="{other}")()
        task(who, task_id="unknown", run_as_user="no-such-user")()
        task(lambda: os._exit(3), task_id="dies", run_as_user="{other}")()
        task(lambda: 1, task_id="same", run_as_user="{ours}")()
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("limits")) as own:
        cache = own.folder / "homes" / "w" / "cache"
        others = [write(cache / name / "other" / "file", "") for name in ("bundles", "bytecode")]
        cache.parent.chmod(0o700)
        variables = own._worker_settings() | {"OTHERS": " ".join(map(str, others))}
        own.start("w", "worker", "--name", "w", "--task-memory", "150M", **variables)
        wait_for(own.consuming, "the worker")
        folder = tmp_path_factory.mktemp("dags")
        write(folder / "limited.py", LIMITED)
        write(folder / "users.py", USERS.replace("{ours}", OURS).replace("{other}", OTHER.pw_name))
        write(folder / "lazy.py", "")
        own.submit(folder)
        yield own


def test_the_workers_limit_holds_unless_a_task_asks_for_more(cluster):
    run = cluster.trigger("limited")
    assert run.wait()["state"] == "success"
    first, second = run.task("shrinks")["attempts"]
    assert "past the limit of 150 MB from the worker's --task-memory" in first["reason"]
    shown = cluster.cli("tasks", "show", *run.ids, "shrinks").out
    assert len(re.findall(r"\d MB +\d+\.\d\d s", shown)) == 2, shown
    assert first["reason"] in run.log("shrinks", attempt=1)
    assert first["peak_memory_bytes"] > 150 * MB > second["peak_memory_bytes"]
    shown = cluster.cli("runs", "show", *run.ids, "--json").json["tasks"]["shrinks"]
    for key in ("peak_memory_bytes", "cpu_seconds"):
        assert shown[key] == run.task("shrinks")[key] == second[key] > 0


def test_an_attempt_that_is_stopped_keeps_what_it_used(cluster):
    run = cluster.trigger("stopped")
    run.wait_for("hold", state="running")
    wait_for(lambda: "holding" in run.log("hold"))
    run.command("cancel")
    assert wait_for(lambda: run.task("hold")["peak_memory_bytes"]) > 50 * MB


def test_a_malformed_limit_is_refused(orchestrator):
    assert "Give it a unit" in orchestrator("worker", "--task-memory", "512", code=2).err


def test_a_task_runs_as_its_user_or_not_at_all(cluster):
    cluster.cli("variables", "set", "colour", "red")
    run = cluster.trigger("users")
    tasks = run.wait()["tasks"]
    assert tasks["same"]["state"] == "success"
    assert "'no-such-user' (run_as_user): the worker's machine has no" in tasks["unknown"]["reason"]
    wait_for(lambda: f"called back by {os.geteuid()}" in run.log("unknown"))
    if not IS_ROOT:
        assert "the worker may not switch users" in tasks["who"]["reason"]
        return
    assert tasks["who"].get("return_value") == {
        "uids": [OTHER.pw_uid] * 5,
        "groups": sorted(os.getgrouplist(OTHER.pw_name, OTHER.pw_gid)),
        "names": [OTHER.pw_dir, OTHER.pw_name],
        "child": "red\n",
        "reads_others": [False, False],
    }, run.log("who")
    wait_for(lambda: f"called back by {OTHER.pw_uid}" in run.log("dies"))


def test_the_default_user_is_that_of_tasks_alone(orchestrator, tmp_path):
    dag = """
        from airflow.sdk import DAG, task

        with DAG("default_user", schedule=None):
            @task.virtualenv
            def who():
                import os
                return os.getuid()
            who()
    """
    default = {"AIRFLOW__CORE__DEFAULT_IMPERSONATION": OTHER.pw_name}
    done = orchestrator("run", write(tmp_path / "dag.py", dag), "--json", env=default, code=None)
    who = done.json["tasks"]["who"]
    if IS_ROOT:
        assert who.get("return_value") == OTHER.pw_uid, done.text
    else:
        assert "the worker may not switch users" in who["reason"]
