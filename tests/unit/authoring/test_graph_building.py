"""Graphs, as the authoring classes build them. Expected edges were compared with Airflow's."""

import copy
import random
from datetime import UTC, datetime, timedelta
from enum import Enum

import pytest

from orchestrator import (
    DAG,
    BaseOperator,
    EmptyOperator,
    Label,
    PythonOperator,
    TaskGroup,
    chain,
    setup,
    task,
    task_group,
    teardown,
)
from orchestrator.airflow_compat.names import lookup


def node(task_id, **options):
    return EmptyOperator(task_id=task_id, **options)


def edges(dag):
    return {f"{each.task_id}>{after}" for each in dag.tasks for after in each.downstream_task_ids}


@pytest.fixture
def dag():
    with DAG("graph", schedule=None) as dag:
        yield dag


def test_chain_joins_two_lists_pair_by_pair(dag):
    chain(node("a"), [node("b"), node("c")], [node("d"), node("e")], node("f"))
    assert edges(dag) == {"a>b", "a>c", "b>d", "c>e", "d>f", "e>f"}


def test_a_task_without_a_dag_joins_that_of_its_neighbour():
    dag = DAG("graph", schedule=None)
    node("a", dag=dag) >> node("b") >> node("c")
    assert edges(dag) == {"a>b", "b>c"}


def test_a_label_across_a_groups_border_joins_the_whole_group(dag):
    with TaskGroup("g"):
        first = node("first")
        first >> node("last")
    first >> Label("why") >> node("out")
    assert edges(dag) == {"g.first>g.last", "g.last>out"}
    assert dag.get_edge_info("g.last", "out") == {"label": "why"}


def test_a_group_without_a_prefix_leaves_ids_alone(dag):
    with TaskGroup("outer"), TaskGroup("inner", prefix_group_id=False):
        node("a")
    assert dag.task_ids == ["a"]
    assert list(dag.task_group_dict) == ["outer", "outer.inner"]


def test_what_follows_a_group_waits_for_its_work_and_not_its_teardowns(dag):
    with TaskGroup("g") as group:
        start = node("start")
        start >> node("work") >> node("stop").as_teardown(setups=start)
    group >> node("next")
    assert dag.get_task("next").upstream_task_ids == {"g.work"}


def test_setup_blocks_nest(dag):
    with node("t").as_teardown(setups=node("s")):
        node("outer")
        with node("t2").as_teardown(setups=node("s2")):
            node("inner")
    inner = {"s2>inner", "inner>t2", "s2>t2"}
    assert edges(dag) == inner | {"s>outer", "outer>t", "s>s2", "t2>t", "s>t"}


def test_a_decorated_teardown_opens_a_block(dag):
    @setup
    def begin(): ...

    @teardown(on_failure_fail_dagrun=True)
    def end(handle): ...

    with end(begin()):
        node("work")
    assert edges(dag) == {"begin>work", "work>end", "begin>end"}
    assert dag.get_task("end").on_failure_fail_dagrun


def test_results_inside_containers_order_the_tasks(dag):
    a, b = node("a"), node("b")
    PythonOperator(task_id="c", python_callable=print, op_kwargs={"x": [{"y": (a.output,)}]})
    PythonOperator.partial(task_id="d", python_callable=print).expand(op_args=[[b.output]])
    assert edges(dag) == {"a>c", "b>d"}


def test_repeated_calls_get_distinct_ids_whatever_is_taken():
    chance = random.Random(7)
    for _ in range(50):
        with DAG("graph", schedule=None) as dag:
            step = task(task_id="step")(lambda: None)
            for number in chance.sample(range(1, 30), 5):
                step()
                if not dag.has_task(f"step__{number}"):
                    node(f"step__{number}")
        assert sum(each.operator_name == "@task" for each in dag.tasks) == 5


def test_a_group_function_without_a_result_gives_its_group(dag):
    @task_group(default_args={"retries": 4})
    def stage():
        node("a")

    stage() >> stage()
    assert edges(dag) == {"stage.a>stage__1.a"}
    assert dag.get_task("stage__1.a").retries == 4


def test_default_args_reach_every_init_of_a_class():
    class Mixin:
        def __init__(self, *, colour="none", **kwargs):
            super().__init__(**kwargs)
            self.colour = colour

    class Base(BaseOperator):
        def __init__(self, table, **kwargs):
            super().__init__(**kwargs)
            self.table = table

    class Copy(Mixin, Base):
        pass

    defaults = {"colour": "red", "table": "t", "retries": None, "retry_delay": 9, "tpyo": 1}
    with DAG("graph", schedule=None, default_args=defaults):
        made = Copy(task_id="copy", default_args={"colour": "blue"})
    assert (made.colour, made.table, made.retries) == ("blue", "t", 0)
    assert made.retry_delay == timedelta(seconds=9)


def test_a_tasks_dates_lie_within_its_dags():
    dates = {"start_date": datetime(2024, 2, 1), "end_date": datetime(2024, 6, 1)}
    with DAG("graph", schedule=None, default_args={"start_date": "2024-01-01"}, **dates):
        made = node("a", end_date=datetime(2024, 5, 1))
    assert made.start_date == datetime(2024, 2, 1, tzinfo=UTC)
    assert made.end_date == datetime(2024, 5, 1, tzinfo=UTC)


def test_operators_do_not_share_their_lists(dag):
    a, b = node("a"), node("b")
    a.outlets.append("x")
    a.params["p"] = 1
    assert (b.outlets, dict(b.params)) == ([], {})


def test_an_enum_of_text_is_an_id(dag):
    names = Enum("Names", {"LOAD": "load"}, type=str)
    assert f"{node(names.LOAD).task_id}" == "load"


def test_a_dag_can_be_copied(dag):
    node("a") >> node("b")
    twin = copy.deepcopy(dag)
    twin.get_task("b") >> node("c", dag=twin)
    assert (edges(dag), edges(twin)) == ({"a>b"}, {"a>b", "b>c"})


def test_helpers_that_libraries_import_from_airflow(monkeypatch):
    def served(module, name):
        return lookup.fetch(lookup.location_of(f"airflow.{module}", name))

    with DAG("helped", schedule=None) as dag, TaskGroup("inner") as group:
        assert served("models.dag", "DagContext").get_current_dag() is dag
        assert served("utils.task_group", "TaskGroupContext").get_current_task_group() is group
    monkeypatch.setenv("AIRFLOW__TEAM__SIZE", "4")
    assert served("configuration", "getint")("team", "size") == 4
    as_tuple, at_most_one = (served("utils.helpers", name) for name in ("as_tuple", "at_most_one"))
    assert (as_tuple("ab"), as_tuple(["a", "b"])) == (("ab",), ("a", "b"))
    assert (at_most_one("a", "", None), at_most_one("a", "b")) == (True, False)
