import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from support import relay
from support.isolation import only_server_and_broker


def test_workers_in_separate_network_namespaces_and_homes_share_one_run(new_cluster, probe):
    cluster = new_cluster()
    body = """
        @task
        def look(item):
            begin(), wait_while_held()
            return [os.readlink("/proc/self/ns/net"), os.path.dirname(__file__)]
        with DAG(ID):
            task(lambda seen: list(seen), task_id="gather")(look.expand(item=[1, 2]))
    """
    with only_server_and_broker(cluster) as prefix:
        cluster.with_workers("a", "b", slots=1, prefix=prefix)
        probe.hold("look")
        run = probe.start(cluster, body)
        probe.wait_for("start", 2)
        probe.release()
        networks, folders = zip(*run.wait()["tasks"]["gather"]["return_value"], strict=True)
    assert len({*networks, str(Path("/proc/self/ns/net").readlink())}) == 3
    assert {folder.partition("/homes/")[2][0] for folder in folders} == {"a", "b"}


def clock_off_by(days):
    folders = [str(Path(relay.__file__).with_name("wrong_clock")), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders)), "CLOCK_ERROR_DAYS": days}


def test_clocks_that_differ_by_days_change_neither_leases_nor_order(new_cluster, probe):
    cluster = new_cluster(lease=6)
    cluster.start("coordinator", "coordinator", **clock_off_by(9))
    cluster.with_workers("early", queues="early", **clock_off_by(-3))
    cluster.with_workers("late", queues="late", **clock_off_by(3))
    body = """
        @task(retries=1, retry_delay=timedelta(seconds=1))
        def clock(ti=None):
            assert ti.try_number == 2
            time.sleep(4)
            return time.time()
        with DAG(ID):
            chain(*(clock.override(task_id=q, queue=q)() for q in ("late", "early")))
    """
    tasks = probe.start(cluster, body).wait()["tasks"]
    assert tasks["late"]["return_value"] - tasks["early"]["return_value"] > 5 * 86400
    times = [task[key] for task in tasks.values() for key in ("started_at", "ended_at")]
    assert times == sorted(times) and [task["tries"] for task in tasks.values()] == [2, 2]
    assert abs(datetime.fromisoformat(times[0]) - datetime.now(UTC)) < timedelta(hours=1)
    assert "silent" not in cluster.services["coordinator"].output()
