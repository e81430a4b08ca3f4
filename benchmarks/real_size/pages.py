"""What open pages cost the server and Postgres while nothing changes."""

import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle
from urllib.parse import quote

import requests
from bench_cluster import WORKLOADS, Cluster, fresh_cluster
from cpu_use import cpu_seconds
from real_size.rows import Row, measurement
from support.command import wait_for
from support.specs import dag, task
from support.stored import install

from orchestrator.store.db.postgres import Postgres

DAGS, PAGES = 1000, 50
SETTLING_POLLS, SECONDS = 4, 20
USUAL, RARELY = 0.4, 2.0  # the seconds from one poll of a page to its next


def log_in(cluster: Cluster) -> str:
    """The cookie of a new session."""
    link = cluster.url + cluster.api("GET", "/login-link")["path"]
    (cookie,) = requests.get(link, allow_redirects=False, timeout=60).cookies
    return f"{cookie.name}={cookie.value}"


def poll(
    port: int, cookie: str, path: str, pause: float, polls: Counter[str], stop: threading.Event
) -> None:
    """Does what `polling.js` does."""
    headers = {"Cookie": cookie, "If-None-Match": "", "X-Shape": ""}
    delay = random.uniform(0, pause)
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        while not stop.wait(delay):
            began = time.monotonic()
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            response.read()
            assert response.status in (200, 304), (path, response.status)
            headers["If-None-Match"] = response.headers["ETag"]
            polls[cookie] += 1
            took = time.monotonic() - began
            delay = max(pause - took, took)


def share_of_a_core(cluster: Cluster, pages: list[tuple[str, float]], count: int) -> float:
    """In percent, with all that the two do in an idle cluster."""
    stop, polls = threading.Event(), Counter[str]()
    cookies = [log_in(cluster) for _ in range(count)]
    with ThreadPoolExecutor(count) as readers:
        polling = [
            readers.submit(poll, cluster.port, cookie, path, pause, polls, stop)
            for cookie, (path, pause) in zip(cookies, cycle(pages))
        ]
        try:
            wait_for(lambda: all(polls[cookie] >= SETTLING_POLLS for cookie in cookies))
            with cpu_seconds(cluster) as used:
                time.sleep(SECONDS)
        finally:
            stop.set()
    for each in polling:
        each.result()
    return 100 * (used["server"] + used["Postgres"]) / SECONDS


@measurement
def open_pages() -> Iterator[Row]:
    with fresh_cluster(workers={"worker": 2}) as cluster:
        specs = [dag(task("a"), task("b", "a"), dag_id=f"dag_{n}") for n in range(DAGS)]
        with closing(Postgres(cluster.postgres.url)) as database, database.transaction() as db:
            install(db, *specs)
        cluster.submit(WORKLOADS)
        run_id = quote(cluster.trigger("diamond").wait()["run_id"], safe="")
        run = f"/dags/diamond/runs/{run_id}"
        often = (
            *("/dags", run, f"{run}/timeline", f"{run}/tasks/load/log", "/dags/diamond/grid"),
            *("/dags/diamond/runs", f"/dags/diamond/panel?task=load&run={run_id}", "/backfills"),
            *("/approvals", "/cluster", "/cluster/tokens", "/cluster/audit", "/cluster/pools"),
        )
        rarely = ("/", "/runs", "/assets", "/dependencies")
        every = [*((path, USUAL) for path in often), *((path, RARELY) for path in rarely)]
        for kind, pages in (("DAG lists", every[:1]), ("pages of all kinds", every)):
            one, all_of_them = (share_of_a_core(cluster, pages, count) for count in (1, PAGES))
            title = f"{PAGES} open {kind} against one, with {DAGS:,} DAGs: % of a core"
            yield Row(title, one, all_of_them, "Under 5%")
