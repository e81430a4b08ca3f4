import os
from pathlib import Path

from airflow.listeners import hookimpl
from airflow.models.xcom import BaseXCom
from airflow.plugins_manager import AirflowPlugin


def note(what):
    if journal := os.environ.get("JOURNAL"):
        with Path(journal).open("a") as lines:
            print(what, file=lines)


class Listener:
    @hookimpl
    def on_starting(self, component):
        note("starting")

    @hookimpl
    def on_task_instance_running(self, previous_state, task_instance):
        note("running")


class Backend(BaseXCom):
    @staticmethod
    def serialize_value(value, **place):
        note("stored")
        return BaseXCom.serialize_value(value)


class Heard(AirflowPlugin):
    name = "heard"
    listeners = (Listener(),)
