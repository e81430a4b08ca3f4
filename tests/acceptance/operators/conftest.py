import json
from pathlib import Path

import pytest

DAG_FILES = Path(__file__).parent / "dag_files"


@pytest.fixture(scope="session")
def run_file(orchestrator):
    """Runs a file of dag_files for Tuesday 5 March 2024. Gives its tasks and what was printed."""

    def run(name, *arguments, airflow=3, env=None, **conf):
        options = ("--date", "2024-03-05", "--airflow", airflow, "--conf", json.dumps(conf))
        path = DAG_FILES / f"{name}.py"
        done = orchestrator("run", path, "--json", *options, *arguments, code=None, env=env)
        assert done.code in (0, 1), done.text
        return done.json["tasks"], done.err

    return run
