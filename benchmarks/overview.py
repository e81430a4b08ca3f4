#!/usr/bin/env python3
"""How long the pages about all DAGs take to become usable on a large cluster; prints JSON.

    .venv/bin/python benchmarks/overview.py [--repeats N] [--keep]

Twenty teams submit 2,000 DAGs of ten tasks. Their history is written straight into Postgres: 50
runs each, so a million task instances, all within the last day. One run in fifty has failed, for
one of forty causes, each message with ids of its own. A hundred real runs are stuck.

Times are taken as in `pages.py`. `first` is the first visit after the server has started.
"""

import argparse
import json
import signal
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from pages import seconds_to_open
from support.browser import chromium, log_in
from support.cluster import Cluster

TEAMS, DAGS_EACH, STUCK = 20, 100, 100
DAGS = """
from airflow.sdk import DAG
from airflow.providers.standard.operators.bash import BashOperator

for number in range({count}):
    with DAG(f"{team}_pipeline_{{number}}", tags=["tag_" + str(number % 7)]):
        above = []
        for step in range(10):
            task = BashOperator(task_id=f"step_{{step}}", bash_command="true", queue="gpu")
            above = above >> task
"""
HISTORY = """
SELECT setseed(0);
INSERT INTO runs (dag_id, run_id, dag_version_id, run_type, state, reason, logical_date, run_after,
                  conf, revision, clear_number, queued_at, started_at, ended_at)
SELECT dag_id, 'scheduled__' || n, dag_version_id, 'scheduled',
       CASE WHEN luck < 0.02 THEN 'failed' ELSE 'success' END,
       CASE WHEN luck < 0.022 THEN 'step_4 failed' END, at, at, '{}', 0, 0, at, at,
       at + interval '1 s' * (60 + 30 * random()) * CASE WHEN luck > 0.9995 THEN 8 ELSE 1 END
FROM (SELECT dag_id, dag_version_id, n, random() AS luck,
             now() - interval '23 h 50 min' + n * interval '28 min' AS at
      FROM generate_series(0, 49) n, dags) planned;

INSERT INTO task_instances (run_pk, task_id, map_index, state, reason, tries, max_tries, worker,
                            queued_at, started_at, ended_at, reschedules, delay)
SELECT id, 'step_' || step, -1,
       CASE WHEN reason IS NULL OR step < 4 THEN 'success' WHEN step = 4 THEN 'failed'
            ELSE 'upstream_failed' END,
       CASE WHEN reason IS NOT NULL AND step = 4 THEN
           'ConnectionError: ' || repeat(chr(103 + (id % 20)::int), 3 + (id % 40 / 20)::int)
           || '.example refused request ' || md5(id::text) || ' at ' || started_at END,
       1, 0, 'w1', at, at, at + (ended_at - started_at) / 10, 0, 0
FROM runs, generate_series(0, 9) step,
     LATERAL (SELECT started_at + (ended_at - started_at) * step / 10 AS at) timed;

INSERT INTO attempts (instance_id, number, outcome, reason, worker, queued_at, started_at, ended_at)
SELECT id, 1, state, reason, worker, queued_at, started_at, ended_at
FROM task_instances WHERE state != 'upstream_failed';
"""
PAGES = {
    "overview": ("/", "body:not([hidden]) [data-rerun]"),
    "overview of one team": ("/?team=team_7", "body:not([hidden]) [data-rerun]"),
    "DAGs, most failed first": ("/dags?sort=failures", "body:not([hidden]) tbody tr"),
    "runs of all DAGs": ("/runs", "body:not([hidden]) tbody tr"),
}


def fill(cluster, folder):
    for team in (f"team_{number}" for number in range(TEAMS)):
        (folder / f"{team}.py").write_text(DAGS.format(team=team, count=DAGS_EACH))
        cluster.client(cluster.new_token(team, "operator"))("submit", folder / f"{team}.py")
    # Or Postgres would tidy up after a day's writes during the measurement.
    for statement in (HISTORY, "VACUUM ANALYZE", "CHECKPOINT"):
        cluster.sql(statement)
    stuck = [cluster.trigger(f"team_{n % TEAMS}_pipeline_{n // TEAMS}") for n in range(STUCK)]
    stuck[-1].wait_for("step_0", state="scheduled")


def measure(cluster, page, path, selector, repeats):
    page.goto("about:blank")
    cluster.start_server()
    url = cluster.url + path
    first, *again = (seconds_to_open(page, url, selector) for _ in range(1 + repeats))
    return {"first": first, "again": statistics.median(again)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--keep", action="store_true", help="leave the cluster up until Ctrl-C")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name, "cluster")) as cluster:
        fill(cluster.with_workers("w1", "w2"), Path(name))
        sizes = "SELECT (SELECT count(*) FROM dags), (SELECT count(*) FROM task_instances)"
        results = dict(zip(("dags", "task_instances"), cluster.sql(sizes)[0], strict=True))
        with chromium() as browser:
            page = log_in(browser.new_page(viewport={"width": 1440, "height": 900}), cluster)
            for title, (path, selector) in PAGES.items():
                results[title] = measure(cluster, page, path, selector, max(1, options.repeats))
        print(json.dumps(results, indent=2), flush=True)
        if options.keep:
            print(cluster.url, cluster.token, cluster.postgres.url, file=sys.stderr)
            signal.pause()


if __name__ == "__main__":
    main()
