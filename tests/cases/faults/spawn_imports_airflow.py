"""A fresh Python that a task starts can import `airflow`, and so the team's helper module.

The helper is written at run time only to keep this case in one file.
"""

import importlib
import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from pathlib import Path

from airflow import DAG
from airflow.decorators import task

HELPER = """
from airflow.exceptions import AirflowException

def square(n):
    if n < 0:
        raise AirflowException("negative")
    return n * n
"""

with DAG("spawn_imports_airflow", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def use_helper(how):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "team_helper.py").write_text(HELPER)
            if how == "script":
                subprocess.run([sys.executable, f"{folder}/team_helper.py"], check=True)
                return
            sys.path.append(folder)
            square = importlib.import_module("team_helper").square
            with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context(how)) as pool:
                assert list(pool.map(square, [2, 3])) == [4, 9]

    for how in ("spawn", "forkserver", "script"):
        use_helper.override(task_id=how)(how)
