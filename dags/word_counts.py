"""`chain`, with classic operators and Airflow 2's imports. Two lists in a row pair up as lanes.

orchestrator run dags/word_counts.py --conf '{"title": "Tea", "body": "Tea for two."}'
"""

from collections import Counter
from datetime import datetime

from airflow import DAG
from airflow.models.baseoperator import chain
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator

WEIGHTS = {"title": 3, "body": 1}


def count(part, ti):
    return dict(Counter(ti.xcom_pull(task_ids=f"split_{part}").split()))


def rank(ti):
    scores = Counter()
    for part, weight in WEIGHTS.items():
        for word, times in ti.xcom_pull(task_ids=f"count_{part}").items():
            scores[word] += times * weight
    return [word for word, _ in scores.most_common(3)]


with DAG(
    "word_counts",
    description="Picks the keywords of an article",
    schedule=None,
    start_date=datetime(2025, 1, 1),
    params={
        "title": "Night trains return",
        "body": "Trains leave at night, trains arrive at dawn, and the night is not lost.",
    },
    tags=["example"],
):
    chain(
        EmptyOperator(task_id="start"),
        [
            BashOperator(
                task_id=f"split_{part}",
                # The text travels in a variable, so Bash never reads it as a command.
                bash_command="printf %s \"$TEXT\" | tr A-Z a-z | tr -cs a-z ' '",
                env={"TEXT": f"{{{{ params.{part} }}}}"},
                append_env=True,
            )
            for part in WEIGHTS
        ],
        [
            PythonOperator(task_id=f"count_{part}", python_callable=count, op_args=[part])
            for part in WEIGHTS
        ],
        PythonOperator(task_id="rank", python_callable=rank),
    )
