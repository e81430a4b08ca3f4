"""The try that is replayed, as the cluster's API gives it. Nothing here writes."""

import json
from typing import Any

import msgspec

from orchestrator.cli.api_client import Client, path
from orchestrator.cli.output.console import Remarks
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.records import TaskInfo
from orchestrator.core.states import TaskState
from orchestrator.protocol.questions import FindTasks, PullXComs
from orchestrator.protocol.replay import (
    WITHHELD_HEADER,
    FoundXCom,
    Replay,
    ReplayAnswer,
    ReplayQuestion,
)


class RemoteTry:
    """One try on the cluster. It is the `EarlierRun` of its replay."""

    title: str | None = "that run"

    def __init__(
        self, dag_id: str, run_id: str, task_id: str, map_index: int | None, attempt: int | None
    ) -> None:
        self._client, self._remarks = Client(), Remarks()
        first = path("dags", dag_id, "runs", run_id, "tasks", task_id, "replay")
        described = self._client.get(first, map_index=map_index, attempt=attempt)
        self.replay = replay = msgspec.convert(described, Replay)
        # By id and number from here on, as the task may be tried again meanwhile.
        self._route = path("dags", dag_id, "runs", replay.run.run_id, "tasks", task_id, "replay")
        number = replay.task.tries if replay.outcome else None
        self._query = {"map_index": map_index, "attempt": number}
        self.outage: Unreachable | None = None

    def download(self) -> bytes:
        """Fetch its bundle's zip file, and say what that lacks."""
        response = self._client.request("GET", f"{self._route}/files", params=self._query)
        for remark in json.loads(response.headers[WITHHELD_HEADER]):
            self._remarks.say(remark)
        return response.content

    def ask(self, question: ReplayQuestion, kind: Any) -> Any:
        """Put a question to the cluster, and return its answer as that kind of record."""
        body = msgspec.to_builtins(question)
        try:
            plain = self._client.call("POST", f"{self._route}/answers", body, **self._query)
        except Unreachable as error:  # which a worker would wait out for minutes
            self.outage = error
            raise BadInput(str(error)) from None
        answer = msgspec.convert(plain, ReplayAnswer)
        for remark in answer.remarks:
            self._remarks.say(remark)
        return msgspec.convert(answer.value, kind)

    def xcoms(self, wanted: PullXComs) -> list[FoundXCom]:
        found: list[FoundXCom] = self.ask(wanted, list[FoundXCom])
        return found

    def states(self, task_id: str) -> set[TaskState]:
        run = self.replay.run
        wanted = FindTasks(run.dag_id, run.run_id, (task_id,))
        return {task.state for task in self.ask(wanted, list[TaskInfo])}
