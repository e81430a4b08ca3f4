"""A sensor: wait, without holding a slot, until an auction closes, then find its winner.

orchestrator run dags/auction_close.py --conf '{"seconds": 10}'
"""

import random
from datetime import UTC, datetime, timedelta

from airflow.sdk import DAG, Param, PokeReturnValue, task

BIDDERS = ["ada", "ben", "cleo", "dev"]


@task
def open_auction(params=None):
    return datetime.now(UTC) + timedelta(seconds=params["seconds"])


@task.sensor(mode="reschedule", poke_interval=1, timeout=600)
def wait_for_bids(closes_at, run_id=None):
    """Stands in for asking the auction house, which shows sealed bids only after the close."""
    if datetime.now(UTC) < closes_at:
        return False
    dice = random.Random(run_id)
    bids = dict(zip(BIDDERS, dice.sample(range(50, 500), len(BIDDERS)), strict=True))
    return PokeReturnValue(is_done=True, xcom_value=bids)


@task
def award(bids):
    """The highest bidder wins, and pays the second highest bid."""
    winner, runner_up, *_ = sorted(bids, key=bids.get, reverse=True)
    return {"winner": winner, "price": bids[runner_up]}


with DAG(
    "auction_close",
    description="Waits for sealed bids and awards the lot",
    schedule=None,
    start_date=datetime(2025, 1, 1),
    params={"seconds": Param(2, type="number", minimum=0, maximum=300)},
    tags=["example"],
):
    award(wait_for_bids(open_auction()))
