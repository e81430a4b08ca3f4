"""Cancel, with real processes: what a setup made is taken down."""

from support.command import states
from support.probe_bundle import is_alive

SCOPE = """
@task
def work():
    signal.signal(signal.SIGTERM, lambda *_: note("asked to stop"))
    begin()
    wait_while_held()

with DAG(ID):
    up = step("make_cluster")
    up >> work() >> step("remove_cluster").as_teardown(setups=up)
"""


def test_the_teardown_runs_after_the_work_is_dead_under_another_coordinator(cluster, probe):
    probe.hold("work", "remove_cluster")
    run = probe.start(cluster, SCOPE)
    (work,) = probe.wait_for("start", task="work")
    assert (
        "still run, unless you cancel again: remove_cluster"
        in cluster.cli("runs", "cancel", *run.ids).out
    )
    cluster.retire("coordinator")
    cluster.start_coordinator()
    probe.wait_for("start", task="remove_cluster")
    assert not is_alive(work["pid"])
    assert run.show()["reason"].startswith("cancelled by admin; it ends when")
    assert cluster.request("DELETE", f"/dags/{probe.dag_id}").status_code == 409
    probe.release()
    ended = run.wait()
    assert (ended["state"], ended["reason"]) == ("failed", "cancelled by admin")
    assert states(ended) == {
        "make_cluster": "success",
        "work": "failed",
        "remove_cluster": "success",
    }
