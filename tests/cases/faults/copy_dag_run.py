"""Airflow 3's dag_run is plain data: it can be copied, pickled and dumped."""

import copy
import pickle

from airflow.sdk import DAG, task

with DAG("copy_dag_run"):

    @task
    def copied(dag_run=None):
        assert copy.deepcopy({"run": dag_run})["run"].run_id == dag_run.run_id

    @task
    def pickled(dag_run=None):  # as a process pool does with its arguments
        assert pickle.loads(pickle.dumps(dag_run)).run_id == dag_run.run_id

    @task
    def dumped(dag_run=None):
        assert dag_run.model_dump()["run_id"] == dag_run.run_id

    copied()
    pickled()
    dumped()
