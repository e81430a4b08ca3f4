import os

import airflow
from airflow.listeners import hookimpl
from airflow.models import TaskInstance
from airflow.plugins_manager import AirflowPlugin
from journal import note

IS_2 = airflow.__version__.startswith("2")


def name(ti):
    return f"{ti.task_id}[{ti.map_index}] try {ti.try_number}"


def plain(state):
    return getattr(state, "value", state)


class Audit:
    has_started = False

    @hookimpl
    def on_starting(self, component):
        self.has_started = True

    @hookimpl
    def on_task_instance_running(self, previous_state, task_instance):
        ti, command = task_instance, getattr(task_instance.task, "bash_command", None)
        facts = [isinstance(ti, TaskInstance), self.has_started, os.environ.get("LOADED")]
        note(name(ti), "running", plain(previous_state), plain(ti.state), command, *facts)

    @hookimpl
    def on_task_instance_success(self, previous_state, task_instance):
        ti, left = task_instance, getattr(task_instance.task, "left_by_execute", None)
        note(name(ti), "success", plain(previous_state), plain(ti.state), bool(ti.end_date), left)

    @hookimpl
    def on_task_instance_failed(self, previous_state, task_instance, error):
        ti = task_instance
        note(name(ti), "failed", plain(previous_state), plain(ti.state), repr(error))

    @hookimpl
    def on_task_instance_skipped(self, previous_state, task_instance):
        note(name(task_instance), "skipped", plain(previous_state), plain(task_instance.state))

    @hookimpl
    def on_dag_run_running(self, dag_run, msg):
        note(dag_run.dag_id, "running", plain(dag_run.state), msg, dag_run.conf)

    @hookimpl
    def on_dag_run_success(self, dag_run, msg):
        note(dag_run.dag_id, "success", plain(dag_run.state), msg, bool(dag_run.end_date))

    @hookimpl
    def on_dag_run_failed(self, dag_run, msg):
        note(dag_run.dag_id, "failed", plain(dag_run.state), msg, sorted(dag_run.dag.task_ids))

    @hookimpl
    def on_dataset_changed(self, dataset):
        note(dataset.uri, "dataset changed")

    @hookimpl
    def on_asset_changed(self, asset):
        note(asset.uri, "asset changed", asset.name)

    @hookimpl
    def on_asset_event_emitted(self, asset_event):
        note(asset_event.asset.uri, "event", asset_event.extra, asset_event.source_task_id)


class WithSession:
    @hookimpl
    def on_task_instance_success(self, previous_state, task_instance, session):
        note(name(task_instance), "success, with a session")


class AuditPlugin(AirflowPlugin):
    name = "audit"
    listeners = [Audit(), WithSession()] if IS_2 else [Audit()]

    @classmethod
    def on_load(cls, *args, **kwargs):
        os.environ["LOADED"] = "on_load was called"
