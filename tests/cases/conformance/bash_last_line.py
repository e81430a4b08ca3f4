"""Which line is pushed, and what exit codes mean."""

import json
from datetime import datetime, timedelta

from airflow import DAG
from airflow.operators.bash import BashOperator


with DAG(
    "bash_last_line",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    default_args={"retry_delay": timedelta(0)},
):
    BashOperator(task_id="blank_last", bash_command="printf 'a\\n\\n'")
    BashOperator(task_id="indented", bash_command="printf '  a  '")
    BashOperator(task_id="carriage", bash_command="printf 'a\\rb\\r\\n'")
    BashOperator(task_id="not_utf8", bash_command="printf 'a\\377b'")
    BashOperator(task_id="processed", bash_command="echo '[1, 2]'", output_processor=json.loads)
    BashOperator(task_id="unpushed", bash_command="echo a", do_xcom_push=False)
    BashOperator(task_id="pipe_hides", bash_command="false | true; false; echo on")
    BashOperator(task_id="codes", bash_command="exit 4", skip_on_exit_code=[3, 4])
    BashOperator(task_id="no_skip", bash_command="exit 99", skip_on_exit_code=None)
    BashOperator(task_id="skip_zero", bash_command="true", skip_on_exit_code=0)
    BashOperator(task_id="killed", bash_command="kill -9 $$")
    BashOperator(task_id="empty", bash_command="")
    BashOperator(task_id="no_script", bash_command="no_such_script.sh", retries=1)
    BashOperator(task_id="unknown", bash_command="no_such_program_here")
