"""Who may be switched to, and what of the worker's folders that user is let into."""

import os
import struct
from datetime import UTC, datetime

from orchestrator import DAG, task
from orchestrator.runtime.execution import folder_access, impersonation


def test_a_worker_that_is_not_root_never_switches_to_root():
    assert impersonation.refusal(1001, [1001], our_uid=500, missing=[]) is None
    assert impersonation.refusal(1001, [1001, 0], our_uid=0, missing=[]) is None
    assert "root" in impersonation.refusal(0, [5], our_uid=500, missing=[])
    assert "root" in impersonation.refusal(1001, [1001, 0], our_uid=500, missing=[])
    assert "lacks CAP_KILL" in impersonation.refusal(1001, [1001], 500, missing=["CAP_KILL"])


def test_dag_test_runs_no_task_as_the_wrong_user(monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__DEFAULT_IMPERSONATION", "daemon")
    ran = []
    with DAG("impersonated", schedule=None, start_date=datetime(2024, 1, 1, tzinfo=UTC)) as dag:
        task(lambda: ran.append(1), task_id="only")()
    assert (dag.test().state, ran) == ("failed", [])
    dag.get_task("only").run_as_user = None
    assert (dag.test().state, ran) == ("success", [1])


def test_without_mounts_a_user_is_let_into_one_bundle_only(tmp_path, monkeypatch):
    def rights(folder):
        names = os.listxattr(folder)
        entries = struct.iter_unpack("<HHI", os.getxattr(folder, names[0])[4:]) if names else ()
        return {who: granted for tag, granted, who in entries if tag == 2}

    home = tmp_path / "home"
    bundles, bytecode = home / "cache" / "bundles", home / "cache" / "bytecode"
    bytecode.mkdir(parents=True)
    for folder in (home, bundles, bundles / "ours", bundles / "theirs"):
        folder.mkdir(exist_ok=True)
        folder.chmod(0o700)
    monkeypatch.setenv("ORCHESTRATOR_HOME", str(home))
    monkeypatch.setenv("ORCHESTRATOR_BYTECODE_CACHE", str(bytecode))
    folder_access._grant(4001, [bundles / "ours"])
    folder_access._grant(4002, [bundles / "theirs"])
    assert rights(home) == rights(bundles.parent) == rights(bundles) == {4001: 1, 4002: 1}
    assert (rights(bundles / "ours"), rights(bundles / "theirs")) == ({4001: 5}, {4002: 5})
    assert not bytecode.stat().st_mode & 0o007 and not rights(tmp_path)
