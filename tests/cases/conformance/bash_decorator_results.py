"""What the function of @task.bash may return."""

from datetime import datetime

from airflow.sdk import DAG, task


with DAG("bash_decorator_results", start_date=datetime(2024, 1, 1), schedule=None):

    @task.bash
    def command(text):
        return text

    command.override(task_id="templated")("echo {{ ds }}")
    command.override(task_id="blank")("  ")
    command.override(task_id="none")(None)
    command.override(task_id="mapped").expand(text=["echo a", "exit 99", "exit 1"])

    @task.bash(env={"WHO": "{{ task.task_id }}"})
    def late_template(ds=None):
        return "echo $WHO {{ ds_nodash }} " + ds

    late_template()
