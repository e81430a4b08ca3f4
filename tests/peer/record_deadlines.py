"""Record the alerts that real Airflow 3 raises for the DAG in tests/cases/deadlines.

    AIRFLOW_3_ENVIRONMENT/bin/python tests/peer/record_deadlines.py

Airflow sets the deadlines and calls back. This only stands in for its scheduler's loop.
"""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

CASE = Path(__file__).resolve().parents[1] / "cases" / "deadlines"


def raise_alerts():
    import pendulum
    import structlog
    from airflow import settings
    from airflow.models.callback import TriggererCallback
    from airflow.models.dagbag import DagBag
    from airflow.models.deadline import Deadline
    from airflow.sdk.execution_time.callback_supervisor import execute_callback
    from airflow.triggers.callback import CallbackTrigger
    from airflow.utils import db
    from airflow_side import PEER

    async def in_triggerer(path, kwargs):
        async for _ in CallbackTrigger(path, kwargs).run():
            pass

    db.initdb()
    bag, session = DagBag(str(CASE / "dags")), settings.Session.session_factory()
    assert not bag.import_errors, bag.import_errors
    PEER.start(bag, bag.dags["month_end"], None, session)
    session.commit()
    for deadline in session.query(Deadline).where(Deadline.deadline_time < pendulum.now()):
        deadline.handle_miss(session)
        path, kwargs = (deadline.callback.data[key] for key in ("path", "kwargs"))
        if isinstance(deadline.callback, TriggererCallback):
            asyncio.run(in_triggerer(path, dict(kwargs)))
        else:
            execute_callback(path, kwargs, "", None, structlog.get_logger())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {
            "AIRFLOW_HOME": home,
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PLUGINS_FOLDER": str(CASE / "plugins"),
            "AIRFLOW_VAR_GRACE": "90",
            "ALERTS": f"{home}/alerts",
        }
        sys.dont_write_bytecode = True
        raise_alerts()
        alerts = map(json.loads, Path(home, "alerts").read_text().splitlines())
        by_label = {alert["label"]: alert for alert in alerts}
        (CASE / "airflow3.json").write_text(json.dumps(by_label, indent=1, sort_keys=True) + "\n")
