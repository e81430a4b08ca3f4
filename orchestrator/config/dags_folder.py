"""Where the DAG files are, when nobody names their folder."""

import os
from pathlib import Path


def dags_folder() -> str:
    """The DAG folder that Airflow would use, or else `dags` in the working directory."""
    if configured := os.environ.get("AIRFLOW__CORE__DAGS_FOLDER"):
        return configured
    in_home = Path(os.environ.get("AIRFLOW_HOME", "."), "dags").expanduser()
    return str((in_home if in_home.is_dir() else Path("dags")).absolute())
