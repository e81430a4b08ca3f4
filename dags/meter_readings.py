"""A branch and a join: readings with gaps are repaired, and complete ones pass straight through.

orchestrator run dags/meter_readings.py --conf '{"readings": [100, 104, 111]}'
"""

from datetime import datetime
from itertools import pairwise

from airflow.sdk import DAG, Param, task


@task.branch
def inspect(params=None):
    return "fill_gaps" if None in params["readings"] else "accept"


@task
def accept(params=None):
    return params["readings"]


@task
def fill_gaps(params=None):
    """Draws a straight line across each gap. Gaps at either end are dropped."""
    known = [(hour, value) for hour, value in enumerate(params["readings"]) if value is not None]
    filled = [value for _, value in known[:1]]
    for (start, low), (end, high) in pairwise(known):
        hours = end - start
        filled += [low + (high - low) * step / hours for step in range(1, hours + 1)]
    return filled


# Under the default rule, the side that was not chosen would skip this task too.
@task(trigger_rule="none_failed_min_one_success")
def consumption(accepted, repaired):
    hourly = [after - before for before, after in pairwise(accepted or repaired or [])]
    return {"total": sum(hourly), "peak": max(hourly, default=0)}


with DAG(
    "meter_readings",
    description="Works out consumption from hourly meter readings",
    schedule=None,
    start_date=datetime(2025, 1, 1),
    params={
        "readings": Param(
            [100, 104, None, None, 119, 121], type="array", items={"type": ["number", "null"]}
        )
    },
    tags=["example"],
):
    accepted, repaired = accept(), fill_gaps()
    inspect() >> [accepted, repaired]
    consumption(accepted, repaired)
