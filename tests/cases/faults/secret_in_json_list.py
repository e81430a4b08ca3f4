"""A password inside a Variable that holds a JSON list is masked in the log, as in Airflow 3.

A task cannot read its log, so `check` runs the second DAG with `orchestrator run`, and reads that.
"""

import json
import os
import subprocess
import sys

from airflow.sdk import DAG, Variable, task

with DAG("secret_in_json_list"):

    @task
    def check():
        sources = json.dumps([{"name": "shop", "password": "made-up-pass-41"}])
        command = [sys.executable, "-m", "orchestrator", "run", __file__, "--dag", "secret_inner"]
        env = {**os.environ, "AIRFLOW_VAR_SOURCES": sources}
        output = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
        log = output.stdout + output.stderr
        assert "'shop'" in log, "the line is missing"
        assert "made-up-pass-41" not in log, "the password is in the log"

    check()

with DAG("secret_inner"):

    @task
    def show():
        print(Variable.get("sources", deserialize_json=True))

    show()
