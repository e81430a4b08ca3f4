from datetime import timedelta

from airflow.providers.amazon.aws.operators.glue import GlueJobOperator
from airflow.providers.apache.kafka.triggers.msg_queue import KafkaMessageQueueTrigger
from airflow.providers.apache.kafka.triggers.shared_stream import KafkaSharedStreamTrigger
from airflow.providers.common.messaging.triggers.msg_queue import MessageQueueTrigger
from airflow.sdk import DAG, Asset, AssetWatcher, task

TRIGGERS = {
    "sqs": MessageQueueTrigger(scheme="sqs", sqs_queue="orders", waiter_delay=1),
    "redis": MessageQueueTrigger(scheme="redis+pubsub", channels=["orders"], poll_interval=0.1),
    "kafka": KafkaMessageQueueTrigger(
        topics=["orders"], apply_function="kafka_messages.text_of", poll_interval=0.1
    ),
    "stream": KafkaSharedStreamTrigger(topics=["orders"], kafka_config_id="kafka_stream"),
}

for name, trigger in TRIGGERS.items():
    asset = Asset(f"{name}_orders", watchers=[AssetWatcher(name=name, trigger=trigger)])
    with DAG(f"from_{name}", schedule=[asset], is_paused_upon_creation=False):

        @task
        def read(triggering_asset_events=None):
            return [e.extra["payload"] for each in triggering_asset_events.values() for e in each]

        read()


class LosesItsJob(GlueJobOperator):
    def poll_until_complete(self, external_id, context):
        print("Waiting for", external_id)
        if context["ti"].try_number == 1:
            raise ConnectionError("lost it")
        return super().poll_until_complete(external_id, context)


with DAG("glue", default_args={"retries": 1, "retry_delay": timedelta(0)}):
    for name in ("durable", "fleeting"):
        LosesItsJob(task_id=name, job_name=name, durable=name == "durable", job_poll_interval=1)
