"""Record the runs that real Airflow plans for the DAGs in tests/cases/timetables.

    AIRFLOW_ENVIRONMENT/bin/python tests/peer/record_timetables.py

It asks the DAG as the scheduler has it, after it was serialised, and writes airflowN.json.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

CASE = Path(__file__).resolve().parents[1] / "cases" / "timetables"
MANUAL, FIRST, LAST = "2024-04-02T09:00:00+00:00", "2024-02-01", "2024-02-06"


def record():
    import airflow
    import pendulum
    from airflow import plugins_manager, settings
    from airflow.models.dagbag import DagBag
    from airflow.serialization import serialized_objects
    from airflow.utils.types import DagRunType

    version = airflow.__version__[0]
    codec = getattr(serialized_objects, "SerializedDAG" if version == "2" else "DagSerialization")
    sys.path.append(settings.PLUGINS_FOLDER)
    if version == "2":
        plugins_manager.initialize_timetables_plugins()

    def text(*moments):
        return [moment.in_timezone("UTC").isoformat() for moment in moments]

    def scheduled(dag):
        info = None
        while info := (
            dag.next_dagrun_info(info and info.data_interval)
            if version == "2"
            else dag.next_dagrun_info(last_automated_run_info=info)
        ):
            key = "logical_date" if version == "2" else "run_after"
            run_id = dag.timetable.generate_run_id(
                run_type=DagRunType.SCHEDULED,
                data_interval=info.data_interval,
                **{key: getattr(info, key).in_timezone("UTC")},  # as read from its database
            )
            (run_after,) = text(info.run_after)
            run = {"run_id": run_id, "interval": text(*info.data_interval), "run_after": run_after}
            if version == "2":  # as its context works out prev_ds and next_ds
                before = dag.previous_schedule(info.logical_date.in_timezone("UTC"))
                after = dag.next_dagrun_info(info.data_interval, restricted=False).logical_date
                run["neighbours"] = [str(day and text(day)[0][:10]) for day in (before, after)]
            yield run

    bag, dags = DagBag(str(CASE / "dags")), {}
    assert not bag.import_errors, bag.import_errors
    for dag_id, dag in sorted(bag.dags.items()):
        dag = codec.from_dict(codec.to_dict(dag))
        between = dag.iter_dagrun_infos_between(pendulum.parse(FIRST), pendulum.parse(LAST))
        manual = dag.timetable.infer_manual_data_interval(run_after=pendulum.parse(MANUAL))
        dags[dag_id] = {
            "scheduled": list(scheduled(dag)),
            "manual": text(*manual),
            "backfill": text(*(info.logical_date for info in between)),
        }
    recorded = {"manual_date": MANUAL, "backfill_range": [FIRST, LAST], "dags": dags}
    (CASE / f"airflow{version}.json").write_text(json.dumps(recorded, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PLUGINS_FOLDER": str(CASE / "plugins"),
        }
        sys.dont_write_bytecode = True
        record()
