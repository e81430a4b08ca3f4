"""The made-up attempts that a fork server runs first are nothing that user code can notice."""

from support.command import write

FILE = """
import os
from airflow.sdk import DAG, task

SEEN = {name: value for name, value in os.environ.items() if name.startswith("AIRFLOW_CTX")}
with DAG("plain"):
    task(lambda: SEEN, task_id="look")()
"""


def test_a_file_loads_in_the_environment_that_the_worker_was_given(orchestrator, tmp_path):
    run = orchestrator.given(AIRFLOW_CTX_DAG_ID="outer").run(write(tmp_path / "plain.py", FILE))
    assert run["tasks"]["look"]["return_value"] == {"AIRFLOW_CTX_DAG_ID": "outer"}


def test_a_bad_setting_is_an_error_of_the_file_that_needs_it(orchestrator, tmp_path):
    misled = orchestrator.given(AIRFLOW__CORE__DEFAULT_TASK_RETRIES="many")
    text = misled("run", write(tmp_path / "plain.py", FILE), code=2).text
    assert "plain.py:5" in text and "must be a whole number" in text
