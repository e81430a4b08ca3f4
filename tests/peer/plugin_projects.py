"""Runs a project of tests/cases/plugins on real Airflow's own scheduler, and records the result.

    python tests/peer/plugin_projects.py AIRFLOW_ENVIRONMENT PROJECT…

writes PROJECT/airflow2.json or airflow3.json. Listeners and policies are called by Airflow's
services, so this starts those, on SQLite and on loopback.
"""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import plugin_projects
from support.ports import free_port

LINKS = """
import json, sys
from airflow import settings
from airflow.models import TaskInstance
from airflow.models.serialized_dag import SerializedDagModel

links = {}
for ti in settings.Session().query(TaskInstance).all():
    task = SerializedDagModel.get_dag(ti.dag_id).get_task(ti.task_id)
    name = ti.task_id if ti.map_index < 0 else f"{ti.task_id}[{ti.map_index}]"
    found = {link: task.get_extra_links(ti, link) for link in task.extra_links}
    links[f"{ti.dag_id} {name}"] = {link: url for link, url in found.items() if url}
json.dump(links, open(sys.argv[1], "w"))
"""


class Installation:
    def __init__(self, environment, project, home):
        self.home, self._bin = home, Path(environment, "bin")
        shutil.copytree(project, home, dirs_exist_ok=True)
        self.port = free_port()
        self._environment = os.environ | {
            "PATH": f"{self._bin}:{os.environ['PATH']}",
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__CORE__FERNET_KEY": "",
            "AIRFLOW__CORE__PARALLELISM": "2",
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"http://127.0.0.1:{self.port}/execution/",
            "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "False",
            "AIRFLOW__SCHEDULER__SCHEDULE_AFTER_TASK_EXECUTION": "False",
            **plugin_projects.settings_of(project, home / "out"),
        }
        self.version = self.airflow("version").split()[-1][0]

    def run(self, program, *arguments):
        command = [self._bin / program, *arguments]
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def airflow(self, *arguments):
        return self.run("airflow", *arguments)

    def start(self, stack, *arguments):
        log = stack.enter_context((self.home / f"{arguments[0]}.log").open("w"))
        options = {"env": self._environment, "stdout": log, "stderr": log}
        service = subprocess.Popen(
            [self._bin / "airflow", *arguments], start_new_session=True, **options
        )
        stack.callback(_stop, service)

    def rows(self, query, *values):
        with closing(sqlite3.connect(self.home / "airflow.db", timeout=60)) as db:
            return db.execute(query, values).fetchall()


def _stop(service):
    service.terminate()
    with suppress(subprocess.TimeoutExpired):
        service.wait(30)
    with suppress(ProcessLookupError):
        os.killpg(service.pid, signal.SIGKILL)


def _run_all(airflow, dag_ids):
    is_2 = airflow.version == "2"
    airflow.airflow("db", "migrate")
    airflow.airflow("dags", "reserialize")
    for name, slots in plugin_projects.POOLS.items():
        airflow.airflow("pools", "set", name, str(slots), name)
    with ExitStack() as stack:
        if not is_2:
            address = ("-H", "127.0.0.1", "-p", str(airflow.port))
            airflow.start(stack, "api-server", "--apps", "execution", *address)
        for dag_id in dag_ids:
            date = ("-e" if is_2 else "-l", plugin_projects.DATE)
            conf = ("-c", json.dumps(plugin_projects.CONF))
            airflow.airflow("dags", "trigger", dag_id, "-r", plugin_projects.RUN_ID, *date, *conf)
        airflow.start(stack, "scheduler", "--skip-serve-logs")
        deadline = time.monotonic() + 900
        while airflow.rows("select 1 from dag_run where state in ('queued', 'running')"):
            assert time.monotonic() < deadline, (airflow.home / "scheduler.log").read_text()[-3000:]
            time.sleep(1)
        time.sleep(10)  # for the listeners that follow the last change of state


def _result(airflow, dag_id, links):
    tasks = {}
    columns = "task_id, map_index, state, pool"
    query = f"select {columns} from task_instance where dag_id = ? order by 1, 2"
    for task_id, index, state, pool in airflow.rows(query, dag_id):
        name = task_id if index < 0 else f"{task_id}[{index}]"
        tasks[name] = {"state": state, "pool": pool}
        if found := links.get(f"{dag_id} {name}"):
            tasks[name]["links"] = found
    ((state,),) = airflow.rows("select state from dag_run where dag_id = ?", dag_id)
    return {"state": state, "tasks": tasks}


def record(environment, project):
    with tempfile.TemporaryDirectory() as folder:
        airflow = Installation(environment, project, home := Path(folder))
        dag_ids = plugin_projects.dag_ids(project)
        _run_all(airflow, dag_ids)
        observed = plugin_projects.observed(home / "out")
        airflow.run("python", "-c", LINKS, home / "links.json")
        links = json.loads((home / "links.json").read_text())
        runs = {dag_id: _result(airflow, dag_id, links) for dag_id in dag_ids}
    text = json.dumps({"runs": runs, **observed}, indent=1)
    (project / f"airflow{airflow.version}.json").write_text(f"{text}\n")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for each in sys.argv[2:]:
        record(sys.argv[1], Path(each))
