"""Zip the folder tests/cases/zipped, and record its run in tests/cases/zipped.airflowN.json.

python tests/peer/zipped_dags.py AIRFLOW_ENVIRONMENT [AIRFLOW_ENVIRONMENT…]
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from real_airflow import real_airflow

CASE = Path(__file__).parents[1] / "cases" / "zipped"

if __name__ == "__main__":
    for environment in sys.argv[1:] or sys.exit(__doc__):
        with tempfile.TemporaryDirectory() as scratch, real_airflow(environment) as peer:
            result = peer.run(shutil.make_archive(f"{scratch}/zipped_etl", "zip", CASE))
            del result["graph"]
            file = CASE.with_suffix(f".airflow{peer.version[0]}.json")
            file.write_text(json.dumps(result, indent=2) + "\n")
