"""How many connections Postgres has with one real worker at work, and with fifty.

python benchmarks/connections.py
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor, wait

from bench_cluster import WORKLOADS, fresh_cluster, print_table, time_runs
from support.cluster import Cluster

FLEETS = (1, 50)
AT_A_TIME = 7  # that start, so that none waits too long for a core
OURS = """
SELECT count(*) FROM pg_stat_activity
WHERE backend_type = 'client backend' AND application_name != 'benchmark' AND state IS NOT NULL
"""


def most_connections(cluster: Cluster) -> int:
    most = 0
    with ThreadPoolExecutor(1) as thread:
        work = thread.submit(time_runs, cluster, "fan", 3)
        while not wait([work], timeout=0.05).done:
            most = max(most, cluster.sql(OURS)[0][0])
        work.result()
    return most


def main() -> None:
    counts, started = [], 0
    with fresh_cluster() as cluster:
        os.environ["PGAPPNAME"] = "benchmark"  # for this script's own connections
        for size in FLEETS:
            while started < size:
                numbers = range(started, started := min(size, started + AT_A_TIME))
                cluster.with_workers(*(f"w{number}" for number in numbers), slots=2)
            cluster.submit(WORKLOADS, "--name", "workloads")
            counts.append(most_connections(cluster))
    rows = ([str(size), str(count)] for size, count in zip(FLEETS, counts, strict=True))
    print_table(["Workers", "Most connections to Postgres"], *rows)
    sys.exit(not 0 < counts[-1] <= counts[0])


if __name__ == "__main__":
    main()
