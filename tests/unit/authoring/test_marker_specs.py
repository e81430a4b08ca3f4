from datetime import UTC, datetime

from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.dag.to_spec import to_spec
from orchestrator.core.spec.dag import Dialect, DialectChoice, ExternalMarker
from orchestrator.operators.sensors.external_task import ExternalTaskMarker


def test_a_marker_names_its_task_and_needs_a_worker_only_for_templates():
    named = {"external_dag_id": "child", "external_task_id": "load"}
    with DAG("parent", schedule=None) as dag:
        ExternalTaskMarker(task_id="plain", **named)
        ExternalTaskMarker(
            task_id="dated", execution_date=datetime(2024, 3, 5, tzinfo=UTC), **named
        )
        ExternalTaskMarker(task_id="rendered", logical_date="{{ ds }}", recursion_depth=2, **named)
        ExternalTaskMarker.partial(task_id="mapped", external_dag_id="child").expand(
            external_task_id=["a", "b"]
        )
    tasks = to_spec(dag, "parent.py", DialectChoice(Dialect.AIRFLOW_2, "")).tasks
    assert [(task.marker, task.is_empty) for task in tasks] == [
        (ExternalMarker("child", "load"), True),
        (ExternalMarker("child", "load", "2024-03-05T00:00:00+00:00"), True),
        (ExternalMarker("child", "load", "{{ ds }}", 2), False),
        (ExternalMarker("child", "{{ task.external_task_id }}"), False),
    ]
