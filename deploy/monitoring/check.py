"""Checks the rules and the dashboard with a real Prometheus, which scrapes two real servers.

    python deploy/monitoring/check.py

It needs `prometheus` and `promtool` on the PATH, as from Debian's package prometheus.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import requests

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parents[1] / "tests"))

from support.cluster import Cluster  # noqa: E402
from support.command import wait_for, write  # noqa: E402
from support.ports import free_port  # noqa: E402

DAGS = """
    from airflow.sdk import DAG, task

    with DAG("good"):
        task(lambda: None, task_id="a")()
    with DAG("bad"):
        task(lambda: 1 / 0, task_id="a")()
    with DAG("stuck", max_active_runs=1, is_paused_upon_creation=False):
        task(lambda: None, task_id="a", queue="unserved")()
"""
GRAFANAS = {"$team": "sales", "$dag": ".*", "$__range": "1h", "$__rate_interval": "1m"}


def start_prometheus(cluster: Cluster, folder: Path) -> tuple[subprocess.Popen, str]:
    """With the shipped settings, but for their addresses and their pace."""
    second = cluster.start_other_server("second")
    settings = (HERE / "prometheus.yml").read_text().replace("30s", "1s")
    for name, url in (("server-1:8080", cluster.url), ("server-2:8080", second)):
        settings = settings.replace(name, url.removeprefix("http://"))
    write(folder / "prometheus.yml", settings)
    write(folder / "orchestrator.token", cluster.new_token("prometheus", "viewer"))
    shutil.copy(HERE / "alerts.yml", folder)
    address = f"127.0.0.1:{free_port()}"
    options = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error")
    process = subprocess.Popen(
        ["prometheus", *options, f"--web.listen-address={address}"], cwd=folder
    )
    return process, f"http://{address}/api/v1"


def query(api: str, expression: str) -> list[dict]:
    for name, value in GRAFANAS.items():
        expression = expression.replace(name, value)
    try:
        answer = requests.get(f"{api}/query", {"query": expression}, timeout=30)
    except requests.ConnectionError:  # it is still starting, as also with 503
        return []
    assert answer.status_code in (200, 503), f"{expression}: {answer.text}"
    return answer.json()["data"]["result"] if answer.ok else []


def check_live(cluster: Cluster, api: str) -> None:
    wait_for(lambda: len(query(api, 'orchestrator_dag_paused{dag_id="bad"}')) == 2, "both servers")
    for dag_id in ("good", "bad"):
        cluster.trigger(dag_id).wait()
    cluster.trigger("stuck"), cluster.trigger("stuck")

    dashboard = json.loads((HERE / "dashboard.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            found = wait_for(lambda target=target: query(api, target["expr"]), panel["title"])
            print(f"{panel['title']}: {[(s['metric'], s['value'][1]) for s in found]}")
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert all(label in each["metric"] for each in query(api, series) or [{"metric": {}}])

    def raised() -> set[str]:
        return {each["metric"]["alertname"] for each in query(api, "ALERTS")}

    expected = {"DagRunFailed", "DagStaysFailed", "QueueHasNoWorker"}
    wait_for(lambda: raised() == expected, f"the alerts {expected}, and no other")
    groups = requests.get(f"{api}/rules", timeout=30).json()["data"]["groups"]
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
    print("Pending or firing:", *sorted(expected))


def main() -> None:
    subprocess.run(["promtool", "check", "rules", "alerts.yml"], cwd=HERE, check=True)
    subprocess.run(["promtool", "test", "rules", "alerts.test.yml"], cwd=HERE, check=True)
    with TemporaryDirectory() as name, Cluster((folder := Path(name)) / "cluster") as cluster:
        cluster.with_workers("worker")
        cluster.submit(write(folder / "dags" / "dags.py", DAGS), "--team", "sales")
        for dag_id in ("good", "bad"):
            cluster.api("PATCH", f"/dags/{dag_id}", {"paused": False})
        prometheus, api = start_prometheus(cluster, folder)
        try:
            check_live(cluster, api)
        finally:
            prometheus.kill()
            prometheus.wait()


if __name__ == "__main__":
    main()
