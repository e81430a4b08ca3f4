import os
from datetime import timedelta

from airflow.providers.docker.operators.docker import DockerOperator
from airflow.sdk import DAG, task

ENGINE = {"image": "python", "docker_url": os.environ["DOCKER_URL"], "mount_tmp_dir": False}

with DAG("containers", default_args=ENGINE):

    @task.docker(auto_remove=True)
    def scale(numbers: list[int], by: int) -> list[int]:
        import sys

        return [number * by for number in numbers] + ["orchestrator" in sys.modules]

    scale([1, 2], by=3)
    DockerOperator(task_id="slow", command="sleep 600", execution_timeout=timedelta(seconds=12))
