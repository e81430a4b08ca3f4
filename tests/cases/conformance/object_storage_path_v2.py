"""ObjectStoragePath on local files: its parts, its operations, XCom and templates."""

import tempfile

import pendulum
from airflow import DAG
from airflow.decorators import task
from airflow.io.path import ObjectStoragePath

with DAG(
    "object_storage_path_v2", start_date=pendulum.datetime(2024, 1, 1), schedule_interval=None
):

    @task
    def parts():
        path = ObjectStoragePath("s3://lake@bucket/raw") / "2024" / "orders.csv.gz"
        named = ObjectStoragePath("s3://bucket/raw/2024/orders.csv.gz", conn_id="lake")
        return {
            "text": [str(path), str(path.parent), str(path.with_suffix(".zst")), path.path],
            "names": [path.key, path.protocol, path.name, path.stem],
            "equal": [
                path == named,
                path == ObjectStoragePath("s3://bucket/raw/2024/orders.csv.gz"),
            ],
            "again": str(ObjectStoragePath(path)),
        }

    @task
    def write(ti=None):
        folder = ObjectStoragePath(f"file://{tempfile.mkdtemp()}")
        (folder / "in").mkdir()
        with (folder / "in" / "a.txt").open("w") as file:
            file.write("one\ntwo\n")
        (folder / "in" / "b.bin").write_bytes(b"xyz")
        ti.xcom_push("folder", folder)

    @task
    def rearrange(ti=None):
        folder = ti.xcom_pull("write", key="folder")
        first = folder / "in" / "a.txt"
        first.copy(folder / "copy.txt")
        (folder / "in").copy(folder / "all", recursive=True)
        (folder / "in" / "b.bin").move(folder / "moved.bin")
        (folder / "copy.txt").replace(folder / "renamed.txt")
        found = {
            "files": sorted(
                p.path.removeprefix(folder.path) for p in folder.rglob("*") if p.is_file()
            ),
            "top": sorted(p.name for p in folder.iterdir()),
            "sizes": [first.size(), first.stat().st_size, first.stat()["type"]],
            "text": [first.read_text(), first.read_block(4, 3).decode()],
            "same": [first.samefile(folder / "in" / "a.txt"), first.samefile(folder / "moved.bin")],
            "type": type(first.parent).__name__,
        }
        folder.rmdir(recursive=True)
        return found | {"left": folder.exists()}

    @task
    def rendered(path):
        return str(path)

    parts()
    write() >> rearrange()
    rendered(ObjectStoragePath("s3://lake@bucket/{{ ds }}/orders.csv"))
