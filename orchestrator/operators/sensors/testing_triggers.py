"""The two triggers that Airflow offers for trying out deferral."""

from collections.abc import AsyncGenerator
from typing import Any

from orchestrator.authoring.extensions.triggers import BaseTrigger, TriggerEvent


class SuccessTrigger(BaseTrigger):
    """Fires at once."""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.triggers.testing.SuccessTrigger", {}

    async def run(self) -> AsyncGenerator[TriggerEvent, None]:
        yield TriggerEvent(True)


class FailureTrigger(BaseTrigger):
    """Fails at once."""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "airflow.triggers.testing.FailureTrigger", {}

    def run(self) -> AsyncGenerator[TriggerEvent, None]:
        raise ValueError("It fails on purpose.")
