from datetime import timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable
from airflow.operators.email import EmailOperator

with DAG("email_tasks", schedule=None):
    EmailOperator(
        task_id="report",
        to="Zoë <zoe@shop.test>; ann@shop.test",
        cc=["cc@shop.test"],
        bcc="hidden@shop.test",
        subject="Café {{ ds }}\r\nBcc: thief@shop.test",
        html_content="<b>{{ ds }} ☕</b>",
        files=[__file__],
        custom_headers={"X-Note": "a\nX-Admin: 1"},
    )
    EmailOperator(
        task_id="bad_address", to="a@shop.test\nBcc: thief@shop.test", subject="", html_content=""
    )

    @task(email="ops@shop.test", retries=1, retry_delay=timedelta(0))
    def fails():
        raise ValueError("<script>alert(1)</script> " + Variable.get("api_key", "none"))

    fails()
