# ruff: noqa: RUF012
from airflow.operators.bash import BashOperator
from airflow.plugins_manager import AirflowPlugin
from airflow.task.priority_strategy import PriorityWeightStrategy

try:
    from airflow.sdk import BaseOperatorLink
    from airflow.sdk.execution_time.xcom import XCom
except ImportError:
    from airflow.models import BaseOperatorLink, XCom


class LongestNameFirst(PriorityWeightStrategy):
    def get_weight(self, ti):
        return 10 * len(ti.task_id)


class Dashboard(BaseOperatorLink):
    name = "Dashboard"

    def get_link(self, operator, *, ti_key):
        return f"https://boards.example/{ti_key.dag_id}/{ti_key.task_id}"


class Shell(BaseOperatorLink):
    name = "Shell"
    operators = [BashOperator]

    def get_link(self, operator, *, ti_key):
        return f"https://shell.example/{operator.task_id}"


class Job(BaseOperatorLink):
    name = "Job"

    def get_link(self, operator, *, ti_key):
        return f"https://jobs.example/{XCom.get_value(ti_key=ti_key, key='job')}"


class Company(AirflowPlugin):
    name = "company"
    priority_weight_strategies = [LongestNameFirst]
    global_operator_extra_links = [Dashboard()]
    operator_extra_links = [Shell(), Job()]
