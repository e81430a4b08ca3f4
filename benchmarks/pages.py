#!/usr/bin/env python3
"""How long the largest pages take to become usable, in Chromium on a real cluster; prints JSON.

    .venv/bin/python benchmarks/pages.py [--repeats N]

A time runs from the start of the navigation until every state is painted and the page has drawn a
frame. `first` is the first visit, with no layout or column cached in the server; `again` is the
median of the later ones. `panel` runs from a click on a task until its explanation shows.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.browser import chromium, log_in
from support.cluster import Cluster

RUNS = 100
DAGS = """
import random
from airflow.sdk import DAG, TaskGroup
from airflow.providers.standard.operators.empty import EmptyOperator

def tangle(layers, width):
    dice, above = random.Random(0), []
    for layer in range(layers):
        here = [EmptyOperator(task_id=f"task_{layer}_{n}") for n in range(width)]
        for task in here if above else ():
            dice.sample(above, 2) >> task
        above = here

with DAG("tangled"):
    tangle(20, 50)

with DAG("grouped"):
    above = None
    for outer in range(20):
        with TaskGroup(f"stage_{outer}") as stage:
            for inner in range(5):
                with TaskGroup(f"part_{inner}"):
                    tangle(5, 2)
        above = above >> stage if above else stage

with DAG("history"):
    tangle(20, 10)
"""
PAGES = {
    "graph, 1,000 tasks, tangled": ("/dags/tangled", ".box[data-state=success]"),
    "graph, 1,000 tasks, groups closed": ("/dags/grouped", ".box[data-state=success]"),
    "graph, 1,000 tasks, groups open": ("/dags/grouped?groups=open", ".box[data-state=success]"),
    "grid, 200 tasks by 100 runs": ("/dags/history/grid", "#cursors .chosen[width]"),
}
PAINTED = """selector => new Promise(resolve => {
    const look = () => document.querySelector(selector)
        ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now())))
        : setTimeout(look, 5);
    look();
})"""


def fill(cluster, folder):
    (folder / "pages.py").write_text(DAGS)
    cluster.submit(folder / "pages.py")
    days = (date(2025, 1, 1) + timedelta(number) for number in range(RUNS))
    runs = [cluster.trigger("history", logical_date=day.isoformat()) for day in days]
    for run in (*runs, cluster.trigger("tangled"), cluster.trigger("grouped")):
        run.wait()


def seconds_to_open(page, url, selector):
    page.goto("about:blank")
    page.goto(url, wait_until="commit")
    return round(page.evaluate(PAINTED, selector) / 1000, 3)


def seconds_to_explain(page):
    began = time.perf_counter()
    if page.locator("#squares").count():
        page.mouse.click(900, 500)
    elif page.locator(".box[data-task]").count():
        page.locator(".box[data-task]").first.dispatch_event("click")
    else:
        return None
    page.evaluate(PAINTED, ".why")
    return round(time.perf_counter() - began, 3)


def measure(page, url, selector, repeats):
    first, *again = (seconds_to_open(page, url, selector) for _ in range(1 + repeats))
    return {"first": first, "again": statistics.median(again), "panel": seconds_to_explain(page)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=5)
    repeats = max(1, parser.parse_args().repeats)
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name, "cluster")) as cluster:
        fill(cluster.with_workers("w1"), Path(name))
        with chromium() as browser:
            page = log_in(browser.new_page(viewport={"width": 1440, "height": 900}), cluster)
            results = {
                title: measure(page, cluster.url + path, selector, repeats)
                for title, (path, selector) in PAGES.items()
            }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
