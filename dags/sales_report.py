"""An ETL diamond: one extract, two summaries side by side, and a report that joins them.

orchestrator run dags/sales_report.py --date 2025-01-15 --conf '{"orders": 2000}'
"""

import random
from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal

from airflow.sdk import DAG, Param, task

PRICES = {"kettle": Decimal("34.90"), "mug": Decimal("7.50"), "teapot": Decimal("22.00")}
REGIONS = ["east", "north", "south", "west"]


@task
def extract(ds=None, params=None):
    """Stands in for a shop's database. The same day always has the same orders."""
    dice = random.Random(ds)
    return [
        {
            "region": dice.choice(REGIONS),
            "product": dice.choice(list(PRICES)),
            "quantity": dice.randint(1, 5),
        }
        for _ in range(params["orders"])
    ]


@task
def revenue_by(column, orders):
    revenue = Counter()
    for order in orders:
        revenue[order[column]] += order["quantity"] * PRICES[order["product"]]
    return dict(revenue.most_common())


@task
def report(by_region, by_product, ds=None):
    total = sum(by_region.values())
    if total != sum(by_product.values()):
        raise ValueError("The two summaries disagree.")
    for name, revenue in [*by_region.items(), *by_product.items(), ("total", total)]:
        print(f"{name:<8}{revenue:>12,}")
    return {
        "day": ds,
        "revenue": total,
        "best_region": max(by_region, key=by_region.get),
        "best_product": max(by_product, key=by_product.get),
    }


with DAG(
    "sales_report",
    description="Sums a day's orders by region and by product",
    schedule="@daily",
    start_date=datetime(2025, 1, 1),
    catchup=False,
    params={"orders": Param(200, type="integer", minimum=1, maximum=100_000)},
    default_args={"retries": 1, "retry_delay": timedelta(seconds=10)},
    tags=["example"],
):
    orders = extract()
    report(
        revenue_by.override(task_id="by_region")("region", orders),
        revenue_by.override(task_id="by_product")("product", orders),
    )
