"""The entry point of each job that a worker gives to a process: it picks the code that runs it."""

import os
import signal
from contextlib import suppress
from functools import partial
from itertools import islice

from msgspec.structs import replace

from orchestrator.authoring import current
from orchestrator.authoring.config import secrets_search
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.exceptions import AirflowException, AirflowTaskTerminated
from orchestrator.authoring.extensions import plugins
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.resources import memory_wanted
from orchestrator.config import settings
from orchestrator.core import limits
from orchestrator.core.states import Ending
from orchestrator.process.channel import as_json
from orchestrator.process.supervisor_client import SupervisorClient
from orchestrator.protocol.inquiries import Download, Finding, Render, Upload
from orchestrator.protocol.jobs import (
    Announce,
    Answering,
    Attempt,
    Callback,
    Discover,
    FindOverrides,
    InspectPlugins,
    Job,
    LookUpSecret,
    Mode,
    Parse,
    RenderFile,
    RunTriggers,
    Source,
    Survey,
    TryConnection,
)
from orchestrator.protocol.notices import (
    FileRendered,
    Found,
    Outcome,
    OverridesFound,
    Parsed,
    TimeLimit,
)
from orchestrator.protocol.questions import Supervisor
from orchestrator.runtime import debugging, task_logging
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.execution import listener_calls, mutation
from orchestrator.runtime.execution.attempt import TaskRun
from orchestrator.runtime.execution.callbacks import call_each, run_callbacks
from orchestrator.runtime.execution.quiet import silenced
from orchestrator.runtime.loading.discovery import discover
from orchestrator.runtime.loading.load_errors import load_error_of
from orchestrator.runtime.loading.loader import load_file, load_seconds, shared
from orchestrator.runtime.loading.parsing import parse, parse_listing_inputs
from orchestrator.runtime.loading.pinned_graph import require_pinned
from orchestrator.runtime.loading.plugin_loading import load_plugins
from orchestrator.runtime.task_logging import log_failure


class _DidNotLoad(AirflowException):
    """The DAG file failed to load. That may pass, unlike a task or a DAG that is gone."""


def run_linked_job(link: SupervisorClient) -> Job:
    """Receive a job from the supervisor, run it, and return it."""
    job = link.job()
    _export_to_subprocesses(job, link.address())
    run_job(job, link)
    return job


def _export_to_subprocesses(job: Job, address: str) -> None:
    """Put in the environment what a Python that user code starts needs to reach the supervisor."""
    if isinstance(job, Attempt | Callback | Parse | Answering | RenderFile):
        source = job.source
        about = (source.root, source.file, source.dialect.version, address)
        os.environ[settings.TASK.name] = as_json(about).decode()


def run_job(job: Job, supervisor: Supervisor) -> None:
    current.update(supervisor=supervisor)
    task_logging.configure()
    debugging.allow_for_editor()
    match job:
        case Attempt():
            _attempt(job, supervisor)
        case Parse():
            _parse(job, supervisor)
        case Discover():
            from orchestrator.runtime.loading import plugin_warnings

            plugin_warnings.report_discovery(discover(job), job.root)
        case InspectPlugins():
            from orchestrator.runtime.loading import plugin_warnings

            supervisor.tell(plugin_warnings.inspect_installed())
        case Announce():
            _announce(job)
        case FindOverrides():
            _find_overrides(job, supervisor)
        case Callback() if job.changes:
            _call_listeners(job)
        case Callback():
            _callback(job, supervisor)
        case Answering():
            _answer(job, supervisor)
        case TryConnection():
            from orchestrator.runtime.execution.connection_tests import try_connection

            try_connection(job)
        case RenderFile():
            supervisor.tell(_render_file(job, supervisor))
        case LookUpSecret():
            from orchestrator.runtime.execution.secret_lookups import look_up

            supervisor.tell(look_up(job))
        case Survey():
            from orchestrator.runtime.loading.readiness_survey import survey

            supervisor.tell(TimeLimit(limits.SURVEY_SECONDS, "its imports took too long"))
            supervisor.tell(survey(job))
        case RunTriggers():
            from orchestrator.runtime.triggerer.event_loop import run_triggers

            run_triggers(job, supervisor)


def _attempt(job: Attempt, supervisor: Supervisor) -> None:
    if job.has_plugins or plugins.ANY_INSTALLED:
        load_plugins(job.source)
    if job.mode is Mode.REPLAY:
        _run_task(job, supervisor)
        return
    listener_calls.tell_of_start(component := listener_calls.attempt_component())
    _run_task(job, supervisor)
    listener_calls.tell_of_stop(component)


def _run_task(job: Attempt, supervisor: Supervisor) -> None:
    current.update(attempt=job, file_may_change=job.pinned is not None)
    try:
        task = _load_task(job)
        if task.run_as_user and job.mode is Mode.REPLAY:
            task_log.info("It runs as you here, and as %s on the cluster.", task.run_as_user)
        elif task.run_as_user and _switch_user(task.run_as_user, job.source):
            task = _load_task(job)
    except AirflowException as error:
        reason = " ".join([*islice(secrets_search.failures.values(), 1), str(error)])
        log_failure(reason)
        supervisor.tell(Outcome(Ending.FAILED, reason, owes_callbacks=True))
        return
    if (wanted := memory_wanted(task)).size:
        supervisor.tell(wanted)
    supervisor.tell(TimeLimit(None))
    run = TaskRun(job, task, can_defer=job.mode is Mode.RUN)
    with suppress(AirflowTaskTerminated):
        signal.signal(signal.SIGTERM, run.stop)
        run.run()


