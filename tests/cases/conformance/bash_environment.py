"""What a command sees: Airflow's variables, env alone or appended, and templates in env."""

from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG


with DAG("bash_environment", start_date=datetime(2024, 1, 1), schedule=None):
    BashOperator(
        task_id="context",
        bash_command="echo $AIRFLOW_CTX_DAG_ID $AIRFLOW_CTX_TASK_ID $AIRFLOW_CTX_TRY_NUMBER $AIRFLOW_CTX_DAG_OWNER",
    )
    BashOperator(task_id="alone", bash_command='echo "$DAY|${HOME:-none}"', env={"DAY": "{{ ds }}"})
    BashOperator(
        task_id="appended",
        bash_command='echo "$A|${PATH:+path}"',
        env={"A": "x y"},
        append_env=True,
    )
    BashOperator(task_id="empty_env", bash_command='echo "${HOME:-none}"', env={})
    BashOperator(task_id="no_such_cwd", bash_command="true", cwd="/no/such/folder")
    BashOperator(task_id="fresh_cwd", bash_command="ls | wc -l")
