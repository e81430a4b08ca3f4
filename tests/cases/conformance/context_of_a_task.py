"""Values in the context, and the attributes of its objects."""

from datetime import datetime, timedelta

from airflow.sdk import DAG, get_current_context, task


with DAG(
    "context_of_a_task",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    default_args={"retry_delay": timedelta(0)},
) as dag:

    @task(retries=2, owner="ops", params={"own": 1})
    def look(**context):
        ti, run, its_dag = context["ti"], context["dag_run"], context["dag"]
        return {
            "text": [
                context[key]
                for key in (
                    "ds",
                    "ds_nodash",
                    "ts",
                    "ts_nodash",
                    "ts_nodash_with_tz",
                    "task_instance_key_str",
                )
            ],
            "dates": [
                str(context[key])
                for key in ("logical_date", "data_interval_start", "data_interval_end")
            ],
            "previous": [
                str(context[key])
                for key in (
                    "prev_start_date_success",
                    "prev_data_interval_start_success",
                    "prev_end_date_success",
                )
            ],
            "ti": [
                ti.task_id,
                ti.dag_id,
                ti.try_number,
                ti.max_tries,
                ti.map_index,
                ti.run_id == context["run_id"],
            ],
            "run": [
                run.dag_id,
                run.conf,
                run.run_type == "manual",
                run.state == "running",
                run.logical_date.isoformat(),
                run.end_date,
            ],
            "dag": [
                its_dag.dag_id,
                its_dag.catchup,
                sorted(its_dag.tags),
                its_dag.task_ids,
                its_dag.timezone.name,
                its_dag.max_active_runs,
            ],
            "task": [
                context["task"].owner,
                context["task"].retry_delay.total_seconds(),
                context["task"].pool,
            ],
            "params": dict(context["params"]),
            "lists": [list(context["inlets"]), list(context["outlets"]), context["templates_dict"]],
            "same": get_current_context()["ti"].task_id,
            "exception": context.get("exception"),
            "pendulum": context["logical_date"]
            .in_timezone("Asia/Tokyo")
            .add(days=1)
            .format("YYYY-MM-DD HH"),
        }

    look()
