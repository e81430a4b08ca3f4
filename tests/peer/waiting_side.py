"""Runs in Airflow's Python: `airflow_side.py`, with Airflow's code for answers and triggers."""

import json
import re
import sys
from pathlib import Path
from types import SimpleNamespace

sys.path.append(str(Path(__file__).parent))

import airflow_side
from airflow.api_fastapi.auth.managers.simple.user import SimpleAuthManagerUser
from airflow.api_fastapi.core_api.datamodels.hitl import UpdateHITLDetailPayload
from airflow.api_fastapi.core_api.routes.public.hitl import update_hitl_detail
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
from airflow.models.trigger import Trigger
from airflow.sdk.definitions.dag import _run_inline_trigger
from airflow.sdk.module_loading import import_string

ANSWER = re.compile(r"^# answer: (\S+) (\[.*?\]) ({.*})$", re.MULTILINE)
answers = {}
schedule, result = airflow_side.schedule, airflow_side.result


def answer_and_schedule(run, session):
    session.expire_all()
    for ti in run.get_task_instances(["awaiting_input"], session=session):
        if given := answers.get(airflow_side.name(ti)):
            payload = UpdateHITLDetailPayload(chosen_options=given[0], params_input=given[1])
            user = SimpleAuthManagerUser(username="ada", role="admin")
            place = (ti.dag_id, ti.run_id, ti.task_id)
            update_hitl_detail(*place, payload, user, session, ti.map_index)
    for ti in run.get_task_instances(["deferred"], session=session):
        stored = session.get(Trigger, ti.trigger_id)
        trigger = import_string(stored.classpath)(**stored.kwargs)
        session.commit()
        Trigger.submit_event(stored.id, _run_inline_trigger(trigger, ti), session=session)
    scheduler = SimpleNamespace(log=run.log)
    SchedulerJobRunner.check_awaiting_input_timeouts(scheduler, session=session)
    session.commit()
    return schedule(run, session)


def result_with_answers(file, **how):
    answers.clear()
    for task, options, params in ANSWER.findall(Path(file).read_text()):
        answers[task] = json.loads(options), json.loads(params)
    with airflow_side.settings.Session.session_factory() as session:
        session.execute(airflow_side.text("delete from hitl_detail"))
        session.commit()
    found = result(file, **how)
    for task in found.get("tasks", {}).values():
        if isinstance(value := task.get("return_value"), dict):
            value.pop("responded_at", None)  # it differs each time
    return found


if __name__ == "__main__":
    airflow_side.schedule, airflow_side.result = answer_and_schedule, result_with_answers
    airflow_side.main(int(sys.argv[1]))
