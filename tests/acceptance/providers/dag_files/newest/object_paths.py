from airflow.providers.amazon.aws.operators.s3 import S3CreateBucketOperator
from airflow.providers.common.io.operators.file_transfer import FileTransferOperator
from airflow.sdk import DAG, ObjectStoragePath, task

LAKE = ObjectStoragePath("s3://aws_default@lake/")

with DAG("object_paths"):

    @task
    def write():
        (path := LAKE / "raw" / "orders.csv").write_text("mug,5\n")
        return path

    @task
    def read(original, copy):
        # With another connection it is another store.
        original.copy(ObjectStoragePath("s3://lake/streamed.csv", conn_id="backup"))
        original.move(LAKE / "done" / "orders.csv")
        with copy.open() as file:
            text = file.read()
        keys = sorted(path.key for path in LAKE.rglob("*.csv"))
        return [text, copy.stat().st_size, original.exists(), original.conn_id, keys]

    written = S3CreateBucketOperator(task_id="create", bucket_name="lake") >> write()
    copy = LAKE / "{{ dag.dag_id }}.csv"
    FileTransferOperator(task_id="transfer", src=written, dst=copy) >> read(written, copy)
