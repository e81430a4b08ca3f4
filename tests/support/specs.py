"""DAG specs for tests of the parts that never see a DAG file."""

from datetime import UTC, datetime

from orchestrator.core.spec.dag import (
    DagSpec,
    Dialect,
    DialectChoice,
    RetryPolicy,
    TaskSpec,
    TriggerRule,
)
from orchestrator.core.spec.mapping import Fixed, ResultOf

DATE = datetime(2024, 3, 5, tzinfo=UTC)


def task(task_id, *upstream, rule="all_success", **options):
    rule = TriggerRule(rule)
    return TaskSpec(
        task_id=task_id, operator="Test", upstream=upstream, trigger_rule=rule, **options
    )


def dag(*tasks, dag_id="test", dialect=3, **options):
    choice = DialectChoice(Dialect(dialect), "the test says so")
    return DagSpec(dag_id=dag_id, file="test.py", dialect=choice, tasks=tasks, **options)


def random_dag(rng, most=9, *, mapping=True, **options):
    """With every rule, retries, branches, empty tasks, and mapping over earlier results."""
    tasks, expansions = [], {}
    for number in range(rng.randint(1, most)):
        task_id, earlier = f"t{number}", [t.task_id for t in tasks]
        upstream = rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 1, 2, 3])))
        extras = {"retry": RetryPolicy(rng.choice([0, 0, 1, 2]), delay=rng.choice([0, 2]))}
        kind = rng.random()
        if mapping and kind < 0.25:
            over_result = upstream and rng.random() < 0.7
            expansions[task_id] = ResultOf(upstream[0]) if over_result else Fixed(rng.randint(0, 3))
            extras["mapped_by"] = task_id
        elif kind < 0.4:
            extras["skips"] = "branch"
        elif kind < 0.5:
            extras["is_empty"] = True
        rule = rng.choice([*TriggerRule, *[TriggerRule.ALL_SUCCESS] * 8])
        tasks.append(task(task_id, *upstream, rule=rule, **extras))
    return dag(*tasks, expansions=expansions, **options)
