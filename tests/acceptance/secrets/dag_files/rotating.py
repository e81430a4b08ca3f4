import asyncio
import hashlib
import os
import sys
from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, BaseHook, BaseOperator, Param, Variable, task
from airflow.triggers.base import BaseTrigger, TriggerEvent

AT_LOAD = Variable.get("api_token")


def digest(secret):
    print("the secret is", secret)
    return hashlib.sha256(secret.encode()).hexdigest()


class ReadsSecret(BaseTrigger):
    def serialize(self):
        return f"{__name__}.ReadsSecret", {}

    async def run(self):
        await asyncio.sleep(0)
        yield TriggerEvent(digest((await BaseHook.aget_connection("shop")).password))


class Defers(BaseOperator):
    def execute(self, context):
        self.defer(trigger=ReadsSecret(), method_name="resume")

    def resume(self, context, event):
        return event


def note(context):
    Path(os.environ["SECRET_FILES"], "callback").write_text(digest(Variable.get("api_token")))


with DAG(
    "rotating",
    doc_md=f"Signs in with {AT_LOAD}",
    params={"token": Param(AT_LOAD, type="string", minLength=10, examples=[AT_LOAD])},
    default_args={"queue": "files"},
):

    @task(on_success_callback=note)
    def read(rendered, params):
        return [digest(each) for each in (params["token"], Variable.get("api_token"), rendered)]

    @task
    def fails():
        raise PermissionError(f"{BaseHook.get_connection('shop').password} was refused")

    read("{{ conn.shop.password }}"), fails(), Defers(task_id="trigger")
    program = "from airflow.sdk import Variable; print(Variable.get('api_token'))"
    BashOperator(
        task_id="programs",
        bash_command=f'airflow variables get api_token; {sys.executable} -c "{program}"; echo end',
    )
