"""Record the graphs and results of the cases in tests/cases/cosmos.

    python tests/peer/cosmos_project.py AIRFLOW_ENVIRONMENT [AIRFLOW_ENVIRONMENT…]

Each environment also needs that folder's requirements.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

from real_airflow import real_airflow

FOLDER = Path(__file__).parents[1].resolve() / "cases" / "cosmos"


def record(environment, scratch):
    settings = json.loads((FOLDER / "settings.json").read_text()) | {
        "AIRFLOW__COSMOS__CACHE_DIR": f"{scratch}/cache",
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
        "PYTHONPATH": str(FOLDER),
        "WAREHOUSE": f"{scratch}/shop.duckdb",
    }
    with mock.patch.dict(os.environ, settings), real_airflow(environment) as peer:
        for case in ("dbt_dag", "dbt_task_group"):
            result = peer.run(FOLDER / f"{case}.py")
            if "graph" not in result:
                sys.exit(f"{case} did not run: {result}")
            result["graph"] = {name: task["upstream"] for name, task in result["graph"].items()}
            file = FOLDER / f"{case}.airflow{peer.version[0]}.json"
            file.write_text(json.dumps(result, indent=2) + "\n")


if __name__ == "__main__":
    for environment in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory() as scratch:
            record(environment, scratch)
