"""A reference and callbacks of a team's own. The callbacks write to the file that ALERTS names."""

import json
import os
from datetime import UTC, datetime

from airflow.plugins_manager import AirflowPlugin
from airflow.sdk import BaseNotifier
from airflow.sdk.definitions.deadline import BaseDeadlineReference, deadline_reference


@deadline_reference()
class CloseOfBooks(BaseDeadlineReference):
    def _evaluate_with(self, *, session, **kwargs):
        return datetime(2024, 3, 31, 17, tzinfo=UTC)


def note(label, context=None, text=None):
    entry = {"label": label, "text": text}
    if context:
        entry["run_keys"] = sorted(context["dag_run"])
        entry["logical_date"] = context["dag_run"]["logical_date"]
        entry["due_at"] = context["deadline"]["deadline_time"].isoformat()
    with open(os.environ["ALERTS"], "a") as file:
        print(json.dumps(entry), file=file)


async def note_later(label, context):
    note(label, context)


def note_bare(label):
    note(label)


class Pager(BaseNotifier):
    template_fields = ("text",)

    def __init__(self, text, **kwargs):
        super().__init__(**kwargs)
        self.text = text

    def notify(self, context):
        note("sync notifier", context, self.text)

    async def async_notify(self, context):
        note("async notifier", context, self.text)


class Parts(AirflowPlugin):
    name = "deadline_parts"
    deadline_references = (CloseOfBooks,)
