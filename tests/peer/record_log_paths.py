"""Record where real Airflow puts the logs of the DAG in tests/cases/remote_logs, in any store.

AIRFLOW_ENVIRONMENT/bin/python tests/peer/record_log_paths.py
"""

import json
import os
import sys
import tempfile
from pathlib import Path

CASE = Path(__file__).resolve().parents[1] / "cases" / "remote_logs"


def record():
    import airflow
    import airflow_side
    from airflow import settings
    from airflow.models import TaskInstance
    from airflow.utils import db
    from airflow.utils.log.file_task_handler import FileTaskHandler

    db.initdb()
    result = airflow_side.result(str(CASE / "dags" / "noisy.py"), {}, [])
    assert result["state"] == "success", result
    paths = [
        FileTaskHandler("")._render_filename(ti, number)
        for ti in settings.Session().query(TaskInstance).all()
        for number in range(1, ti.try_number + 1)
    ]
    file = CASE / f"airflow{airflow.__version__[0]}.json"
    file.write_text(json.dumps(sorted(paths), indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW_VAR_SHOP_PASSWORD": "open-sesame",
        }
        sys.dont_write_bytecode = True
        record()
