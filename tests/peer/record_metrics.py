"""Record what real Airflow sends to StatsD as it runs the DAG in tests/cases/metrics.

    python tests/peer/record_metrics.py AIRFLOW_ENVIRONMENT…

Each environment needs the `statsd` package. Those of the scheduler's loop are not recorded.
"""

import json
import os
import re
import sys
from pathlib import Path

from real_airflow import real_airflow

sys.path.append(str(Path(__file__).parents[1]))
from support.statsd_server import StatsdServer

CASE = Path(__file__).resolve().parents[1] / "cases" / "metrics"
OF_TASKS_AND_RUNS = r"airflow\.(shop|ti[._]|operator_|(task|dag\.measured\.\w+|dagrun)\.duration)"


def record(environment):
    with StatsdServer() as server:
        os.environ |= server.settings
        with real_airflow(environment) as airflow:
            airflow.run(CASE / "measured.py")
    kept = {name: n for name, n in server.totals().items() if re.match(OF_TASKS_AND_RUNS, name)}
    (CASE / f"airflow{airflow.version[0]}.json").write_text(json.dumps(kept, indent=1) + "\n")


if __name__ == "__main__":
    for each in sys.argv[1:] or sys.exit(__doc__):
        record(each)
