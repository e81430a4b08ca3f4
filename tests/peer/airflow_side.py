"""Runs in Airflow's Python: reads a request a line, and writes the result of that DAG file's run.

Airflow's scheduling decisions and task runner do the work. This only stands in for the executor,
so that one process can run many files, and in a chosen order of tasks.
"""

import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

import airflow
import pendulum
from airflow import settings
from airflow.models import TaskInstance
from airflow.models.dagbag import DagBag
from airflow.utils import db
from airflow.utils.state import DagRunState, State
from airflow.utils.types import DagRunType
from sqlalchemy import event, text

DATE = pendulum.datetime(2024, 3, 5)
PATIENCE = 20  # seconds without a task to run, after which a run counts as stuck


class Airflow2:
    def start(self, bag, dag, conf, session):
        from airflow.serialization.serialized_objects import SerializedDAG

        dag.sync_to_db(session=session)
        run = dag.create_dagrun(
            run_type=DagRunType.MANUAL,
            execution_date=DATE,
            data_interval=dag.timetable.infer_manual_data_interval(run_after=DATE),
            state=DagRunState.RUNNING,
            external_trigger=True,
            conf=conf,
            session=session,
        )
        run.dag = SerializedDAG.from_dict(SerializedDAG.to_dict(dag))
        return run

    def execute(self, ti, task):
        fresh = TaskInstance(task, run_id=ti.run_id, map_index=ti.map_index)
        fresh.refresh_from_db()
        fresh.set_state(State.RUNNING)
        fresh._run_raw_task()


class Airflow3:
    def start(self, bag, dag, conf, session):
        from airflow.dag_processing.bundles.manager import DagBundlesManager
        from airflow.dag_processing.dagbag import sync_bag_to_db
        from airflow.models.serialized_dag import SerializedDagModel
        from airflow.utils.types import DagRunTriggeredByType

        DagBundlesManager().sync_bundles_to_db()
        sync_bag_to_db(bag, "dags-folder", None)
        stored = SerializedDagModel.get_dag(dag.dag_id, session=session)
        return stored.create_dagrun(
            run_id=f"manual__{DATE.isoformat()}",
            run_type=DagRunType.MANUAL,
            logical_date=DATE,
            run_after=DATE,
            data_interval=stored.timetable.infer_manual_data_interval(run_after=DATE),
            state=DagRunState.RUNNING,
            start_date=pendulum.now(),
            triggered_by=DagRunTriggeredByType.TEST,
            conf=conf,
            session=session,
        )

    def execute(self, ti, task):
        from airflow.sdk.definitions.dag import _run_task

        _run_task(ti=ti, task=task)


PEER = Airflow2() if airflow.__version__.startswith("2") else Airflow3()


def name(ti):
    return ti.task_id if ti.map_index < 0 else f"{ti.task_id}[{ti.map_index}]"


def drive(run, dag, order, session):
    """Returns the attempts that started, as pairs of a name and a try's number."""
    attempts, last_work = set(), time.monotonic()
    while run.state == DagRunState.RUNNING and time.monotonic() - last_work < PATIENCE:
        for ti in next_to_run(run, order, session):
            session.refresh(ti)
            session.expunge(ti)  # Airflow 3 gives it a new id when it is retried.
            session.commit()
            if ti.state == State.SCHEDULED:
                attempts.add((name(ti), ti.try_number))
                attempt(ti, dag.get_task(ti.task_id))
                last_work = time.monotonic()
    return attempts


def next_to_run(run, order, session):
    """All that one pass finds ready; or, once nothing else moves, the earliest in `order`."""
    before, after = None, schedule(run, session)
    while order and before != after:
        before, after = after, schedule(run, session)
    ready = sorted(run.get_task_instances([State.SCHEDULED], session=session), key=name)
    if not order:
        return ready
    return sorted(ready, key=lambda ti: [*order, name(ti)].index(name(ti)))[:1]


def schedule(run, session):
    session.expire_all()
    run.schedule_tis(run.update_state(session=session)[0], session=session)
    session.commit()
    session.expire_all()
    return {name(ti): ti.state for ti in run.get_task_instances(session=session)}


def attempt(ti, task):
    try:
        PEER.execute(ti, task)
    except BaseException as failure:  # Airflow 2 records a task's failure, then raises it again.
        print(f"{name(ti)} raised {failure!r}", file=sys.stderr)


def pushed(key, session):
    query = text("select task_id, map_index, cast(value as text) value from xcom where key = :key")
    return {name(row): json.loads(row.value) for row in session.execute(query, {"key": key})}


def inputs(task):
    """The tasks whose results it is mapped over."""
    mapped = task if hasattr(task, "partial_kwargs") else task.get_closest_mapped_task_group()
    return sorted(each.task_id for each in mapped.iter_mapped_dependencies()) if mapped else []


def describe(dag, session):
    """What it takes to tell why two results differ."""
    ruled_out = {}
    for by, choice in pushed("skipmixin_key", session).items():
        children = dag.get_task(by.partition("[")[0]).downstream_task_ids
        for task_id in choice.get("skipped") or children - set(choice.get("followed", children)):
            ruled_out.setdefault(task_id, []).append(by)
    return {
        task.task_id: {
            "upstream": sorted(task.upstream_task_ids),
            "setups": [setup.task_id for setup in task.get_upstreams_only_setups()],
            "ancestors": sorted(task.get_flat_relative_ids(upstream=True)),
            "trigger_rule": task.trigger_rule,
            "mapped": hasattr(task, "partial_kwargs") or bool(task.get_closest_mapped_task_group()),
            "inputs": inputs(task),
            "ruled_out_by": sorted(ruled_out.get(task.task_id, [])),
        }
        for task in dag.tasks
    }


def result(file, conf, order):
    bag = DagBag(file)
    dag = bag.dags.get(Path(file).stem)
    if bag.import_errors:
        return {"load_error": True, "message": str(bag.import_errors)}
    session = settings.Session.session_factory()
    for table in ("xcom", "task_map", "task_reschedule", "task_instance", "dag_run"):
        session.execute(text(f"delete from {table}"))
    session.commit()
    try:
        run = PEER.start(bag, dag, conf, session)
        session.commit()
        tries = Counter(task for task, _ in drive(run, dag, order, session))
        session.expire_all()
        values, tasks = pushed("return_value", session), {}
        for ti in sorted(run.get_task_instances(session=session), key=name):
            task = tasks[name(ti)] = {"state": ti.state}
            if tries[name(ti)]:
                task["tries"] = tries[name(ti)]
            if name(ti) in values:
                task["return_value"] = values[name(ti)]
        return {"state": run.state, "tasks": tasks, "graph": describe(dag, session)}
    except Exception as crash:
        return {"crash": repr(crash)}
    finally:
        session.close()


def main(answers):
    event.listen(settings.engine, "connect", lambda c, _: c.execute("pragma synchronous = off"))
    settings.engine.dispose()
    db.initdb()
    with os.fdopen(answers, "w") as out:
        print(json.dumps(airflow.__version__), file=out, flush=True)
        for line in sys.stdin:
            print(json.dumps(result(**json.loads(line))), file=out, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]))
