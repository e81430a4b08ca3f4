import shop
from airflow.sdk import dag, task


@task
def download(table):
    return shop.download(table)


@task
def store(rows):
    print("Stored", rows)


for table in ("orders", "customers"):

    @dag(dag_id=f"PREFIX{table}_sync", dag_display_name=f"Copy of {table}", tags=["shop"])
    def sync(table=table):
        store(download(table))

    sync()


@dag(dag_id="PREFIXstock_levels", tags=["shop", "warehouses"])
def stock_levels():
    store(download.expand(table=["north", "south", "west"]))


stock_levels()
