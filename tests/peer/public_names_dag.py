"""A DAG whose task reads every public name of the objects around it. See public_names.py."""

import enum
import json
import os
from collections.abc import Callable, Mapping
from datetime import datetime, time, timedelta, tzinfo
from importlib import import_module
from pathlib import Path, PurePath
from types import FunctionType, MethodType

from airflow import DAG
from airflow.operators.python import PythonOperator, get_current_context
from airflow.utils.task_group import TaskGroup

NAMES = Path(os.environ["PUBLIC_NAMES"])  # Airflow writes it, and we read it
RESULT = Path(os.environ["PUBLIC_NAMES_RESULT"])
KINDS = (bool, enum.Enum, str, int, float, datetime, timedelta, tzinfo, PurePath, list, tuple, set)
OTHER_DAG = {"external_dag_id": "other", "external_task_id": "load"}
BRANCHES = {"follow_task_ids_if_true": "a", "follow_task_ids_if_false": "b"}


def work():
    pass


BUILT_IN = {
    "operators.bash.BashOperator": {"bash_command": "true"},
    "operators.empty.EmptyOperator": {},
    "operators.python.BranchPythonOperator": {"python_callable": work},
    "operators.python.ShortCircuitOperator": {"python_callable": work},
    "operators.python.ExternalPythonOperator": {"python_callable": work, "python": "/bin/python"},
    "operators.trigger_dagrun.TriggerDagRunOperator": {"trigger_dag_id": "other"},
    "operators.latest_only.LatestOnlyOperator": {},
    "operators.weekday.BranchDayOfWeekOperator": {"week_day": "Monday", **BRANCHES},
    "operators.datetime.BranchDateTimeOperator": {
        "target_lower": time(1),
        "target_upper": time(2),
        **BRANCHES,
    },
    "sensors.bash.BashSensor": {"bash_command": "true"},
    "sensors.python.PythonSensor": {"python_callable": work},
    "sensors.filesystem.FileSensor": {"filepath": "a"},
    "sensors.date_time.DateTimeSensor": {"target_time": datetime(2024, 1, 1)},
    "sensors.time_sensor.TimeSensor": {"target_time": time(1)},
    "sensors.time_delta.TimeDeltaSensor": {"delta": timedelta(1)},
    "sensors.weekday.DayOfWeekSensor": {"week_day": "Monday"},
    "sensors.external_task.ExternalTaskSensor": OTHER_DAG,
    "sensors.external_task.ExternalTaskMarker": OTHER_DAG,
}


def kind_of(read):
    try:
        value = read()
    except Exception as error:
        is_explained = "is not supported" in str(error)
        return "explained" if is_explained else "missing"
    if isinstance(value, FunctionType | MethodType) and value.__qualname__.startswith("refusal."):
        return "explained"
    kinds = (kind for kind in (*KINDS, type(None), Mapping, Callable) if isinstance(value, kind))
    return next(kinds, object).__name__


def public(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def read_all(**context):
    task = context["task"]
    things = {name: context[name] for name in ("dag", "task", "ti", "dag_run")}
    things["task_group"] = task.task_group
    with DAG("holder", schedule=None):
        for path, arguments in BUILT_IN.items():
            module, _, name = f"airflow.{path}".rpartition(".")
            things[name] = getattr(import_module(module), name)(task_id=name, **arguments)
    if NAMES.exists():
        names = json.loads(NAMES.read_text())
    else:
        names = {label: public(thing) for label, thing in things.items()}
        for label in names.keys() - {"dag", "task", "ti", "dag_run", "task_group"}:
            names[label] = sorted({*names[label]} - {*names["task"]})
        names["context"] = sorted(context)
    found = {
        label: {
            name: kind_of(
                lambda label=label, name=name: (
                    get_current_context()[name]
                    if label == "context"
                    else getattr(things[label], name)
                )
            )
            for name in names[label]
        }
        for label in names
    }
    RESULT.write_text(json.dumps(found))


with DAG("public_names", start_date=datetime(2024, 1, 1), schedule="@daily"), TaskGroup("group"):
    PythonOperator(task_id="read", python_callable=read_all)
