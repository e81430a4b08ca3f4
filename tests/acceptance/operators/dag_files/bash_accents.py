from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("bash_accents"):
    for task_id, padding in (("short", ""), ("long", "true\n" * 50_000)):
        BashOperator(task_id=task_id, bash_command=f"{padding}echo café $TO", env={"TO": "Zoë"})
