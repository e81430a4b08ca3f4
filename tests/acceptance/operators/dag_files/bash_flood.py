import resource
import sys

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG


class MeasuredBash(BashOperator):
    def execute(self, context):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        line = super().execute(context)
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        return {"line": line, "grown_mb": grown / (2**20 if sys.platform == "darwin" else 2**10)}


with DAG("bash_flood"):
    MeasuredBash(task_id="flood", bash_command="head -c 150000000 /dev/zero | tr '\\0' x")
