"""A custom timetable gives each interval one run, and its faults stop no other DAG."""

from datetime import datetime, timedelta
from itertools import pairwise

from support.command import wait_for

TIMETABLE = """
import pendulum
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable

class Every(Timetable):
    def __init__(self, seconds, fault=None):
        self.step, self.fault = timedelta(seconds=seconds), fault

    def infer_manual_data_interval(self, run_after):
        if self.fault == "raises":
            raise LookupError("no calendar for manual runs")
        return DataInterval(run_after - self.step, run_after)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        start = last.end if last else restriction.earliest
        if not restriction.catchup:
            start = max(start, pendulum.now("UTC").replace(microsecond=0) - self.step)
        if restriction.latest and start > restriction.latest:
            return None
        if last and self.fault == "raises":
            raise LookupError(f"no calendar with {Variable.get(ID + '_password')}")
        if last and self.fault == "backwards":
            start = last.start - self.step
        if self.fault == "naive":
            start = start.naive()
        if self.fault == "exits":
            os._exit(7)
        while self.fault == "hangs":
            time.sleep(1)
        return DagRunInfo.interval(start, start + self.step)

def add(dag_id, timetable, **options):
    options = {"start_date": pendulum.datetime(2024, 3, 1), "catchup": True, **options}
    with DAG(dag_id, schedule=timetable, is_paused_upon_creation=False, **options):
        step("only")
"""


def problem_of(cluster, dag_id):
    return wait_for(lambda: cluster.api("GET", f"/dags/{dag_id}")["problem"], dag_id)


def intervals(cluster, dag_id):
    runs = reversed(cluster.runs(dag_id))
    return [tuple(map(datetime.fromisoformat, run["data_interval"])) for run in runs]


def test_a_faulty_timetable_stops_only_its_own_dag_and_says_why(cluster, probe):
    name, faults = probe.dag_id, ("hangs", "raises", "backwards", "naive", "exits")
    cluster.cli("variables", "set", f"{name}_password", "open-sesame")
    dags = """
for fault in {faults}:
    add(f"{{ID}}_{{fault}}", Every(86400, {fault}), end_date=pendulum.datetime(2024, 3, 2))
for number in range(4 if {fault} else 0):
    add(f"{{ID}}_also_hangs_{{number}}", Every(86400, "hangs"))
add(ID, Every(86400), end_date=pendulum.datetime(2024, 3, 3))
with DAG(f"{{ID}}_parent"):
    TriggerDagRunOperator(task_id="start", trigger_dag_id=ID, logical_date="2024-05-05")
"""
    probe.submit(cluster, TIMETABLE + dags.format(faults=faults, fault="fault"))
    # It is planned last, and not only when those that hang have run out of time.
    raised = problem_of(cluster, f"{name}_raises")
    assert cluster.api("GET", f"/dags/{name}_also_hangs_0")["problem"] is None
    wait_for(lambda: len(cluster.runs(name)) == 3)
    assert cluster.trigger(f"{name}_parent").wait()["state"] == "success"
    assert cluster.runs(name)[0]["data_interval"][0].startswith("2024-05-04")

    assert "LookupError: no calendar with *** (pipeline.py, line" in raised
    assert "does not move forward" in problem_of(cluster, f"{name}_backwards")
    assert "not a datetime with a time zone" in problem_of(cluster, f"{name}_naive")
    assert "exited with code 7" in problem_of(cluster, f"{name}_exits")
    assert "did not answer in 20 s. (pipeline.py, line" in problem_of(cluster, f"{name}_hangs")
    assert [len(cluster.runs(f"{name}_{fault}")) for fault in faults] == [0, 1, 1, 0, 0]
    refused = cluster.cli("dags", "trigger", f"{name}_raises", code=2)
    assert "no calendar for manual runs" in refused.err
    assert "no calendar with" in cluster.cli("dags", "upcoming", f"{name}_raises", code=2).err

    probe.submit(cluster, TIMETABLE + dags.format(faults=faults, fault=None))
    for dag_id in (f"{name}_{fault}" for fault in faults):
        wait_for(lambda dag_id=dag_id: len(cluster.runs(dag_id)) == 2, dag_id)
        assert cluster.api("GET", f"/dags/{dag_id}")["problem"] is None


def test_each_interval_gets_one_run_though_workers_and_coordinators_die(new_cluster, probe):
    cluster, name = new_cluster(lease=3).with_workers("w1"), probe.dag_id
    start = datetime.now().astimezone().replace(microsecond=0) - timedelta(seconds=5)
    dags = f"""
add(ID, Every(0.5), start_date=pendulum.parse("{start.isoformat()}"), max_active_runs=500)
add(f"{{ID}}_latest", Every(1), catchup=False)
"""
    probe.submit(cluster, TIMETABLE + dags)

    def wait_for_more_runs(dag_id, count):
        before = len(cluster.runs(dag_id))
        wait_for(lambda: len(cluster.runs(dag_id)) >= before + count, f"runs of {dag_id}")

    wait_for_more_runs(name, 12)
    cluster.kill("w1")
    wait_for_more_runs(name, 3)  # from the plan that was stored ahead
    cluster.kill("coordinator")
    stopped_at = datetime.now().astimezone()
    cluster.start_worker("w2")
    wait_for(lambda: datetime.now().astimezone() > stopped_at + timedelta(seconds=4))
    cluster.start_coordinator()
    wait_for_more_runs(name, 25)
    wait_for_more_runs(f"{name}_latest", 2)

    caught_up = intervals(cluster, name)
    assert caught_up[0][0] == start
    assert all(earlier[1] == later[0] for earlier, later in pairwise(caught_up))
    latest = intervals(cluster, f"{name}_latest")
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(latest))
    assert not [at for at, _ in latest if stopped_at < at < stopped_at + timedelta(seconds=1.5)]
