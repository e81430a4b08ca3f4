from datetime import datetime, timedelta

from airflow.sdk import (
    DAG,
    ExceptionRetryPolicy,
    RetryAction,
    RetryDecision,
    RetryPolicy,
    RetryRule,
    task,
)
from airflow.sdk.exceptions import AirflowFailException

RULES = ExceptionRetryPolicy(
    rules=[
        RetryRule(exception=[PermissionError, "json.JSONDecodeError"], action=RetryAction.FAIL),
        RetryRule(exception=ConnectionError, retry_delay=timedelta(0), reason="it may come back"),
        RetryRule(exception=LookupError, action=RetryAction.FAIL, match_subclasses=False),
    ]
)


class SecondTryIsTheLast(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        if (try_number, max_tries, context["ti"].task_id) == (2, 3, "own"):
            return RetryDecision.fail("twice is enough")
        return RetryDecision.default()


class Broken(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        raise RuntimeError("a bug in the policy")


class Always(RetryPolicy):
    def evaluate(self, exception, try_number, max_tries, context=None):
        return RetryDecision.retry()


def raising(task_id, error, **arguments):
    def fail():
        raise error

    return task(fail, task_id=task_id, **arguments)()


defaults = {"retries": 1, "retry_delay": timedelta(0), "retry_policy": RULES}

with DAG("retry_policies", schedule=None, start_date=datetime(2024, 1, 1), default_args=defaults):
    raising("refused", PermissionError())
    raising("sooner", ConnectionResetError(), retry_delay=timedelta(days=1))
    raising("exact", LookupError())
    raising("subclass", KeyError())
    raising("unmatched", ValueError(), retry_policy=ExceptionRetryPolicy([], RetryAction.FAIL))
    raising("own", ValueError(), retry_policy=SecondTryIsTheLast(), retries=3)
    raising("broken", ValueError(), retry_policy=Broken())
    raising("for_good", AirflowFailException(), retry_policy=Always())

    @task
    def parse(text):
        import json

        return int(json.loads(text))

    parse.expand(text=["1", "{", "[]"])
