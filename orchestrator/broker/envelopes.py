"""A task's message as it lies in Redis: Celery's protocol 2, in kombu's envelope.

kombu would write the same, but makes a new Redis client for each batch, in the path of every task.
"""

from base64 import b64encode
from uuid import uuid4

import msgspec
from celery import Celery

from orchestrator.broker.celery_app import ATTEMPT_TASK, CELERY_PREFIX
from orchestrator.protocol.transport import TaskMessage


def list_of(queue: str) -> str:
    """The key of the list from which Celery's workers take this queue's messages."""
    return CELERY_PREFIX + queue


def envelope(app: Celery, message: TaskMessage) -> bytes:
    message_id = str(uuid4())  # new each time, or Flower would take a duplicate for the original
    headers, properties, body, _ = app.amqp.as_task_v2(
        message_id,
        ATTEMPT_TASK,
        (message.instance_id, message.token),
        shadow=message.title,
        argsrepr=message.detail,
        kwargsrepr="",
        ignore_result=True,
    )
    delivery = {
        "delivery_info": {"exchange": "", "routing_key": message.queue},
        "delivery_tag": message_id,
        "priority": 0,
        "body_encoding": "base64",
    }
    return msgspec.json.encode(
        {
            "body": b64encode(msgspec.json.encode(body)).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": headers,
            "properties": properties | delivery,
        }
    )