def _load_task(job: Attempt) -> BaseOperator:
    dag, source = _load_dag(job.source, job.run.dag_id), job.source
    if job.pinned:
        require_pinned(dag, job.task.task_id, job.pinned, Bundle(source.root), source.file)
    mutation.apply_to_attempt(job, task := dag.get_task(job.task.task_id))
    return task


def _parse(job: Parse, supervisor: Supervisor) -> None:
    with debugging.loading(job.source.file):
        parsed = parse_listing_inputs(job.source) if job.lists_inputs else Parsed(parse(job.source))
    supervisor.tell(parsed)
    if (report := parsed.report).errors and job.has_failed_before is not None:
        is_new = not job.has_failed_before
        listener_calls.tell_of_load_errors(job.source.file, report.errors, is_new=is_new)


def _announce(job: Announce) -> None:
    load_plugins(job.source)
    listener_calls.tell_of_assets(job.news, partial(_load_file, job.source))


def _call_listeners(job: Callback) -> None:
    load_plugins(job.source)
    listener_calls.run_listeners(job, partial(_load_dag, job.source, job.run.dag_id))


def _find_overrides(job: FindOverrides, supervisor: Supervisor) -> None:
    try:
        with silenced():
            dag = _load_dag(job.source, job.run.dag_id)
    except AirflowException as error:
        log_failure(str(error))
    else:
        supervisor.tell(TimeLimit(limits.LOAD_SECONDS, "its policies did not end in time"))
        supervisor.tell(OverridesFound(tuple(mutation.overrides_for(job, dag))))


def _switch_user(name: str, source: Source, *, if_allowed: bool = False) -> bool:
    """Become the task's user. Return True if the file must now be loaded again.

    That is as in Airflow, and gives the file that user's home and temporary files.
    """
    from orchestrator.runtime.execution import impersonation

    try:
        has_switched = impersonation.become(name, Bundle(source.root))
    except impersonation.Refused:
        if if_allowed:
            return False
        raise
    if has_switched:
        shared.clear()
    return has_switched


def _callback(job: Callback, supervisor: Supervisor) -> None:
    try:
        dag = _load_dag(job.source, job.run.dag_id)
        user = job.task and not job.missed_sla and dag.get_task(job.task.task_id).run_as_user
        # The alert that a task could not run as its user must still go out.
        if user and _switch_user(user, job.source, if_allowed=True):
            dag = _load_dag(job.source, job.run.dag_id)
        reason = f"the callbacks ran for more than {limits.CALLBACK_SECONDS:g} s"
        supervisor.tell(TimeLimit(limits.CALLBACK_SECONDS, reason))
        if job.deadline:
            from orchestrator.runtime.execution import deadline_alerts

            call_each([deadline_alerts.callback_for(dag, job.run, job.deadline)], {})
        else:
            run_callbacks(job, dag)
    except AirflowException as error:
        log_failure(f"The callbacks cannot run. {error}")
        # Without its secrets, the file may have left out the DAG or the task.
        if isinstance(error, _DidNotLoad) or secrets_search.failures:
            supervisor.tell(Outcome(Ending.FAILED, str(error)))


def _answer(job: Answering, supervisor: Supervisor) -> None:
    from orchestrator.runtime.execution import inquiries, remote_logs, trial_rendering

    if isinstance(job.inquiry, Upload | Download):  # for which the DAG's file need not load
        current.update(dialect=job.source.dialect.version)
        remote_logs.transfer(job.inquiry, job.dag_id, Bundle(job.source.root))
        return
    source = job.source
    if isinstance(job.inquiry, Render) and job.inquiry.dialect != source.dialect.version:
        source = replace(source, dialect=replace(source.dialect, version=job.inquiry.dialect))
        shared.clear()
    try:
        with silenced():
            dag = _load_dag(source, job.dag_id)
    except AirflowException as error:
        supervisor.tell(Found(Finding(is_cut=True, fault=str(error))))
        return
    if isinstance(job.inquiry, Render):
        supervisor.tell(Found(Finding(rendering=trial_rendering.render(job.inquiry, dag, source))))
    else:
        inquiries.answer(job.inquiry, dag, Bundle(source.root))


def _render_file(job: RenderFile, supervisor: Supervisor) -> FileRendered:
    import random

    from orchestrator.runtime.execution.preview_rendering import render

    load_plugins(job.source)
    random.seed(0)  # so that both sides of a preview draw the same
    try:
        dags = {dag.dag_id: dag for dag in _load_file(job.source)}
    except AirflowException as error:
        return FileRendered(fault=str(error))
    supervisor.tell(TimeLimit(limits.RENDERING_SECONDS, "its templates took too long"))
    runs = (run for run in job.runs if run.dag_id in dags)
    return FileRendered({run.dag_id: render(dags[run.dag_id], run) for run in runs})


def _load_file(source: Source) -> list[DAG]:
    """Load the file, unless the fork server has done so, and return its DAGs."""
    current.update(dialect=source.dialect.version, inspecting=False)
    try:
        if dags := shared.get((source.root, source.file)):
            return dags
        with debugging.loading(None):
            return load_file(Bundle(source.root), source.file, load_seconds())
    except BaseException as error:
        fault = load_error_of(error, Bundle(source.root), f"{source.root}/{source.file}")
        place = f"{fault.file}, line {fault.line}" if fault.line else fault.file
        raise _DidNotLoad(f"The DAG file did not load ({place}): {fault.message}") from None


def _load_dag(source: Source, dag_id: str) -> DAG:
    for dag in reversed(_load_file(source)):
        if dag.dag_id == dag_id:
            return dag
    raise AirflowException(f"{source.file} no longer defines the DAG {dag_id!r}.")
