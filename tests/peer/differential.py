"""Run seeded random DAG files with real Airflow and on a cluster of ours, and compare.

    python tests/peer/differential.py AIRFLOW_ENVIRONMENT [--graphs 200] [--seed 0] [--keep DIR]

It goes on until so many graphs have given the same states, tries and return values. A graph that
gives another result is a disagreement, unless one of the causes named here accounts for it.
"""

import argparse
import hashlib
import json
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

from random_dags import EAGER_RULES, random_dag
from real_airflow import real_airflow

sys.path.append(str(Path(__file__).parents[1]))
from support.cluster import Cluster

BATCH = 40
DATE = "2024-03-05T00:00:00+00:00"
BROKEN = {"failed", "upstream_failed"}

AGREES = "agree"
DISAGREES = "DISAGREE"
REFUSED = "refused by both"
STUCK = "left out: Airflow crashes or leaves tasks unfinished"
ORDER = "left out: Airflow gives our result when its tasks end in our order"
RACE = "left out: a failure and a skip race for an all_success task"
HEAD_START = "left out: a task that does not wait races the branch that skips it"
LOST_SKIP = "left out: Airflow loses the skip of a mapped task"
NO_INPUT_YET = "left out: a mapped task that does not wait races its own input"
SKIP_OR_NO_INPUT = "left out: a mapped task's rule skips it, and its input failed"
BLIND = "left out: Airflow settles a task in a mapped group without seeing its parent"
BLIND_RULES = {
    "none_failed_min_one_success": "skipped",
    "all_done_min_one_success": "upstream_failed",
}


def essentials(run):
    return {
        name: (task["state"], task.get("tries", 0), task.get("return_value"))
        for name, task in run["tasks"].items()
    }


def differing(theirs, ours):
    left, right = essentials(theirs), essentials(ours)
    pairs = {name: (left.get(name), right.get(name)) for name in sorted(left | right)}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def agree(theirs, ours):
    return theirs.get("state") == ours["state"] and not differing(theirs, ours)


def task_id(name):
    return name.partition("[")[0]


def cause(name, theirs, ours):
    """Why this task may differ although all before it agree, or None."""
    task = theirs["graph"][task_id(name)]
    there, here = (run["tasks"].get(name, {}).get("state") for run in (theirs, ours))
    rule, unexpanded = task["trigger_rule"], theirs["tasks"].get(task_id(name), {}).get("state")
    if task["ruled_out_by"] and rule in EAGER_RULES and there == "skipped":
        return HEAD_START
    if task["ruled_out_by"] and task["mapped"] and here == "skipped":
        return LOST_SKIP
    if task["mapped"] and rule in EAGER_RULES and unexpanded == "upstream_failed":
        return NO_INPUT_YET
    if task["mapped"] and unexpanded and unexpanded == BLIND_RULES.get(rule):
        return (
            BLIND if any(f"{parent}[0]" in theirs["tasks"] for parent in task["upstream"]) else None
        )
    if task["mapped"] and {unexpanded, here} == {"skipped", "upstream_failed"}:
        before = {theirs["tasks"].get(each, {}).get("state") for each in task["inputs"]}
        if before & BROKEN and unexpanded == "skipped":
            return SKIP_OR_NO_INPUT
    binding = task["setups"] + (task["upstream"] if rule == "all_success" else [])
    seen = {each["state"] for n, each in theirs["tasks"].items() if task_id(n) in binding}
    if {there, here} == {"skipped", "upstream_failed"} and "skipped" in seen and seen & BROKEN:
        return RACE
    return None


def causes(theirs, ours):
    names = differing(theirs, ours)
    ids = set(map(task_id, names))
    first = (name for name in names if ids.isdisjoint(theirs["graph"][task_id(name)]["ancestors"]))
    return {cause(name, theirs, ours) for name in first}


def run_there(airflow, file):
    """Airflow's result is kept beside the file, so that comparing again costs only our run."""
    digest = hashlib.sha256(airflow.version.encode() + file.read_bytes()).hexdigest()
    kept = file.with_suffix(f".{digest[:12]}.json")
    if not kept.exists():
        kept.write_text(json.dumps(airflow.run(file)))
    return json.loads(kept.read_text())


def compare(airflow, file, theirs, ours):
    """A verdict, and what to show with it."""
    if "crash" in theirs or any(task["state"] is None for task in theirs["tasks"].values()):
        return STUCK, theirs.get("crash", "")
    if agree(theirs, ours):
        return AGREES, ""
    ran = {name: task["ended_at"] for name, task in ours["tasks"].items() if task["tries"]}
    replayed = airflow.run(file, order=sorted(ran, key=ran.get))
    if "crash" in replayed:
        return STUCK, replayed["crash"]
    if agree(replayed, ours):
        return ORDER, differing(theirs, ours)
    found = causes(replayed, ours)
    verdict = min(found) if found and None not in found else DISAGREES
    return verdict, differing(replayed, ours) or f"the run: {theirs['state']}, {ours['state']}"


def try_batch(airflow, cluster, folder, seeds):
    version, results = airflow.version[0], {}
    (bundle := cluster.folder / f"from_{seeds[0]}").mkdir()
    for seed in seeds:
        file = folder / f"graph_{seed}.py"
        file.write_text(random_dag(file.stem, seed, version))
        if "load_error" in (theirs := run_there(airflow, file)):
            refused = cluster.cli("check", file, "--airflow", version, code=None).code == 2
            yield file, REFUSED if refused else DISAGREES, theirs["message"]
        else:
            results[file] = theirs
            shutil.copy(file, bundle)
    cluster.submit(bundle, "--airflow", version)
    runs = {file: cluster.trigger(file.stem, logical_date=DATE) for file in results}
    for file, run in runs.items():
        yield file, *compare(airflow, file, results[file], run.wait(600))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("environment", help="a virtual environment that has Airflow installed")
    parser.add_argument("--graphs", type=int, default=200, help="how many must agree")
    parser.add_argument("--seed", type=int, default=0, help="of the first graph")
    parser.add_argument("--keep", type=Path, help="a folder for the files and Airflow's results")
    options, verdicts = parser.parse_args(), Counter()
    with (
        tempfile.TemporaryDirectory() as scratch,
        real_airflow(options.environment) as airflow,
        Cluster(Path(scratch, "cluster"), workers={"w1": 4}) as cluster,
    ):
        cluster.wait_until_healthy()
        (folder := options.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        while max(verdicts.values(), default=0) < options.graphs:
            first = options.seed + verdicts.total()
            seeds = range(first, first + min(BATCH, options.graphs))
            for file, verdict, detail in try_batch(airflow, cluster, folder, seeds):
                verdicts[verdict] += 1
                if verdict != AGREES:
                    print(f"{file.stem}: {verdict}: {detail}", flush=True)
    print(f"Airflow {airflow.version}, {verdicts.total()} graphs. Pairs are (Airflow's, ours).")
    for verdict, count in verdicts.most_common():
        print(f"{count:5} {verdict}")
    return 0 if verdicts[AGREES] >= options.graphs and not verdicts[DISAGREES] else 1


if __name__ == "__main__":
    sys.exit(main())
