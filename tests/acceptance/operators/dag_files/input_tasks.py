from dataclasses import dataclass

from airflow.configuration import conf
from airflow.sdk import DAG, BaseHook, Variable, task


@dataclass
class Parcel:
    weight: int


with DAG("input_tasks"):

    @task
    def read():
        Variable.set("region", "stored")
        Variable.set("limits", {"rows": 3}, serialize_json=True)
        return [
            Variable.get("region"),
            Variable.get("limits", deserialize_json=True),
            Variable.get("missing", default=None),
            BaseHook.get_connection("dw").extra_dejson["sslmode"],
            conf.getint("team", "size"),
        ]

    @task
    def tell():
        print(
            "token", Variable.get("api_token"), "password", BaseHook.get_connection("dw").password
        )

    @task
    def send():
        return Parcel(7)

    @task
    def receive(parcel):
        return isinstance(parcel, Parcel) and parcel.weight

    read(), tell(), receive(send())
