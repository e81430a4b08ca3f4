"""Old versions leave the workers by themselves, and the database when it is cleaned."""

from support.command import wait_for
from support.team_folder import TeamFolder

WRITES = """
    import os, time
    from pathlib import Path
    with DAG("ID"):
        @task
        def append(dag_run):
            data = Path(__file__).with_name("data.txt")
            found = data.read_text()
            data.write_text(found + "changed")
            while os.path.exists(dag_run.conf.get("hold", "")):
                time.sleep(0.05)
            return [{number}, found.strip(), data.exists()]
        append()
"""


def test_each_version_has_files_of_its_own_for_as_long_as_a_run_needs_them(cluster, tmp_path):
    def copies(submission):
        return list(cluster.folder.glob(f"homes/*/cache/bundles/{submission['digest']}"))

    folder = TeamFolder(cluster, tmp_path)
    folder.file("data.txt", "fresh"), (hold := tmp_path / "hold").touch()
    first = folder.dags(only=WRITES.format(number=1)).submit()
    held = cluster.trigger(folder.name, {"hold": str(hold)})
    held.wait_for("append", state="running")
    second = folder.dags(only=WRITES.format(number=2)).submit()
    folder.dags(only=WRITES.format(number=3)).submit()
    assert folder.results("ID") == {"append": [3, "fresh", True]}
    wait_for(lambda: not copies(second), "the workers to free it", 90)
    assert copies(first)
    hold.unlink()
    assert held.wait()["tasks"]["append"]["return_value"] == [1, "fresh", True]

    # So long ago that no other test's runs or versions are cleaned.
    ours = "bundle_id IN (SELECT id FROM bundles WHERE name = %s)"
    cluster.sql(f"UPDATE versions SET submitted_at = '2001-01-01' WHERE {ours}", folder.name)
    cleaned = cluster.admin("db", "clean", "--before", "2002-01-01", "--yes")
    assert "Deleted 1 old version" in cleaned.out
    assert [v["version"] for v in cluster.api("GET", f"/dags/{folder.name}/versions")] == [3, 1]
    assert cluster.page(f"/dags/{folder.name}/code?version=1").ok
    assert folder.again("rollback", "ID")["digest"] == first["digest"]
