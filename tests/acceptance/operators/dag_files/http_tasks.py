from airflow import DAG
from airflow.decorators import task
from airflow.hooks.base import BaseHook
from airflow.providers.http.hooks.http import HttpHook
from airflow.providers.http.operators.http import HttpOperator, SimpleHttpOperator
from airflow.providers.http.sensors.http import HttpSensor


def next_page(response):
    page = response.json()["next"]
    return page and {"data": {"page": page}}


with DAG(
    "http_tasks",
    schedule=None,
    default_args={"http_conn_id": "shop", "poke_interval": 0.1, "timeout": 120},
):
    SimpleHttpOperator(
        task_id="post", endpoint="orders", data="day={{ ds }}", headers={"X-Run": "{{ ds_nodash }}"}
    )
    HttpOperator(
        task_id="pages",
        method="GET",
        endpoint="/pages",
        data={"size": 2},
        pagination_function=next_page,
        response_filter=lambda pages, ds: [ds, *(page.json()["item"] for page in pages)],
    )
    HttpOperator(task_id="error", endpoint="broken")
    HttpOperator(task_id="unchecked", endpoint="broken", extra_options={"check_response": False})
    HttpOperator(task_id="bad_answer", endpoint="text", response_check=lambda response: False)
    HttpOperator(task_id="injection", endpoint="never", headers={"X-Name": "a\r\nX-Admin: 1"})
    HttpOperator(task_id="no_connection", http_conn_id="http_default")
    HttpSensor(task_id="appears", endpoint="late")
    HttpSensor(
        task_id="checked", endpoint="rates", response_check=lambda response: "EUR" in response.text
    )
    HttpSensor(task_id="allowed", endpoint="busy", response_error_codes_allowlist=["503"])
    HttpSensor(task_id="sensor_error", endpoint="broken")

    @task
    def hooks():
        direct = HttpHook("GET", http_conn_id="shop").run("text")
        by_type = BaseHook.get_hook("shop").run("json", json={"a": 1})
        return [direct.text, by_type.status_code]

    hooks()
