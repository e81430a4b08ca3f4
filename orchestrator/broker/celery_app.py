"""Celery's settings. A message is only a hint to look at a row, so none needs to be kept safe."""

import os
from typing import Any

from celery import Celery
from kombu import Connection

from orchestrator.broker.address import PREFIX, TIMEOUT_SECONDS, BrokerAddress, parse
from orchestrator.core.spec.dag import DEFAULT_QUEUE

ATTEMPT_TASK = "orchestrator.attempt"
# Of queues, bindings, control messages and events. No queue's name can then be a key of our own.
CELERY_PREFIX = f"{PREFIX}celery:"

# Celery lets these override its settings, and a machine that ran Airflow may have them.
_OVERRIDES = (
    "BROKER_URL",
    "BROKER_READ_URL",
    "BROKER_WRITE_URL",
    "RESULT_BACKEND",
    "CONFIG_MODULE",
)


def _app(url: str, transport: dict[str, Any], **settings: Any) -> Celery:
    address = parse(url)
    transport = {"global_keyprefix": CELERY_PREFIX, **transport, **address.timeouts}
    for name in _OVERRIDES:
        os.environ.pop(f"CELERY_{name}", None)
    app = Celery("orchestrator", broker=address.for_kombu())
    app.set_default()  # or other threads would get an app of Celery's own, with its default broker
    app.conf.update(
        broker_use_ssl=address.tls or False,
        broker_transport_options=transport,
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_default_queue=DEFAULT_QUEUE,
        task_publish_retry=False,
        **settings,
    )
    app.amqp.Connection = _connection_class(address)
    return app


def _connection_class(address: BrokerAddress) -> type[Connection]:
    added: dict[str, Any] = {}
    if address.master_name:
        added = {"master_name": address.master_name, "sentinel_kwargs": address.sentinel_options()}

    class BrokerConnection(Connection):
        """Keeps the sentinels' passwords out of the settings and statistics that Flower shows."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            options["transport_options"] = (options.get("transport_options") or {}) | added
            super().__init__(*arguments, **options)

        def info(self) -> Any:
            return super().info() | {"transport_options": {}, "alternates": []}

        def heartbeat_check(self, rate: int = 2) -> None:
            """Notice a silent subscription. kombu does so only in an event loop: not in Flower."""
            transport: Any = self.transport
            transport.cycle.maybe_check_subclient_health()

    return BrokerConnection


def publisher_app(url: str) -> Celery:
    """Make the coordinator's app. It fails quickly, as what stays unclaimed is published again."""
    timeouts = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
    return _app(url, transport={"max_retries": 0, **timeouts})


def worker_app(url: str) -> Celery:
    """Make the app of a worker, or of Flower. It prefetches nothing, and always reconnects."""
    return _app(
        url,
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_send_task_events=True,
        worker_disable_rate_limits=True,
        worker_hijack_root_logger=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_channel_error_retry=True,
        transport={
            # Two more round trips for each message, to keep what we would publish again anyway.
            "ack_emulation": False,
            # Without these, a connection that has gone silent is never noticed.
            "socket_timeout": 5,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "socket_keepalive": True,
            "health_check_interval": 5,
        },
    )
