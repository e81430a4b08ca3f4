"""Runs DAGs with `dag.test()`, as a user's script would, and writes the runs to runs.json."""

import json
import sys
from datetime import datetime
from pathlib import Path

from airflow.models import DagBag

from orchestrator.authoring import current
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.questions import PullXComs


def describe(ti):
    task = {"state": ti.state, "tries": ti.try_number}
    # Not `xcom_pull`, which cannot tell a None that was pushed from none.
    own = PullXComs(ti.dag_id, ti.run_id, "return_value", (ti.task_id,), (ti.map_index,))
    for row in current.supervisor().ask(own):
        task["return_value"] = xcom_codec.to_plain(row.value)
    return ti.task_id + (f"[{ti.map_index}]" if ti.map_index >= 0 else ""), task


folder, date, confs = sys.argv[1:]
bag, runs = DagBag(folder, include_examples=False), {}
assert not bag.import_errors, bag.import_errors
for dag_id, conf in json.loads(confs).items():
    run = bag.get_dag(dag_id).test(datetime.fromisoformat(date), conf)
    runs[dag_id] = {"state": run.state, "tasks": dict(map(describe, run.get_task_instances()))}
Path(folder, "runs.json").write_text(json.dumps(runs))
