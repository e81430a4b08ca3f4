"""Records what real Airflow's services make of a watched file that appears twice.

    python tests/peer/watchers.py AIRFLOW_3_ENVIRONMENT

writes tests/cases/watchers/flag_file.json: by DAG, what each of its runs has returned.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

from support.command import CASES, wait_for, write
from support.ports import free_port

CASE = CASES / "watchers" / "flag_file.py"
NO_LOGS = "--skip-serve-logs"
RETURNED = "select dag_id, value from xcom where key = 'return_value' order by timestamp"


def record(environment, home):
    flag, port = home / "flag", free_port()
    write(home / "dags" / CASE.name, CASE.read_text().replace("FLAG_PATH", str(flag)))
    settings = os.environ | {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        "AIRFLOW__CORE__PARALLELISM": "1",
        "AIRFLOW__API__HOST": "127.0.0.1",
        "AIRFLOW__API__PORT": str(port),
        "AIRFLOW__API__BASE_URL": f"http://127.0.0.1:{port}",
        "AIRFLOW__API_AUTH__JWT_SECRET": "only-for-this-recording-" * 4,
    }

    def airflow(*words):
        return [Path(environment, "bin", "airflow"), *words]

    def returned(count):
        with closing(sqlite3.connect(home / "airflow.db", timeout=60)) as db:
            return len(rows := db.execute(RETURNED).fetchall()) >= count and rows

    for words in (("db", "migrate"), ("dags", "reserialize"), ("dags", "reserialize")):
        subprocess.run(airflow(*words), env=settings, check=True)
    with ExitStack() as stack:
        for words in (("api-server",), ("scheduler", NO_LOGS), ("triggerer", NO_LOGS)):
            service = stack.enter_context(subprocess.Popen(airflow(*words), env=settings))
            stack.callback(service.terminate)
        for count in (2, 4):
            flag.touch()
            rows = wait_for(lambda count=count: returned(count), "the runs", 240)
    found = {}
    for dag_id, value in sorted(rows, key=lambda row: row[0]):
        found.setdefault(dag_id, []).append(json.loads(value))
    CASE.with_suffix(".json").write_text(json.dumps(found) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        record(sys.argv[1], Path(folder))
