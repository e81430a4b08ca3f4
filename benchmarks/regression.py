"""This checkout against an earlier commit, on two clusters that take turns.

python benchmarks/regression.py [COMMIT]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from bench_cluster import RUNS, SLOTS, WORKLOADS, fresh_cluster, print_table, spread, time_runs
from support.cluster import Cluster
from support.earlier_code import FIRST_RELEASE, EarlierCluster

ALLOWED = 1.1
WARM_UP_TURNS = 2
LOCAL = "orchestrator run"


def seconds_of(cluster: Cluster, name: str) -> float:
    if name != LOCAL:
        return time_runs(cluster, name, RUNS[name])[0]
    began = time.perf_counter()
    cluster.cli("run", WORKLOADS, "--dag", "diamond")
    return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default=FIRST_RELEASE)
    parser.add_argument("--turns", type=int, default=20)
    options = parser.parse_args()
    workers = {"worker": SLOTS}
    rows, ratios = [], []
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as folder,
        EarlierCluster(Path(folder, "cluster"), options.commit, workers=workers) as before,
        fresh_cluster(workers=workers) as after,
    ):
        for cluster in (before, after):
            cluster.wait_until_healthy()
            cluster.submit(WORKLOADS)
        for name in (*RUNS, LOCAL):
            times: dict[object, list[float]] = {before: [], after: []}
            for turn in range(WARM_UP_TURNS + options.turns):
                for cluster in (before, after) if turn % 2 else (after, before):
                    times[cluster].append(1000 * seconds_of(cluster, name))
            old, new = (times[cluster][WARM_UP_TURNS:] for cluster in (before, after))
            ratios.append(median(new) / median(old))
            rows.append([f"`{name}`", spread(old), spread(new), f"{ratios[-1]:.2f}"])
    print_table(["Workload", f"{options.commit}, ms", "This checkout, ms", "Ratio"], *rows)
    sys.exit(max(ratios) > ALLOWED)


if __name__ == "__main__":
    main()
