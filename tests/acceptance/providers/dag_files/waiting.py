"""A trigger that a test steers through the probe, and a task that defers to it."""

import asyncio
import os
import time
from pathlib import Path

from airflow.sdk import BaseHook, BaseOperator, BaseSensorOperator, Variable
from airflow.triggers.base import BaseTrigger, TaskSkippedEvent, TaskSuccessEvent, TriggerEvent
from probe import FOLDER as PROBE_FOLDER

FOLDER = Path(PROBE_FOLDER)


class Gate(BaseTrigger):
    def __init__(self, name, how="wait", secret=None):
        super().__init__()
        self.name, self.how, self.secret = name, how, secret

    def serialize(self):
        return "waiting.Gate", {"name": self.name, "how": self.how, "secret": self.secret}

    def note(self, event):
        line = f'{{"event": "{event}", "name": "{self.name}", "pid": {os.getpid()}}}\n'
        with (FOLDER / "journal").open("a") as journal:
            journal.write(line)

    def is_held(self):
        return (FOLDER / f"hold-{self.name}").exists()

    async def run(self):
        if self.how == "many":
            while (FOLDER / "hold-many").exists():
                await asyncio.sleep(2)
            yield TriggerEvent(None)
        self.note("watching")
        if self.secret:
            stored = await BaseHook.aget_connection("vault")
            self.log.info("Using %s and %s at %s", self.secret, stored.password, Variable.get("at"))
        while self.how == "block" and self.is_held():
            time.sleep(0.05)
        try:
            while self.is_held():
                await asyncio.sleep(0.05)
        except asyncio.CancelledError:
            if self.how != "catch":
                raise
        match self.how:
            case "group":
                async with asyncio.TaskGroup() as group:
                    group.create_task(asyncio.to_thread(int, "rusty"))
            case "raise":
                raise ValueError("the gate is rusty")
            case "crash":
                os._exit(7)
            case "nothing":
                return
            case "succeed":
                yield TaskSuccessEvent(xcoms={"return_value": "from the trigger"})
            case "skip":
                yield TaskSkippedEvent()
        yield TriggerEvent({"opened": self.name})

    async def on_kill(self):
        self.note("on_kill")

    async def cleanup(self):
        if self.how != "many":
            self.note("cleanup")


class Waiter(BaseOperator):
    def __init__(self, *, how="wait", seconds=None, conn_id=None, number=None, **kwargs):
        super().__init__(**kwargs)
        self.how, self.seconds, self.conn_id = how, seconds, conn_id

    def execute(self, context):
        secret = self.conn_id and BaseHook.get_connection(self.conn_id).password
        if self.how != "many":
            context["ti"].xcom_push("before", "kept")
        gate = Gate(self.task_id, self.how, secret)
        kwargs = {"n": 2, "secret": secret}
        self.defer(trigger=gate, method_name="go_on", kwargs=kwargs, timeout=self.seconds)

    def go_on(self, context, event, n, secret):
        if secret:
            print(f"Back with {secret}")
        if event:
            Gate(self.task_id).note("resumed")
        return event and [event, n, context["ti"].xcom_pull(self.task_id, key="before")]

    def on_kill(self):
        Gate(self.task_id).note("task_killed")


class WaitingSensor(Waiter, BaseSensorOperator):
    pass
