"""What a large installation's loads cost, each as a ratio to the small case in the same run.

python benchmarks/real_size [--rounds N] [NAME…]
"""

import argparse
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

HERE = Path(__file__).parent
sys.path[0] = str(HERE.parent)

from bench_cluster import print_table, spread  # noqa: E402
from real_size.rows import MEASUREMENTS, Row  # noqa: E402


def main() -> None:
    for file in sorted(HERE.glob("[!_]*.py")):
        import_module(f"real_size.{file.stem}")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MEASUREMENTS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - MEASUREMENTS.keys():
        parser.error(f"there is no measurement {min(unknown)!r}")
    print_table(["", "Small case", "Under load", "Ratio", "Target"])
    for name in options.names or MEASUREMENTS:
        rounds: dict[str, list[Row]] = defaultdict(list)
        for _ in range(options.rounds):
            for row in MEASUREMENTS[name]():
                rounds[row.title].append(row)
        for title, rows in rounds.items():
            small, large = [row.small for row in rows], [row.large for row in rows]
            ratios = [row.large / row.small for row in rows if row.small]
            cells = (spread(small), spread(large), spread(ratios) if ratios else "")
            print(f"| {' | '.join((title, *cells, rows[0].target))} |", flush=True)


if __name__ == "__main__":
    main()
