"""Random faults under steady load, on real processes.

python tests/acceptance/faults/chaos.py --minutes 20

Tasks note their own starts and ends in a file, and hold a lock while they live, so the check does
not rest on the database.
"""

import argparse
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).parents[2]))

import psutil
import psycopg2
import requests
from support.cluster import Cluster
from support.command import wait_for
from support.faults import frozen, stopped
from support.flaky_proxy import COPY, LOSE_ANSWER, LOSE_REQUEST, PASS, FlakyProxy
from support.probe_bundle import ProbeBundle
from support.relay import Relay

RETRIES = 4
WIDTH = 22
TICK_SECONDS = 5
LOAD = """
import ctypes, random
from airflow.sdk import DeltaTriggerTimetable

@task
def part(item, ti=None):
    lock = begin()
    luck = random.random()
    if luck < 0.01:
        ctypes.string_at(0)
    if luck < 0.03:
        subprocess.Popen(["setsid", "sleep", "600"], pass_fds=[lock])
    if luck > 0.97:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(random.uniform(1, 6))
    note("end")
    return ti.try_number

RETRY = {{"retries": {retries}, "retry_delay": timedelta(0)}}
with DAG(ID, default_args=RETRY, max_active_runs=50):
    first, join = (part.override(task_id=name)(0) for name in ("first", "join"))
    last = part.override(task_id="last", trigger_rule="all_done")(0)
    first >> part.expand(item=list(range({width}))) >> join >> last
class OwnTicks(DeltaTriggerTimetable):
    def _get_next(self, current):
        return current + self._delta

for name, kind in {{"timed": DeltaTriggerTimetable, "planned": OwnTicks}}.items():
    with DAG(
        f"{{ID}}_{{name}}", default_args=RETRY, schedule=kind(timedelta(seconds={tick})),
        start_date=datetime.fromisoformat("{start}"), end_date=datetime.fromisoformat("{end}"),
        catchup=True, is_paused_upon_creation=False,
    ):
        part.override(task_id=name)(0)
"""
# These are frozen and cut off but never killed, so that growth in them would show.
LONG_LIVED = ("server", "coordinator", "w0")


