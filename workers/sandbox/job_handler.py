"""The `ProcessHandler` of a job that is no attempt, and whose result is its last notice."""

from collections.abc import Callable

from orchestrator.protocol.notices import Notice
from orchestrator.protocol.questions import AnyQuestion
from orchestrator.supervision.task_requests import TaskRequestHandler


class JobHandler:
    """Answers the process's questions, passes on its output, and keeps its result."""

    def __init__(self, requests: TaskRequestHandler, write: Callable[[bytes], None]) -> None:
        self._requests, self._write = requests, write
        self.result: Notice | None = None

    def on_output(self, data: bytes) -> None:
        self._write(data)

    def answer(self, question: AnyQuestion) -> object:
        return self._requests.answer(question)

    def on_notice(self, notice: Notice) -> None:
        self.result = notice

    def on_tick(self) -> None:
        pass
