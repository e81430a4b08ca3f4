"""A task marks others of its run with set_state, which changes nothing without commit."""

import pendulum
from airflow import DAG
from airflow.api.common.mark_tasks import set_state
from airflow.decorators import task

with DAG("mark_tasks", start_date=pendulum.datetime(2024, 1, 1), schedule_interval=None):

    @task
    def mark(dag=None, run_id=None):
        def marked(task_id, state, **options):
            altered = set_state(
                tasks=[dag.get_task(task_id)], run_id=run_id, state=state, **options
            )
            return sorted(ti.task_id for ti in altered)

        return [
            marked("untouched", "failed"),
            marked("done", "success", downstream=True, commit=True),
            marked("done", "success", commit=True),
            marked("left_out", "skipped", commit=True),
        ]

    @task
    def work():
        return "ran"

    names = ("done", "also_done", "left_out", "untouched")
    done, also_done, left_out, untouched = (work.override(task_id=name)() for name in names)
    mark() >> [done, left_out, untouched]
    done >> also_done