class Chaos:
    def __init__(self, cluster, probe, other_server, proxy, relays, seconds, lease, seed):
        self.cluster, self.probe, self.relays = cluster, probe, relays
        self.other_server = other_server  # which w1 and w2 use first, and which is killed
        self.proxy = proxy  # through which w0 reaches the other
        self.seconds, self.lease, self.rng = seconds, lease, random.Random(seed)
        self.over = threading.Event()
        self.faults = Counter()
        self.accepted, self.first_seen, self.samples = [], {}, []
        self.start = datetime.now(UTC).replace(microsecond=0)
        self._busy = set()

    def run(self, tasks_per_second, faults_per_minute):
        end = self.start + timedelta(seconds=self.seconds)
        numbers = {"retries": RETRIES, "width": WIDTH, "tick": TICK_SECONDS}
        self.probe.submit(self.cluster, LOAD.format(start=self.start, end=end, **numbers))
        with ThreadPoolExecutor(16) as pool:
            jobs = [pool.submit(self._load, tasks_per_second), pool.submit(self._sample)]
            try:
                while datetime.now(UTC) < end:
                    time.sleep(self.rng.uniform(0.3, 1.7) * 60 / faults_per_minute)
                    jobs.append(self._begin_a_fault(pool))
            finally:
                self.over.set()
            for job in jobs:
                job.result()
        wait_for(self._is_quiet, "promise 1: every run to end", 6 * self.lease + 300)

    def _is_quiet(self):
        waiting = """
            SELECT 1 FROM runs WHERE ended_at IS NULL
            UNION SELECT 1 FROM dags WHERE next_run_at IS NOT NULL
            UNION SELECT 1 FROM jobs WHERE kind = 'plan'
            UNION SELECT 1 FROM events
        """
        time.sleep(0.5)
        return not self.cluster.sql(waiting)

    def _load(self, tasks_per_second):
        route, open_runs = f"/dags/{self.probe.dag_id}/runs", []
        while not self.over.wait((WIDTH + 3) / tasks_per_second):
            with suppress(requests.RequestException):
                if (answer := self.cluster.request("POST", route)).ok:
                    self.accepted.append(answer.json()["run_id"])
                    open_runs.append(self.accepted[-1])
                for run_id in open_runs[:4]:
                    answer = self.cluster.request(
                        "GET", self.cluster.run(self.probe.dag_id, run_id).route
                    )
                    if answer.ok and answer.json()["ended_at"]:
                        self.first_seen[run_id] = answer.json()
                        open_runs.remove(run_id)

    def _sample(self):
        while not self.over.wait(self.seconds / 100):
            with suppress(psycopg2.Error):
                sample = {"connections": self._count_connections()}
                for name in LONG_LIVED:
                    process = psutil.Process(self.cluster.services[name].pid)
                    sample[f"{name} MB"] = process.memory_info().rss / 2**20
                    sample[f"{name} files"] = process.num_fds()
                self.samples.append(sample)

    def _count_connections(self):
        clients = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
        return self.cluster.sql(clients)[0][0]

    # Faults

    def _begin_a_fault(self, pool):
        choices = [
            *((self.kill, name) for name in ("w1", "w2", "standby")),
            *((self.terminate, name) for name in ("w1", "w2")),
            *((self.freeze, name) for name in ("w0", "w1", "w2", "coordinator", "standby")),
            (self.cut_off, "w0"),
            *[(self.garble, "gateway")] * 3,
            *((fault, "other-server") for fault in (self.kill, self.kill, self.freeze)),
            (self.freeze, "server"),
            *((fault, "redis") for fault in (self.flush, self.restart, self.freeze)),
            *((fault, "postgres") for fault in (self.restart, self.freeze)),
        ]
        if self.faults.total() >= 20 and not self.faults["stay_away postgres"]:
            choices = [(self.stay_away, "postgres")] if "postgres" not in self._busy else choices
        free = [choice for choice in choices if choice[1] not in self._busy]
        if not free:
            return pool.submit(lambda: None)
        fault, target = self.rng.choice(free)
        self._busy.add(target)
        self.faults[f"{fault.__name__} {target.rstrip('012')}"] += 1
        job = pool.submit(fault, target, self.rng.uniform(0.1, 1.4) * self.lease)
        job.add_done_callback(lambda _: self._busy.discard(target))
        return job

    def _revive(self, name):
        """As a restart policy would: a service does not start while a store is away."""
        service = self.cluster.services[name]
        while service.exit_code is not None:
            service = self._start(name)
            wait_for(lambda s=service: s.exit_code is not None or " INFO " in s.output(), name, 300)

    def _start(self, name):
        cluster = self.cluster
        if name == "standby":
            return cluster.start_coordinator(name)
        if name == "other-server":
            return cluster.start(name, "server", "--port", urlsplit(self.other_server).port)
        return cluster.start_worker(name, ORCHESTRATOR_URL=f"{self.other_server},{cluster.url}")

    def kill(self, name, _):
        self.cluster.kill(name)
        self._revive(name)

    def terminate(self, name, _):
        self.cluster.signal(name, signal.SIGTERM)
        wait_for(lambda: self.cluster.services[name].exit_code is not None, name, 600)
        self._revive(name)

    def freeze(self, name, seconds):
        store = name in ("redis", "postgres")
        service = getattr(self.cluster, name) if store else self.cluster.services[name]
        with frozen(service.pid, children=name == "postgres"):
            time.sleep(seconds / 3 if store else seconds)

    def cut_off(self, _, seconds):
        for relay in self.relays:
            relay.cut()
        time.sleep(seconds)
        for relay in self.relays:
            relay.heal()

    def garble(self, _, seconds):
        """Requests and answers are lost, and copies of others arrive when the fault ends."""
        fates = [LOSE_REQUEST, LOSE_ANSWER, COPY, COPY, PASS]
        self.proxy.fate = lambda body: random.choice(fates)
        time.sleep(seconds / 2)
        self.proxy.fate = lambda body: PASS
        self.proxy.send_copies()

    def flush(self, *_):
        self.cluster.broker().flushall()

    def restart(self, name, _):
        server = getattr(self.cluster, name)
        os.kill(server.pid, signal.SIGKILL if name == "redis" else signal.SIGQUIT)
        server.stop()
        server.start()

    def stay_away(self, *_):
        with stopped(self.cluster.postgres):
            time.sleep(4 * self.lease)

    # Checks

    def check(self):
        """Returns how many tasks ran."""
        cluster, dag_id = self.cluster, self.probe.dag_id
        assert not self.probe.journal("overlap"), "promise 3: two attempts at once"
        starts, ends = defaultdict(list), defaultdict(list)
        for entry in self.probe.journal():
            name = entry["task"] + (f"[{entry['index']}]" if entry["index"] >= 0 else "")
            (starts if entry["event"] == "start" else ends)[entry["run"], name].append(entry["try"])
        for key, tries in starts.items():
            assert tries == sorted(set(tries)) and len(tries) <= RETRIES + 1, f"promise 3: {key}"
        for run_id in self.accepted:
            run = cluster.run(dag_id, run_id).show()
            assert run == self.first_seen.get(run_id, run), f"promise 2: {run_id} changed"
            _check_states(run)
            for name, task in run["tasks"].items():
                if task["state"] == "success":
                    last = (starts[run_id, name][-1], ends[run_id, name][-1], task["return_value"])
                    assert last == (task["tries"],) * 3, f"promise 2: {run_id} {name}"
        query = "SELECT logical_date FROM runs WHERE dag_id = %s ORDER BY 1"
        ticks = range(0, int(self.seconds) + 1, TICK_SECONDS)
        for name in ("timed", "planned"):
            dates = [date for (date,) in cluster.sql(query, f"{dag_id}_{name}")]
            assert dates == [self.start + timedelta(seconds=at) for at in ticks], "promise 4"
        for name in LONG_LIVED:
            assert cluster.services[name].exit_code is None, f"{name} died"
        wait_for(lambda: "w0" in cluster.consuming(), "w0 to take work again")
        return len(starts)

    def growth(self):
        """Medians of the second quarter of the run, when it has warmed up, and of the last."""
        size = max(1, len(self.samples) // 4)
        early, late = self.samples[size : 2 * size], self.samples[-size:]
        return {key: [median(s[key] for s in part) for part in (early, late)] for key in late[0]}


def _check_states(run):
    tasks = run["tasks"]
    failed_above = False
    for level in (["first"], [f"part[{n}]" for n in range(WIDTH)], ["join"]):
        for task in (tasks[name] for name in level):
            allowed = ("upstream_failed",) if failed_above else ("success", "failed")
            assert task["state"] in allowed, f"promise 1: {run}"
            assert task["state"] != "failed" or task["tries"] == RETRIES + 1, f"promise 1: {run}"
        failed_above |= any(tasks[name]["state"] == "failed" for name in level)
    assert run["state"] == tasks["last"]["state"], f"promise 1: {run}"


def run_chaos(folder, seconds, lease, seed, tasks_per_second, faults_per_minute):
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(folder / "cluster", lease=lease))
        other = cluster.start_other_server("other-server")
        proxy = stack.enter_context(FlakyProxy(cluster.port))
        gateway, broker = (stack.enter_context(Relay(s.port)) for s in (proxy, cluster.redis))
        cluster.start_coordinator("standby")
        cluster.start_worker(
            "w0",
            ORCHESTRATOR_URL=gateway.in_place_of(f"{proxy.url}/"),
            ORCHESTRATOR_BROKER_URL=broker.in_place_of(cluster.redis.url),
        )
        cluster.with_workers("w1", "w2", ORCHESTRATOR_URL=f"{other},{cluster.url}")
        probe = ProbeBundle(folder / "probe")
        chaos = Chaos(cluster, probe, other, proxy, (gateway, broker), seconds, lease, seed)
        chaos.run(tasks_per_second, faults_per_minute)
        return chaos, chaos.check()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"Seed {options.seed}. Logs and the journal are in {folder}.", flush=True)
    chaos, tasks = run_chaos(folder, 60 * options.minutes, 30, options.seed, 32, 6.5)
    print(f"No promise was broken by {chaos.faults.total()} faults over {tasks} tasks.")
    print(*(f"  {count:3} {fault}" for fault, count in sorted(chaos.faults.items())), sep="\n")
    grown = False
    for key, (early, late) in chaos.growth().items():
        print(f"{key:20} {early:7.1f} -> {late:7.1f}")
        grown |= late > (1.02 * early if key.endswith("MB") else early + 12)
    sys.exit("Something has grown." if grown else 0)


if __name__ == "__main__":
    main()
