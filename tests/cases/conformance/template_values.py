"""Macros, filters and objects in templates."""

from datetime import datetime, timedelta

from airflow import DAG
from airflow.operators.python import PythonOperator


def succeed():
    return "ran"


def step(task_id, action=succeed, **options):
    return PythonOperator(task_id=task_id, python_callable=action, **options)


with DAG(
    "template_values",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    user_defined_macros={"twice": lambda x: x * 2, "team": "ops"},
    user_defined_filters={"shout": str.upper},
    default_args={"retry_delay": timedelta(0)},
) as dag:
    TEMPLATES = {
        "macros": "{{ macros.ds_add(ds, -5) }} {{ macros.ds_format(ds, '%Y-%m-%d', '%d/%m') }} {{ macros.datetime(2020, 1, 2) + macros.timedelta(1) }}",
        "dateutil": "{{ (logical_date - macros.dateutil.relativedelta.relativedelta(months=1)) | ds }} {{ macros.dateutil.parser.parse(ds).year }}",
        "filters": "{{ logical_date | ds_nodash }} {{ logical_date | ts }} {{ logical_date | ts_nodash }} {{ logical_date | ts_nodash_with_tz }} {{ None | ds }}",
        "dates": "{{ logical_date }} {{ data_interval_end.at(6).strftime('%H') }} {{ dag_run.logical_date }} {{ logical_date.int_timestamp }}",
        "own": "{{ twice(team) | shout }} {{ {'a': [1, None]} | tojson }} {{ macros.json.dumps([1]) }}",
        "blocks": "{% set l = [] %}{% do l.append(1) %}{% for x in l %}\n{{ x }}\n{% endfor %}{# no #}{% raw %}{{ a }}{% endraw %}",
        "defaults": "{{ var.value.get('no', 'a') }} {{ var.json.get('no', {'b': 1}).b }} {{ dag_run.conf.get('no', 'c') }} {{ no | default('d') }}",
        "objects": "{{ dag.dag_id }} {{ task.task_id }} {{ ti.try_number }} {{ task.retries }} {{ dag }} {{ task }} {{ params }} {{ dag_run.conf }}",
        "no_variable": "{{ var.value.no }}",
        "no_connection": "{{ conn.no.host }}",
        "connection_default": "{{ conn.get('no', {'host': 'h'}).host }}",
        "no_conf_key": "{{ dag_run.conf['no'] }}",
        "no_xcom": "{{ ti.xcom_pull(task_ids='no') }}",
        "bad_syntax": "{{ ds",
        "private": "{{ ds.__class__ }}",
        "markup": "{{ '<a & b>' }}",
    }
    for name, text in TEMPLATES.items():
        step(name, lambda value: value, op_args=[text])
