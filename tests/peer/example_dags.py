"""Load the example DAGs that ship inside Airflow with both programs, and compare the graphs.

    python tests/peer/example_dags.py AIRFLOW_ENVIRONMENT [AIRFLOW_ENVIRONMENT…]

An environment is the folder of a virtual environment that has Airflow installed. Files that import
`airflow.example_dags` are left out. Exits 1 if more than two of the others differ.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import uv

ORCHESTRATOR = Path(sys.executable).with_name("orchestrator")
# What the examples import.
REQUIREMENTS = "httpx\napache-airflow-providers-common-sql\n"
IMPORTS_EXAMPLES = re.compile(r"(?m)^\s*(from|import) airflow\.example_dags")

# Runs in Airflow's Python. It writes each example's graphs in the shape that `check --json` has.
DESCRIBE = """
import json, sys
from pathlib import Path
import airflow
from airflow.models.dagbag import DagBag

def graph(dag):
    return {
        task.task_id: {
            "upstream": sorted(task.upstream_task_ids),
            "trigger_rule": getattr(task.trigger_rule, "value", task.trigger_rule),
            "retries": task.retries or 0,
        }
        for task in dag.tasks
    }

files = {}
for folder in Path(airflow.__file__).parent.rglob("example_dags"):
    bag = DagBag(str(folder))
    for dag in bag.dags.values():
        files.setdefault(str(folder), {}).setdefault(dag.fileloc, {})[dag.dag_id] = graph(dag)
Path(sys.argv[1]).write_text(json.dumps({"version": airflow.__version__, "folders": files}))
"""


def loaded_by_airflow(environment):
    with tempfile.TemporaryDirectory() as home:
        output = Path(home, "graphs.json")
        python, extra = Path(environment, "bin", "python"), f"{home}/packages"
        # Airflow 2 has virtual environments, and the examples' tasks for them, only with this.
        install = ["pip", "install", "--quiet", "--python", python, "--target", extra, "virtualenv"]
        subprocess.run([uv.find_uv_bin(), *install], check=True)
        settings = {"AIRFLOW_HOME": home, "AIRFLOW__CORE__LOAD_EXAMPLES": "False"}
        subprocess.run(
            [python, "-c", DESCRIBE, output],
            env={**os.environ, **settings, "PYTHONPATH": extra},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return json.loads(output.read_text())


def check(folder, version):
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(folder, copy := Path(scratch, "examples"))
        (copy / "requirements.txt").write_text(REQUIREMENTS)
        command = [ORCHESTRATOR, "check", copy, "--airflow", version[0], "--json"]
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def difference(file, graphs, report):
    for dag_id, theirs in graphs.items():
        if dag_id not in report["dags"]:
            errors = [each for each in report["errors"] if file in (each["file"] + each["message"])]
            return "; ".join(f"line {e['line']}: {e['message']}" for e in errors) or "not found"
        ours = report["dags"][dag_id]["tasks"]
        for task_id in sorted(ours.keys() | theirs.keys()):
            expected, found = theirs.get(task_id), ours.get(task_id)
            if not (expected and found) or expected != {key: found[key] for key in expected}:
                return f"DIFFERENT GRAPH at {dag_id}.{task_id}: {found}, not {expected}"
    return None


def main(environments):
    same = total = 0
    for environment in environments:
        airflow = loaded_by_airflow(environment)
        for folder, files in sorted(airflow["folders"].items()):
            report = check(folder, airflow["version"])
            for path, graphs in sorted(files.items()):
                if IMPORTS_EXAMPLES.search(Path(path).read_text()):
                    continue
                file = os.path.relpath(path, folder)
                fault = difference(file, graphs, report)
                total += 1
                same += fault is None
                if fault:
                    print(f"{airflow['version']} {file}: {fault}")
    print(f"{same} of the {total} files that Airflow loads have the same graph here.")
    return 0 if total - same <= 2 else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
