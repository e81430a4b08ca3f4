from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.hitl import ApprovalOperator
from airflow.sdk import DAG

with DAG("PREFIXdemand_forecast"):
    BashOperator(task_id="train", bash_command="true", queue="PREFIXgpu")

with DAG("PREFIXpartner_export"):
    upload = BashOperator(task_id="upload", bash_command="echo 'sftp: Permission denied'; exit 1")
    upload >> BashOperator(task_id="tidy_up", bash_command="true", trigger_rule="all_done")

with DAG("PREFIXprice_update"):
    ApprovalOperator(task_id="review", subject="Publish 214 new prices?")

with DAG("PREFIXsearch_index", schedule="@daily", start_date=datetime(2024, 1, 1)):
    BashOperator(task_id="rebuild", bash_command="true")
