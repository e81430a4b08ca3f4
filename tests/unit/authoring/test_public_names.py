import copy
import json
import pickle
from datetime import UTC, datetime

import jinja2
import pytest

from orchestrator import DAG, BaseOperator, BashOperator, DagRun, EmptyOperator, TaskGroup
from orchestrator.authoring import current
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.exceptions import AirflowException, ExternalDagFailedError
from orchestrator.core.spec.dag import Dialect
from orchestrator.operators.sensors.date_time import WaitSensor
from orchestrator.operators.sensors.external_task import ExternalTaskSensor
from orchestrator.operators.trigger_dagrun import TriggerDagRunOperator


@pytest.fixture(params=list(Dialect))
def dialect(request):
    with current.using(dialect=request.param):
        yield request.param


def steps(*names):
    return [EmptyOperator(task_id=name) for name in names]


def day(number):
    return datetime(2024, 3, number, tzinfo=UTC)


def test_a_subset_has_the_setups_of_its_work_and_leaves_the_dag_as_it_was(dialect):
    with DAG("whole", schedule=None) as dag:
        first, up, down = steps("first", "up", "down")
        with TaskGroup("inner"):
            work, other = steps("work", "other")
        first >> up >> work >> down.as_teardown(setups=up)
    part = dag.partial_subset(["inner.work"], include_upstream=False)
    assert part.partial and sorted(part.task_ids) == ["down", "inner.work", "up"]
    assert list(part["inner"].children) == ["inner.work"] and not part["up"].upstream_list
    assert part["inner.work"].dag is part and work.dag is dag
    assert up.upstream_list == [first] and other in dag["inner"]
    by_text = dag.partial_subset("^in.*r$", include_upstream=False).task_ids
    assert by_text == (["inner.other"] if dialect is Dialect.AIRFLOW_2 else [])


def test_a_name_that_is_not_in_the_dag_raises_what_airflow_does():
    with DAG("small", schedule=None) as dag:
        steps("load")
    with pytest.raises(KeyError, match="Did you mean 'load'"):
        dag["laod"]


def test_a_group_sorts_its_children_by_their_order_and_by_name():
    with DAG("sorted", schedule=None) as dag:
        (last,) = steps("a_last")
        with TaskGroup("middle") as middle:
            steps("inside")
        (first,) = steps("z_first")
        first >> middle >> last
    assert dag.task_group.topological_sort() == [first, middle, last]
    assert dag.task_group.hierarchical_alphabetical_sort() == [middle, last, first]
    assert first.get_flat_relative_ids(depth=1) == {"middle.inside"}


def test_the_work_of_an_inner_block_comes_before_the_outer_teardown():
    with DAG("nested", schedule=None):
        outer, inner, down = steps("outer", "inner", "down")
        with down.as_teardown(setups=outer), inner.as_setup():
            steps("work")
    assert (inner.downstream_task_ids, down.upstream_task_ids) == ({"work"}, {"outer", "work"})


def test_appending_a_callback_to_one_task_leaves_the_others_alone():
    with (
        current.using(dialect=Dialect.AIRFLOW_3),
        DAG("lists", default_args={"on_failure_callback": [repr]}) as dag,
    ):
        one, other = steps("one", "other")
        mapped = BashOperator.partial(task_id="mapped").expand(bash_command=["true"])
        one.on_failure_callback.append(print)
        mapped.on_failure_callback.append(ascii)
        ti = TaskInstance(mapped, map_index=0)
        assert mapped.unmap({"ti": ti}).on_failure_callback == [repr, ascii]
    assert (one.on_failure_callback, other.on_failure_callback) == ([repr, print], [repr])
    assert dag.default_args["on_failure_callback"] == [repr]


def test_airflow_2s_older_ways_to_ask_for_dates_give_its_answers():
    with current.using(dialect=Dialect.AIRFLOW_2):
        dag = DAG("daily", schedule="@daily", start_date=day(1))
        assert dag.get_run_dates(day(1), day(3)) == [day(1), day(2), day(3)]
        assert dag.date_range(day(3), num=-2) == [day(2), day(3)]
        assert dag.normalize_schedule(day(1).replace(hour=5)) == dag.normalize_schedule(day(2))
        assert dag.next_dagrun_after_date(day(1)) == day(3)
        assert dag.is_fixed_time_schedule() and dag.normalized_schedule_interval == "0 0 * * *"


def test_a_run_and_a_task_instance_can_be_copied_pickled_and_dumped():
    run = DagRun("shop", "first", logical_date=day(5), conf={"rows": [1]})
    twin = copy.deepcopy(run)
    twin.conf["rows"].append(2)
    assert twin == run == pickle.loads(pickle.dumps(run)) and run.conf == {"rows": [1]}
    dumped = json.loads(run.model_dump_json(include={"logical_date", "state"}))
    assert dumped == {"logical_date": "2024-03-05T00:00:00Z", "state": "queued"}
    ti = TaskInstance(EmptyOperator(task_id="load"))
    assert copy.deepcopy(ti).task is ti.task
    assert pickle.loads(pickle.dumps(ti)).model_dump()["task_id"] == "load"


def test_what_is_not_served_says_so_and_stands_in_nobodys_way():
    class Runs:
        def run(self):
            return "ran"

    class Own(BaseOperator, Runs):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)
            self.deps = self.default_args = self.is_async = "mine"

    own = Own(task_id="own")
    assert (own.run(), own.deps, own.default_args) == ("ran", "mine", "mine")
    assert not hasattr(EmptyOperator(task_id="plain"), "run")
    for holder, name in ((DAG("d"), "sync_to_db"), (TaskInstance(own), "handle_failure")):
        with pytest.raises(AttributeError, match=f"{name} is not supported"):
            getattr(holder, name)


def test_a_sensor_for_another_dag_asks_its_subclass_for_dates_and_counts():
    class Own(ExternalTaskSensor):
        def _get_dttm_filter(self, context):
            return [day(1), day(2)]

        def get_count(self, dttm_filter, session, states):
            return sum(date <= self.done_until for date in dttm_filter)

    sensor = Own(task_id="own", external_dag_id="other")
    sensor.done_until = day(1)
    assert not sensor.poke({})
    sensor.done_until = day(2)
    assert sensor.poke({})


def test_a_wait_inside_another_task_counts_from_when_it_is_called():
    ti = TaskInstance(EmptyOperator(task_id="outer"))
    ti.start_date, called = day(1), datetime.now(UTC)
    WaitSensor(task_id="inner", time_to_wait=0.002).execute({"ti": ti})
    assert (datetime.now(UTC) - called).total_seconds() >= 0.12


def test_a_subclass_that_resumes_from_a_trigger_of_its_own_does_not_pass_off_a_failure():
    with pytest.raises(ExternalDagFailedError):
        sensor = ExternalTaskSensor(task_id="sensor", external_dag_id="other")
        sensor.execute_complete({}, {"status": "failed"})
    with pytest.raises(AirflowException, match="first of other is failed"):
        event = {"dag_id": "other", "run_ids": ["first"], "first": "failed"}
        TriggerDagRunOperator(task_id="t", trigger_dag_id="other").execute_complete({}, ("", event))


def test_a_dag_made_in_a_test_lies_in_its_file_and_raises_jinjas_error():
    dag = DAG("here")
    assert dag.fileloc == __file__
    with pytest.raises(jinja2.UndefinedError):
        BashOperator(task_id="b", bash_command="{{ typo }}", dag=dag).render_template_fields({})
