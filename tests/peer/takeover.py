"""Moves DAGs that run every minute from a real Airflow and back, and kills the commands midway.

    python tests/peer/takeover.py AIRFLOW_ENVIRONMENT [SEED]

It takes about twenty minutes, and fails unless each interval has run exactly once. One DAG
has a backlog that runs here, which is more dates than Airflow's scheduler can step over, and one
starts each run as the last ends.
"""

import random
import re
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import groupby, pairwise
from pathlib import Path

from live_airflow import USER, LiveAirflow
from support.cluster import Cluster
from support.command import wait_for

LIVE = ("catches_up", "consumer", "latest_only", "by_delta")
MINUTE = timedelta(minutes=1)
OUTAGE_SECONDS = 130  # two intervals come due while neither side runs the DAG


def say(text):
    print(f"{datetime.now(UTC):%H:%M:%S} {text}", flush=True)


class Scene:
    def __init__(self, airflow, cluster, journal, chance):
        self.airflow, self.cluster, self.journal, self.chance = airflow, cluster, journal, chance
        login = {"AIRFLOW_API_USER": USER, "AIRFLOW_API_PASSWORD": airflow.password}
        self.cli = cluster.cli.given(**login)
        self.kills = 0

    def lines(self, dag_id):
        rows = map(str.split, self.journal.read_text().splitlines())
        return sorted((datetime.fromisoformat(r[1]), *r[2:]) for r in rows if r[0] == dag_id)

    def wait_for_runs(self, side, count, dag_ids=LIVE):
        """Until each DAG has had so many more runs on that side."""

        def counts():
            return {d: sum(line[1] == side for line in self.lines(d)) for d in dag_ids}

        before = counts()
        wait_for(lambda: all(n >= before[d] + count for d, n in counts().items()), side, 600)

    def paused(self):
        """Whether each DAG is paused there, and here. Neither may be false together."""
        query = "SELECT dag_id, is_paused FROM dag"
        first = dict(self.airflow.sql(query))
        here = dict(self.cluster.sql("SELECT dag_id, paused FROM dags"))
        there = dict(self.airflow.sql(query))
        both = [d for d in here if not (first[d] or here[d] or there[d])]
        assert not both, f"{both} run on both sides"
        return {dag_id: (there[dag_id], here[dag_id]) for dag_id in here}

    def move(self, command, *dag_ids, code=0):
        done = self.cli("airflow", command, "--url", self.airflow.url, *dag_ids, "--yes", code=code)
        say(done.text)
        return done

    def move_until(self, command, is_time):
        """Kill the command when it is time. False if it has ended by itself before."""
        arguments = ("airflow", command, "--url", self.airflow.url, *LIVE, "--yes")
        process = self.cli.start(*arguments, stderr=subprocess.STDOUT)
        wait_for(lambda: (self.paused() and is_time()) or process.poll() is not None, command, 600)
        process.kill()
        output, _ = process.communicate()
        self.kills += process.returncode != 0
        assert process.returncode in (0, -9), output
        return process.returncode != 0

    def move_with_kills(self, command):
        assert self.move_until(command, lambda: all(self.paused()["latest_only"]))
        problem = self.cluster.api("GET", "/dags/latest_only")["problem"]
        assert f"orchestrator airflow {command}" in problem, problem
        say(f"Killed {command} with a DAG paused on both sides.")
        time.sleep(OUTAGE_SECONDS)
        seconds = 1.0
        while True:
            seconds *= self.chance.uniform(1.1, 1.5)
            at = time.monotonic() + seconds
            if not self.move_until(command, lambda at=at: time.monotonic() > at):
                break
        self.move(command, *LIVE)

    def move_the_backlog(self):
        self.move("adopt", "backlog")
        self.cluster.cli("dags", "unpause", "backlog")
        wait_for(lambda: len(self.lines("backlog")) > 90, "the backlog", 300)
        if self.airflow.major == 2:
            refusal = self.move("return", "backlog", code=2).err
            assert self.paused()["backlog"] == (True, False)
            self.airflow.command(*shlex.split(re.search(r"airflow (dags backfill .*)", refusal)[1]))
        self.move("return", "backlog")
        self.wait_for_runs("there", 1, ["backlog"])

    def move_what_leaves_no_gap(self):
        self.airflow.call("PATCH", "/dags/endless", {"is_paused": False})
        for command, side in (("adopt", "there"), ("return", "here"), (None, "there")):
            self.wait_for_runs(side, 2, ["endless"])
            if command:
                self.move(command, "endless")
        self.airflow.call("PATCH", "/dags/endless", {"is_paused": True})
        dates = [line[0] for line in self.lines("endless")]
        assert len(set(dates)) == len(dates), dates

    def check(self):
        for dag_id in (*LIVE, "backlog"):
            lines = self.lines(dag_id)
            dates = [line[0] for line in lines]
            sides = [f"{len([*run])} {side}" for side, run in groupby(line[1] for line in lines)]
            say(f"{dag_id}: {len(dates)} intervals: {', '.join(sides)}")
            assert not [date for date, count in Counter(dates).items() if count > 1], dates
            assert all(later - earlier == MINUTE for earlier, later in pairwise(dates)), dates
        assert self.lines("consumer")[0][0] == self.lines("catches_up")[0][0]
        lag = MINUTE * (self.airflow.major == 3)
        for date, side, seen in self.lines("catches_up")[1:]:
            assert datetime.fromisoformat(seen) == date - lag, f"the past of {date}, {side}: {seen}"
        self._check_states()

    def _check_states(self):
        """Airflow has one run for each date, and ours with the states that they have here."""
        date = "execution_date" if self.airflow.major == 2 else "logical_date"
        theirs = defaultdict(dict)
        for dag_id, at, state, task_id, task_state in self.airflow.sql(
            f"SELECT dag_id, r.{date}, r.state, task_id, t.state "
            "FROM dag_run r JOIN task_instance t USING (dag_id, run_id)"
        ):
            theirs[dag_id, at] |= {"": state, task_id: task_state}
        ours = self.cluster.sql(
            "SELECT dag_id, logical_date, r.state, task_id, t.state FROM runs r "
            "JOIN task_instances t ON t.run_pk = r.id "
            "WHERE adopted_from IS NULL AND logical_date IS NOT NULL"
        )
        for dag_id, at, state, task_id, task_state in ours:
            found = theirs[dag_id, at]
            wanted = (state, task_state.replace("upstream_failed", "failed"))
            assert (found.get(""), found.get(task_id)) == wanted, (dag_id, at, task_id, found)
        say(f"{len(ours)} task instances read back; {self.kills} commands were killed.")


