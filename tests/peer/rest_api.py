"""Compares our version of Airflow's REST API with the real one.

    python tests/peer/rest_api.py AIRFLOW_ENVIRONMENT... [--only SCENARIO]

For each environment it starts that Airflow and a cluster of ours on the same DAG files, plays the
scenarios in rest_scenarios/ against both, and prints each difference that a client would mind: in
status, keys, types, order, totals, and values other than times and ids. It exits with 1 if any.

A scenario is a module with `DAG_FILES`, the `DAG_IDS` in them, and `play(api)`, which is handed a
`Side`. It must leave nothing running, and begin by removing what it may have left before.
"""

import argparse
import importlib
import json
import re
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partialmethod
from pathlib import Path

import requests
from live_airflow import USER, LiveAirflow
from support.cluster import Cluster

_SCENARIOS = Path(__file__).with_name("rest_scenarios")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|\+00:00)")
# Each side has its own, so only their types are compared.
_IDS = {"id", "file_token", "fileloc", "bundle_name", "hostname", "unixname", "duration"}
_IDS |= {"next_cursor", "previous_cursor", "continuation_token"}
# These differ on purpose, and docs/airflow-api.md says how.
DELIBERATE = {
    *("last_scheduling_decision", "last_parse_duration", "pid", "scheduled_when"),
    *("timetable_description", "module_path", "ui_color", "total_entries_limit"),
}
# Airflow's order of these is that of a set.
_SETS = {"owners", "downstream_task_ids", "tags"}


class Side:
    """One version of the API on one server. What `check` is answered goes into the transcript."""

    def __init__(self, url, version, password, is_ours):
        self.version, self.v1, self.is_ours = version, version == 1, is_ours
        self.transcript = []
        self._url, self._session = f"{url}/api/v{version}", requests.Session()
        if self.v1:
            self._session.auth = (USER, password)
        else:
            login = {"username": USER, "password": password}
            token = requests.post(f"{url}/auth/token", json=login, timeout=120).json()
            self._session.headers["Authorization"] = f"Bearer {token['access_token']}"

    def request(self, method, path, body=None, headers=None, **query):
        """Makes a request that is not compared."""
        options = {"json": body, "params": query, "headers": headers, "timeout": 120}
        return self._session.request(method, self._url + path, **options)

    def check(self, method, path, body=None, *, ignore=(), unordered=False, keep=None, **query):
        """Makes a request whose answer is compared, and returns that.

        The keys in `ignore` are left out. `unordered` is for lists that Airflow does not sort.
        `keep` picks what to compare of an answer that is a success.
        """
        response = self.request(method, path, body, **query)
        is_json = "json" in response.headers.get("content-type", "") and response.content
        content = response.json() if is_json else response.text or None
        if not response.ok:
            fields = content if isinstance(content, dict) else {"detail": content}
            seen = {key: type(value).__name__ for key, value in fields.items()}
            seen |= {"detail": "text"} if self.v1 or "detail" in ignore else {}  # often null in 1
        else:
            seen = _comparable(keep(content) if keep else content, set(ignore), unordered)
        label = " ".join(str(part) for part in (method, path, query, body) if part)
        self.record(label, {"status": response.status_code, "answer": seen})
        return content

    get = partialmethod(check, "GET")
    post = partialmethod(check, "POST")
    put = partialmethod(check, "PUT")
    patch = partialmethod(check, "PATCH")
    delete = partialmethod(check, "DELETE")

    def record(self, label, value):
        self.transcript.append((label, value))

    def wait(self, path, condition, **query):
        """Returns the first answer that meets a condition."""
        give_up_at = time.monotonic() + 300
        while not ((got := self.request("GET", path, **query)).ok and condition(got.json())):
            assert time.monotonic() < give_up_at, (
                f"gave up waiting for {self._url}{path}: {got.text}"
            )
            time.sleep(0.5)
        return got.json()


