from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.providers.slack.notifications.slack_webhook import send_slack_webhook_notification
from airflow.providers.slack.operators.slack_webhook import SlackWebhookOperator
from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.providers.smtp.operators.smtp import EmailOperator
from airflow.sdk import DAG, task

ended = send_slack_webhook_notification(
    slack_webhook_conn_id="slack", text="{{ dag.dag_id }} ended"
)

with DAG("messages", default_args={"http_conn_id": "web"}, on_success_callback=ended):
    ready = HttpSensor(task_id="ready", endpoint="ready", poke_interval=0.1)
    get = HttpOperator(task_id="get", method="GET", endpoint="hello")
    HttpOperator(task_id="deferred", method="GET", endpoint="hello", deferrable=True)
    mail = EmailOperator(task_id="mail", to="ann@shop.test", subject="Hi", html_content=get.output)
    SlackWebhookOperator(
        task_id="slack", slack_webhook_conn_id="slack", message="{{ task.task_id }}"
    )

    @task(on_success_callback=SmtpNotifier(to="watch@shop.test"))
    def origins():
        return [HttpOperator.__module__, EmailOperator.__module__]

    ready >> get
    mail >> origins()
