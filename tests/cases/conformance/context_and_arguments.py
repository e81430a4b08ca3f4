"""How op_args, op_kwargs and the context share a function's parameters."""

import functools
from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from airflow.operators.python import PythonOperator


with DAG("context_and_arguments", start_date=datetime(2024, 1, 1), schedule=None):

    def call(task_id, function, **options):
        PythonOperator(task_id=task_id, python_callable=function, **options)

    call("kwarg_wins", lambda ds: ds, op_kwargs={"ds": "mine"})
    call("arg_clashes", lambda ds: ds, op_args=["mine"])
    call("extra_kwarg", lambda a: a, op_kwargs={"a": 1, "unused": 2})
    call("missing", lambda a: a)
    call("keyword_only", lambda *, ds, other=3: [ds, other])
    call("star_args", lambda *args: list(args), op_args=(1, "{{ ds }}"))
    call("context_default", lambda ds="x": ds)
    call(
        "templates",
        lambda templates_dict: templates_dict,
        templates_dict={"day": "{{ ds }}", "n": [1]},
    )
    call("partial", functools.partial(lambda a, ds: [a, ds], 1))
    call("both", lambda a, **rest: [a, rest["b"], rest["ds"]], op_kwargs={"a": 1, "b": 2})

    @task
    def defaults(a=5, *more, ds=None):
        return [a, list(more), ds]

    defaults()
    defaults.override(task_id="given")(1, 2, ds="mine")
