"""Count how many of Airflow's public names a running task can read here, and list the others.

    python tests/peer/public_names.py AIRFLOW_ENVIRONMENT [AIRFLOW_ENVIRONMENT…]

The names are the attributes of `dag`, `task`, its group, `ti` and `dag_run`, the context's keys,
and the further attributes of the built-in operators. It fails if one is missing without a message.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ORCHESTRATOR = Path(sys.executable).with_name("orchestrator")
DAG_FILE = Path(__file__).with_name("public_names_dag.py")
DATE = "2024-03-05"
UNREAD = ("missing", "explained")


def read_by_both(environment):
    airflow = Path(environment, "bin", "airflow")
    with tempfile.TemporaryDirectory() as home:
        theirs, ours = Path(home, "theirs.json"), Path(home, "ours.json")

        def run(result, *command, **more):
            names = {"PUBLIC_NAMES": str(theirs), "PUBLIC_NAMES_RESULT": str(result)}
            options = {"env": os.environ | names | more, "stdout": subprocess.PIPE, "text": True}
            return subprocess.run(command, check=True, **options).stdout

        settings = {
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__DAGS_FOLDER": str(DAG_FILE),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
        }
        version = run(theirs, airflow, "version", **settings).split()[-1]
        run(theirs, airflow, "db", "migrate", **settings)
        run(theirs, airflow, "dags", "test", "public_names", DATE, **settings)
        options = ("--dag", "public_names", "--date", DATE, "--airflow", version[0], "--quiet")
        run(ours, ORCHESTRATOR, "run", DAG_FILE, *options)
        return version, json.loads(theirs.read_text()), json.loads(ours.read_text())


def compare(version, theirs, ours):
    """Returns how many are missing."""
    pairs = {
        f"{label}.{name}": (kind, ours[label][name])
        for label, kinds in theirs.items()
        for name, kind in kinds.items()
        if kind not in UNREAD
    }
    missing = [name for name, (_, kind) in pairs.items() if kind == "missing"]
    explained = [name for name, (_, kind) in pairs.items() if kind == "explained"]
    unlike = [f"{name} ({b}, not {a})" for name, (a, b) in pairs.items() if b not in (a, *UNREAD)]
    served = len(pairs) - len(missing) - len(explained)
    print(f"Airflow {version}: {served} of {len(pairs)} are served.")
    lists = {"Of another type": unlike, "Refused with a message": explained, "Missing": missing}
    for title, names in lists.items():
        print(f"  {title}, {len(names)}: {', '.join(names)}")
    return len(missing)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    sys.exit(any([compare(*read_by_both(environment)) for environment in sys.argv[1:]]))  # noqa: C419