def main(environment, seed=1):
    with tempfile.TemporaryDirectory() as folder:
        folder = Path(folder)
        folder.chmod(0o755)
        journal, dags = folder / "journal", folder / "dags"
        journal.touch()
        dags.mkdir()
        start = datetime.now(UTC).replace(second=0, microsecond=0) - MINUTE
        code = Path(__file__).with_name("takeover_dags.py").read_text()
        code = code.replace('JOURNAL = ""', f"JOURNAL = {str(journal)!r}")
        code = code.replace('START = ""', f"START = {start.isoformat()!r}")
        if "apache_airflow_core" in " ".join(map(str, Path(environment).glob("lib/*/*/apache_*"))):
            code = code.replace("datasets import Dataset", "sdk import Asset as Dataset")
        (dags / "minutely.py").write_text(code)
        with LiveAirflow(environment, dags) as airflow, Cluster(folder / "cluster") as cluster:
            scene = Scene(airflow, cluster.with_workers("w1"), journal, random.Random(int(seed)))
            airflow.wait_for_dags(*LIVE)
            cluster.submit(dags, "--paused")
            for dag_id in reversed(LIVE):
                airflow.call("PATCH", f"/dags/{dag_id}", {"is_paused": False})
            scene.wait_for_runs("there", 2)
            say(scene.cli("airflow", "compare", "--url", airflow.url).text)
            scene.move_with_kills("adopt")
            scene.move_the_backlog()
            scene.move_what_leaves_no_gap()
            scene.wait_for_runs("here", 1)
            scene.move_with_kills("return")
            scene.wait_for_runs("there", 2)
            scene.move("adopt", *LIVE)
            scene.wait_for_runs("here", 1)
            scene.move("return", *LIVE)
            scene.wait_for_runs("there", 2)
            scene.check()


if __name__ == "__main__":
    main(*sys.argv[1:])
