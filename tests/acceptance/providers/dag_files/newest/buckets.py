from airflow.configuration import conf
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.operators.s3 import S3CreateBucketOperator
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.amazon.aws.transfers.sql_to_s3 import SqlToS3Operator
from airflow.sdk import DAG, task

with DAG("buckets"):
    create = S3CreateBucketOperator(task_id="create", bucket_name="reports")
    arrived = S3KeySensor(
        task_id="arrived", bucket_key="s3://reports/rows.csv", deferrable=True, poke_interval=0.2
    )

    @task
    def read():
        hook = S3Hook()
        hook.load_string("done", "marker", "reports")
        return [hook.read_key("rows.csv", "reports"), hook.list_keys("reports")]

    @task
    def setting():
        return conf.get("aws", "cloudwatch_task_handler_json_serializer")

    create >> arrived >> read()
    setting()

with DAG("export"):
    SqlToS3Operator(
        task_id="export",
        sql_conn_id="pg",
        query="SELECT 'mug' AS product, 5 AS quantity",
        s3_bucket="reports",
        s3_key="rows.csv",
        df_kwargs={"index": False},
    )
