"""Our cluster, tuned Airflow with Celery, and bare Celery, one after the other on 8 slots each.

python benchmarks/compare.py --airflow PEER

PEER is a virtual environment as airflow_peer.py describes it.
"""

import argparse
import json
import os
import subprocess
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

import floor
from bench_cluster import (
    ORDINARY,
    RUNS,
    SLOTS,
    WORKLOADS,
    fresh_cluster,
    megabytes,
    print_table,
    spread,
    time_runs,
)
from chart import write_chart

from orchestrator.standalone.servers import programs

Figures = dict[str, list[float]]

TASKS = {"chain": 40, "fan": 202, "mapped": 202, "diamond": 100, "ordinary": 202}
ROWS = {
    "chain": ("`chain`, ms a hop", 50),
    "fan": ("`fan`, tasks a second", 80),
    "mapped": ("`mapped`, tasks a second", 80),
    "diamond": ("`diamond`, tasks a second", 50),
    "ordinary": ("`ordinary`, tasks a second", 50),
    "memory": ("Idle services, MB", 4),
    "boot": ("Empty database to first run, s", 4),
}


def measure_ours(rounds: int, repeats: int) -> Figures:
    figures: Figures = defaultdict(list)
    for _ in range(rounds):
        with fresh_cluster(workers={"worker": SLOTS}) as cluster:
            cluster.wait_until_healthy()
            cluster.submit(WORKLOADS)
            time_runs(cluster, "diamond")
            figures["boot"].append(time.monotonic() - cluster.stores_ready_at)
            figures["memory"].append(megabytes(cluster))
            cluster.cli("variables", "set", "warehouse", "staging")
            cluster.submit(ORDINARY)
            for name in list(TASKS) * repeats:
                seconds, tasks = time_runs(cluster, name, RUNS.get(name, 1))
                assert tasks == TASKS[name]
                figures[name].append(seconds)
    return figures


def measure_airflow(peer: Path, rounds: int) -> Figures:
    figures: Figures = defaultdict(list)
    command = [peer / "bin" / "python", Path(__file__).with_name("airflow_peer.py"), "--tuned"]
    path = os.pathsep.join([str(programs.postgres_folder()), os.environ["PATH"]])
    for _ in range(rounds):
        result = json.loads(subprocess.check_output(command, env=os.environ | {"PATH": path}))
        figures["boot"].append(result["boot_and_first_run_s"])
        figures["memory"].append(result["idle_mb"])
        for name in TASKS:
            assert result[name]["succeeded"] == TASKS[name]
            figures[name].append(result[name]["seconds"])
    return figures


def shown(name: str, figures: Figures) -> str:
    values = figures.get(name, [])
    if name == "chain":
        values = [1000 * seconds / TASKS[name] for seconds in values]
    elif name in TASKS:
        values = [TASKS[name] / seconds for seconds in values]
    return spread(values) if values else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--airflow", type=Path, metavar="PEER", help="without it, no ratios")
    parser.add_argument("--rounds", type=int, default=3, help="fresh clusters of ours")
    parser.add_argument("--airflow-rounds", type=int, default=3, help="six minutes each")
    parser.add_argument("--chart", type=Path, metavar="SVG")
    options = parser.parse_args()
    ours = measure_ours(options.rounds, repeats=3)
    bare = floor.measure(SLOTS, repeats=5)
    peer = measure_airflow(options.airflow, options.airflow_rounds) if options.airflow else {}
    ratios = {name: median(peer[name]) / median(ours[name]) for name in peer}
    print_table(
        ["", "Airflow", "orchestrator", "Times better", "Target", "Bare Celery"],
        *(
            [
                title,
                shown(n, peer),
                shown(n, ours),
                f"{ratios[n]:.1f}" if peer else "",
                str(target),
                shown(n, bare),
            ]
            for n, (title, target) in ROWS.items()
        ),
    )
    if options.chart and peer:
        rates = {n: [TASKS[n] / median(side[n]) for side in (peer, ours)] for n in TASKS}
        write_chart(options.chart, rates)


if __name__ == "__main__":
    main()
