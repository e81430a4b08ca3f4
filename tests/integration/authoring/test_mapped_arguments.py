"""What the items of `expand` and `expand_kwargs` may hold, and which of it is rendered."""

from datetime import UTC, datetime

import pytest

from orchestrator import DAG, BaseOperator, Param, literal, task, task_group
from orchestrator.authoring import current
from orchestrator.core.spec.dag import Dialect

DAY = datetime(2024, 3, 5, tzinfo=UTC)


class Show(BaseOperator):
    template_fields = ("value",)
    template_ext = (".sql",)

    def __init__(self, *, value, **kwargs):
        super().__init__(**kwargs)
        self.value = value

    def execute(self, context):
        return self.value


@task
def echo(value):
    return value


def made(value):
    return echo.override(task_id="made")(literal(value))


def shown(dag, task_id="show"):
    """The result of each index, or "failed"."""
    return [
        ti.xcom_pull(task_id, map_indexes=ti.map_index) if ti.state == "success" else ti.state
        for ti in dag.test(DAY).get_task_instances()
        if ti.task_id == task_id
    ]


@pytest.fixture(params=list(Dialect))
def dag(request, tmp_path):
    options = {"template_searchpath": tmp_path, "params": {"limit": Param(1, type="integer")}}
    with current.using(dialect=request.param), DAG("tested", schedule=None, **options) as dag:
        yield dag


@pytest.mark.parametrize(
    "items",
    [
        lambda item: made([item]),
        lambda item: made([0]).map(lambda _: item),
        lambda item: [made(item)],
    ],
    ids=["result", "map", "list_of_results"],
)
def test_expand_kwargs_renders_the_items_that_a_task_made(dag, tmp_path, items):
    (tmp_path / "day.sql").write_text("select {{ ds_nodash }}")
    Show.partial(task_id="show").expand_kwargs(items({"value": {"a": ["{{ ds }}", "day.sql"]}}))
    assert shown(dag) == [{"a": ["2024-03-05", "select 20240305"]}]


def test_expand_kwargs_renders_the_arguments_of_a_function(dag):
    echo.expand_kwargs(made([{"value": "{{ ds }}"}]))
    assert shown(dag, "echo") == ["2024-03-05"]


def test_other_ways_to_map_over_a_result_render_nothing(dag):
    text = "{{ ds }}"
    Show.partial(task_id="map").expand(value=made([text]).map(str))
    Show.partial(task_id="value").expand_kwargs([{"value": made(text)}])
    group = task_group(lambda value: echo(value), group_id="group")
    group.expand_kwargs(made([{"value": text}]))
    assert [shown(dag, name) for name in ("map", "value", "group.echo")] == [[text]] * 3


@pytest.mark.parametrize(
    "expand",
    [
        lambda partial, params: partial.expand(params=[params]),
        lambda partial, params: partial.expand(params=made([params])),
        lambda partial, params: partial.expand_kwargs([{"params": params}]),
        lambda partial, params: partial.expand_kwargs([{"params": params}], strict=False),
    ],
    ids=["expand", "result", "strict", "lax"],
)
def test_mapped_params_are_merged_over_the_shared_ones(dag, expand):
    value = "{{ params.limit }} {{ params.a }} {{ params.b }} {{ params.c }}"
    partial = Show.partial(task_id="show", value=value, params={"a": "shared", "b": "shared"})
    expand(partial, {"b": "item", "c": "item"})
    assert shown(dag) == ["1 shared item item"]


def test_mapped_params_must_fit_the_schemas_that_airflow_checks(dag):
    own = {"size": Param(1, type="integer")}
    partial = Show.partial(task_id="show", value="{{ params.size }}", params=own)
    partial.expand(params=[{"limit": "x"}, "x", {"size": "x"}, {"size": 2}])
    against_own = "x" if current.dialect() is Dialect.AIRFLOW_2 else "failed"
    assert shown(dag) == ["failed", "failed", against_own, "2"]


@pytest.mark.parametrize("strict", [True, False])
def test_a_key_that_the_function_does_not_take_fails_its_task(dag, caplog, strict):
    @task
    def load(table, limit=100):
        return limit

    load.expand_kwargs(made([{"table": "a", "limt": 5}, {"table": "b"}]), strict=strict)
    assert shown(dag, "load") == ["failed", 100]
    assert "load() has no parameter 'limt'. Did you mean 'limit'?" in caplog.text


def test_a_function_that_takes_any_keyword_takes_any_key(dag):
    task(lambda **given: given["retries"], task_id="show").expand_kwargs([{"retries": 3}])
    assert shown(dag) == [3]


@pytest.mark.parametrize(
    ("key", "cause"), [("retries", "retries cannot vary"), ("nope", "has no argument 'nope'")]
)
def test_a_key_that_an_operator_cannot_honour_fails_its_task(dag, caplog, key, cause):
    Show.partial(task_id="show", value="ran").expand_kwargs(made([{key: 3}, {}]))
    assert shown(dag) == ["failed", "ran"]
    assert cause in caplog.text


def test_a_setting_in_an_item_passes_where_airflow_lets_it(dag):
    Show.partial(task_id="lax", value="ran").expand_kwargs([{"retries": 3}], strict=False)
    Show.partial(task_id="show", value="ran").expand_kwargs(
        [{"email_on_retry": False}, {"pool": "default_pool"}]
    )
    is_old = current.dialect() is Dialect.AIRFLOW_2
    assert shown(dag, "lax") == ["ran"]
    assert shown(dag) == (["ran", "failed"] if is_old else ["failed", "ran"])
