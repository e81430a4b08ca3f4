"""One process of real Airflow, on SQLite, that runs DAG files on request.

    python tests/peer/real_airflow.py AIRFLOW_ENVIRONMENT CASE.py…

writes CASE.json beside each file, in the form of tests/cases/conformance.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

SIDE = Path(__file__).with_name("airflow_side.py")


class RealAirflow:
    def __init__(self, requests, answers, log):
        self._requests, self._answers, self._log = requests, answers, log
        self.version = self._answer()

    def run(self, file, conf=None, order=()):
        """`order` names the tasks that should end first, as far as the graph allows."""
        request = {"file": str(Path(file).resolve()), "conf": conf, "order": order}
        print(json.dumps(request), file=self._requests, flush=True)
        return self._answer()

    def _answer(self):
        if line := self._answers.readline():
            return json.loads(line)
        raise RuntimeError(f"Airflow ended:\n{self._log.read_text()[-3000:]}")


@contextmanager
def real_airflow(environment):
    with tempfile.TemporaryDirectory() as home, Path(home, "log").open("w") as log:
        Path(home, "dags").mkdir()
        settings = {
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR",
            "AIRFLOW_CONN_FS_DEFAULT": "fs://?path=/",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        reading, writing = os.pipe()
        process = subprocess.Popen(
            ["nice", "-n", "4", Path(environment, "bin", "python"), "-P", SIDE, str(writing)],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=[writing],
            text=True,
        )
        os.close(writing)
        with process, os.fdopen(reading) as answers:
            try:
                yield RealAirflow(process.stdin, answers, Path(log.name))
            finally:
                process.kill()


def record(airflow, file):
    """A case must give one result in two orders of its tasks."""
    line = re.search(r"^# run conf: (.*)", file.read_text(), re.MULTILINE)
    conf = {"conf": json.loads(line[1])} if line else {}
    first = airflow.run(file, **conf)
    second = airflow.run(file, order=sorted(first.get("tasks", ()), reverse=True), **conf)
    if first != second or "crash" in first:
        print(f"{file} has no one result:\n{first}\n{second}")
        return
    tasks, _ = first.pop("tasks", {}), first.pop("graph", None)
    if message := first.pop("message", None):
        print(f"{file} does not load: …{message[-200:]}")
    fields = {"airflow": [airflow.version[0]]} | conf | first
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items()]
    if tasks:
        rows = (f"    {json.dumps(name)}: {json.dumps(task)}" for name, task in tasks.items())
        lines.append('  "tasks": {\n' + ",\n".join(rows) + "\n  }")
    file.with_suffix(".json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with real_airflow(sys.argv[1]) as peer:
        for case in sys.argv[2:]:
            record(peer, Path(case))
