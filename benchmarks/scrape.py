#!/usr/bin/env python3
"""How long `/metrics` takes on the large cluster of `overview.py`; prints JSON.

    .venv/bin/python benchmarks/scrape.py

Every DAG has succeeded and failed, so that it has all its series. `after 10,000 tries` is a scrape
that finds so many to count.
"""

import json
import statistics
import time

from bench_cluster import fresh_cluster
from overview import fill

TALLIES = """
INSERT INTO run_tallies SELECT dag_id, state, 25, 25, 1500, 60, now()
FROM dags, unnest(ARRAY['success', 'failed']) state;
INSERT INTO try_tallies SELECT dag_id, outcome, 250, 1500
FROM dags, unnest(ARRAY['success', 'failed', 'skipped', 'stopped']) outcome;
"""
JUST_ENDED = "UPDATE attempts SET untallied = true WHERE mod(instance_id, 100) = 0"


def seconds_to_scrape(cluster):
    began = time.monotonic()
    cluster.page("/metrics").raise_for_status()
    return round(time.monotonic() - began, 2)


def main():
    with fresh_cluster() as cluster:
        fill(cluster.with_workers("w1", "w2"), cluster.folder)
        cluster.sql(TALLIES)
        results = {"first": seconds_to_scrape(cluster)}
        results["again"] = statistics.median(seconds_to_scrape(cluster) for _ in range(9))
        cluster.sql(JUST_ENDED)
        results["after 10,000 tries"] = seconds_to_scrape(cluster)
        text = cluster.page("/metrics").text
    results["series"] = sum(not line.startswith("#") for line in text.splitlines())
    print(json.dumps(results | {"megabytes": round(len(text) / 2**20, 1)}, indent=2))


if __name__ == "__main__":
    main()
