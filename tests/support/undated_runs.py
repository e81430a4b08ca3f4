"""The runs of `cases/undated/dateless.py`, which are started alike here and in real Airflow."""

from pathlib import Path

from support.command import wait_for

CASE = Path(__file__).parents[1] / "cases" / "undated" / "dateless.py"
RECORDED = CASE.with_suffix(".json")
DAG_IDS = [f"dateless_{name}" for name in ("context", "child", "consumer", "history")]
# Each run's id, its logical date, and whether it fails.
HISTORY = [
    ("first", "2024-01-01T00:00:00Z", False),
    ("second", None, True),
    ("third", "2024-01-02T00:00:00Z", True),
    ("fourth", None, False),
]


def play(side):
    """Returns how the tasks of each run have ended.

    `side` has `trigger(dag_id, run_id, date, conf)`, `ended(dag_id)`, which lists the ids of
    such runs, and `tasks(dag_id, run_id)`, which gives each task's state and return value.
    """

    def run(dag_id, run_id, date=None, fail=False):
        side.trigger(dag_id, run_id, date, {"fail": fail})
        wait_for(lambda: run_id in side.ended(dag_id), f"the end of {run_id}", 600)
        return side.tasks(dag_id, run_id)

    def started_by_others(dag_id, count):
        wait_for(lambda: len(side.ended(dag_id)) == count, f"the runs of {dag_id}", 600)
        seen = [side.tasks(dag_id, run_id)["own_run"][1] for run_id in side.ended(dag_id)]
        return sorted(seen, key=lambda each: str(each["conf"]))

    return {
        "history": {each[0]: run("dateless_history", *each) for each in HISTORY},
        "context": run("dateless_context", "undated"),
        "children": started_by_others("dateless_child", 3),
        "consumers": started_by_others("dateless_consumer", 1),
    }
