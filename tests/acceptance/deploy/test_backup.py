"""Follows docs/backup-and-upgrade.md, with the commands as that page gives them."""

import os
import re
import signal
import subprocess
from datetime import UTC, datetime

from support.command import CHECKOUT, clean_environment, wait_for

from orchestrator.standalone.servers import programs

PAGE = (CHECKOUT / "docs" / "backup-and-upgrade.md").read_text()
DAGS = """
    with DAG(ID, default_args=AGAIN):
        step("before") >> step("during") >> step("after")
    with DAG(ID + "_once"):
        step("pay") >> step("receipt")
    with DAG(ID + "_often", schedule=timedelta(seconds=2), start_date=START, catchup=True):
        step("tick")
"""


def follow(program, folder, **variables):
    (line,) = re.findall(rf"^ *({program} .*)", PAGE, re.MULTILINE)
    path = f"{programs.postgres_folder()}:{os.environ['PATH']}"
    environment = clean_environment(PATH=path, **variables)
    subprocess.run(line, shell=True, check=True, cwd=folder, env=environment)


def test_a_backup_made_while_tasks_run_is_restored_and_carries_on(new_cluster, probe, tmp_path):
    cluster = new_cluster(lease=5).with_workers("old")
    start = f"datetime.fromisoformat('{datetime.now(UTC):%F %T}')"
    once, often = f"{probe.dag_id}_once", f"{probe.dag_id}_often"
    probe.hold("during", "pay")
    run = probe.start(cluster, DAGS.replace("START", start))
    cluster.cli("dags", "unpause", often, "--airflow", 3, "--yes")
    payment = cluster.trigger(once)
    cluster.cli("variables", "set", "password", "from before")
    revoked_since = cluster.new_token("leaver", "viewer")
    run.wait_for("during", state="running"), payment.wait_for("pay", state="running")

    def scheduled():
        return {each["run_id"] for each in cluster.runs(often)}

    follow("pg_dump", tmp_path, ORCHESTRATOR_DATABASE_URL=cluster.postgres.url)

    probe.release()
    assert run.wait()["state"] == payment.wait()["state"] == "success"
    cluster.cli("tokens", "revoke", "leaver")
    cluster.worker_token = cluster.new_token("newer-workers", "worker")
    earlier = scheduled()
    later = wait_for(lambda: scheduled() - earlier, "a run that the backup lacks")

    for name in ("old", "coordinator", "server"):
        cluster.signal(name, signal.SIGKILL)
    restored = cluster.postgres.url.removesuffix("postgres") + "restored"
    for program in ("createdb", "pg_restore"):
        follow(program, tmp_path, POSTGRES_URL=cluster.postgres.url, RESTORED_URL=restored)
    database = {"ORCHESTRATOR_DATABASE_URL": restored}
    assert "up to date" in cluster.admin("db", "migrate", env=database).out

    cluster.start_server(**database)
    assert cluster.cli("variables", "get", "password").out.strip() == "from before"
    assert cluster.request("GET", "/dags", token=revoked_since).ok
    assert not later & scheduled()
    cluster.cli("dags", "pause", once)
    token = {"ORCHESTRATOR_TOKEN": cluster.worker_token}
    cluster.admin("tokens", "register", "newer-workers", env=database | token)

    cluster.start("coordinator", "coordinator", **database)
    cluster.with_workers("new")
    assert run.wait()["state"] == "success"
    assert "worker lost" in payment.wait_for("pay", state="failed")["reason"]
    for name in ("receipt", "pay"):
        cluster.cli("tasks", "mark", *payment.ids, name, "success")
    cluster.cli("dags", "unpause", once)
    wait_for(lambda: payment.show()["state"] == "success", "the marked run")
    wait_for(lambda: scheduled() >= earlier | later, "the scheduled runs, again")
    starts = {"before": 1, "during": 2, "after": 2, "pay": 1, "receipt": 1}
    assert {name: len(probe.journal("start", task=name)) for name in starts} == starts