def _comparable(value, ignored, unordered, key=None):
    if key in _IDS and not isinstance(value, dict | list):
        return f"<{type(value).__name__}>"
    if isinstance(value, dict):
        return {
            name: "<any>"
            if name in DELIBERATE | ignored
            else _comparable(v, ignored, unordered, name)
            for name, v in value.items()
        }
    if isinstance(value, list):
        items = [_comparable(item, ignored, unordered) for item in value]
        is_set = unordered or key in _SETS
        return sorted(items, key=lambda i: json.dumps(i, sort_keys=True)) if is_set else items
    return _TIME.sub(_unless_recent, value) if isinstance(value, str) else value


def _unless_recent(found):
    is_recent = abs(datetime.fromisoformat(found[0]) - datetime.now(UTC)) < timedelta(hours=3)
    return f"<now{found[2]}>" if is_recent else found[0]


def _differences(theirs, ours, place=""):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in sorted(theirs.keys() | ours.keys()):
            both = (side.get(key, "<missing>") for side in (theirs, ours))
            yield from _differences(*both, f"{place}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, both in enumerate(zip(theirs, ours, strict=True)):
            yield from _differences(*both, f"{place}[{index}]")
    elif theirs != ours or type(theirs) is not type(ours):
        sizes = [f"{len(v)} items: " if isinstance(v, list) else "" for v in (theirs, ours)]
        yield f"{place}: Airflow {sizes[0]}{theirs!r:.200}, we {sizes[1]}{ours!r:.200}"


def compare(scenario, theirs, ours):
    """Plays a scenario on both sides, prints the differences, and returns in how many calls."""

    def play(side):
        side.transcript.clear()
        for dag_id in scenario.DAG_IDS:
            side.wait(f"/dags/{dag_id}/tasks", bool)
        scenario.play(side)

    with ThreadPoolExecutor() as threads:
        list(threads.map(play, (theirs, ours)))
    count = 0
    for (label, first), (_, second) in zip(theirs.transcript, ours.transcript, strict=True):
        if isinstance(first, dict) and first.get("status") != second.get("status"):
            first, second = first["status"], second["status"]
        if found := list(_differences(first, second)):
            count += 1
            print(label, *found[:6], sep="\n    ")
    name = scenario.__name__.rpartition(".")[2]
    print(f"Version {ours.version}, {name}: {count} of {len(ours.transcript)} calls differ.")
    return count


def load_scenarios(names=()):
    names = names or sorted(path.stem for path in _SCENARIOS.glob("*.py"))
    return [importlib.import_module(f"{_SCENARIOS.name}.{name}") for name in names]


def compare_all(scenarios, theirs, dags):
    """Starts a cluster of ours on a folder of DAGs, and compares it with the side `theirs`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        with Cluster(Path(folder) / "cluster") as cluster:
            cluster.with_workers("worker").submit(dags, "--airflow", theirs.version + 1)
            ours = Side(f"{cluster.url}/airflow", theirs.version, cluster.token, is_ours=True)
            try:
                return sum(compare(scenario, theirs, ours) for scenario in scenarios)
            finally:
                for service in cluster.services.values():
                    if "Traceback" in (output := service.output()):
                        print(output[-3000:])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("environments", nargs="+", metavar="AIRFLOW_ENVIRONMENT")
    parser.add_argument("--only", action="append", default=[], metavar="SCENARIO")
    arguments = parser.parse_args()
    scenarios, count = load_scenarios(arguments.only), 0
    for environment in arguments.environments:
        with tempfile.TemporaryDirectory() as dags:
            for file in {file for scenario in scenarios for file in scenario.DAG_FILES}:
                shutil.copy(file, dags)
            with LiveAirflow(environment, dags) as airflow:
                theirs = Side(airflow.url, airflow.major - 1, airflow.password, is_ours=False)
                count += compare_all(scenarios, theirs, dags)
    return bool(count)


if __name__ == "__main__":
    sys.exit(main())
