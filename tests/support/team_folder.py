"""A folder of DAG files that a test edits and submits again and again, under ids of its own."""

import secrets
import textwrap

from support.command import wait_for, write

from orchestrator.bundle.pack import pack

_HEADER = """from datetime import UTC, datetime, timedelta
from airflow.sdk import DAG, Asset, Connection, TaskGroup, Variable, task
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
"""


class TeamFolder:
    """In its files and in the ids that its methods take, `ID` stands for its own random name."""

    def __init__(self, cluster, parent, team=None, name=None):
        self.cluster, self.name = cluster, name or f"f{secrets.token_hex(4)}"
        self.team = team or self.name
        self.path = parent / self.team / self.name

    def id(self, text):
        return text.replace("ID", self.name)

    def dags(self, **bodies):
        """Writes DAG files, which have the usual imports."""
        for name, body in bodies.items():
            self.file(f"{name}.py", _HEADER + textwrap.dedent(body))
        return self

    def file(self, name, text):
        return write(self.path / name, self.id(text))

    def variables(self, **values):
        body = {self.id(key): {"value": value} for key, value in values.items()}
        self.cluster.api("PATCH", "/variables", body, team=self.team)

    def cli(self, *options, code=0):
        return self.cluster.cli("submit", self.path, "--team", self.team, *options, code=code)

    def submit(self, **query):
        """Through the API, which spares starting the command."""
        return self.loaded(self.upload("versions", **query).json())

    def preview(self, token=None, **query):
        return self.loaded(self.upload("previews", token, **query).json(), "previews", token)

    def upload(self, route, token=None, **query):
        top = self.path.parent if self.path.name == "dags" else self.path
        files = sorted(path for path in top.rglob("*") if path.is_file())
        response = self.cluster.request(
            "POST",
            f"/bundles/{self.name}/{route}",
            token=token,
            params={"root": self.name, "team": self.team, **query},
            data=pack(files, self.path.parent),
        )
        assert response.ok, response.text
        return response

    def loaded(self, submission, kind="submissions", token=None):
        def result():
            response = self.cluster.request("GET", f"/{kind}/{submission['id']}", token=token)
            assert response.ok, response.text
            return response.json()["state"] != "loading" and response.json()

        return wait_for(result, f"the load; see {self.cluster.folder}/logs")

    def again(self, action, dag_id):
        """Rolls back or reloads."""
        return self.loaded(self.cluster.api("POST", f"/dags/{self.id(dag_id)}/{action}"))

    def dag(self, dag_id):
        return self.cluster.api("GET", f"/dags/{self.id(dag_id)}")

    def results(self, dag_id):
        """Runs a DAG, and returns what its tasks do."""
        tasks = self.cluster.trigger(self.id(dag_id)).wait()["tasks"]
        return {name: task.get("return_value") for name, task in tasks.items()}

    def changes(self, seen):
        """The changes of a submission or a preview, by DAG id as the files spell it."""
        return {each["dag_id"].replace(self.name, "ID"): each for each in seen["changes"]}
