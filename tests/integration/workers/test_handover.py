"""What passes from a trigger to the task that resumes."""

from support.command import write

TRIGGER = """
from airflow.sdk import Variable
from airflow.triggers.base import BaseTrigger, TriggerEvent

class Fetch(BaseTrigger):
    def serialize(self):
        return "fetching.Fetch", {}

    async def run(self):
        yield TriggerEvent({"used": Variable.get("api_password")})
"""
FILE = """
from airflow.sdk import DAG, BaseOperator, Variable, task
from fetching import Fetch

class Waiter(BaseOperator):
    def execute(self, context):
        self.defer(trigger=Fetch(), method_name="go_on")

    def go_on(self, context, event):
        print("Back with", event["used"])

with DAG("handing"):
    store = task(lambda: Variable.set("api_password", 'sésame "open"'), task_id="store")
    store() >> Waiter(task_id="wait")
"""


def test_a_secret_that_the_trigger_read_stays_hidden_in_its_event(orchestrator, tmp_path):
    write(tmp_path / "fetching.py", TRIGGER)
    text = orchestrator("run", write(tmp_path / "handing.py", FILE)).text
    assert "Back with ***" in text
