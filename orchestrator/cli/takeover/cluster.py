"""The requests that a move makes of our own server."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import msgspec

from orchestrator.cli.api_client import Client, path
from orchestrator.core import struct_json
from orchestrator.core.errors import Unreachable
from orchestrator.core.spec.schedule import Interval, PlannedRun
from orchestrator.protocol.inquiries import Render, Rendering
from orchestrator.protocol.takeover import (
    Acceptance,
    AssetHistory,
    Links,
    NextRunQuery,
    Offer,
    Outlook,
    OwnRun,
    Resume,
    Resumed,
    RunPart,
    Standing,
    Takeover,
)

T = TypeVar("T")


def _route(dag_id: str, *more: str) -> str:
    return path("dags", dag_id, "takeover", *more)


class Cluster:
    """Our side of a move. `services/takeover/` says what each request does."""

    def __init__(self, client: Client) -> None:
        self.client = client

    def _call(
        self, method: str, route: str, kind: type[T] | Any, body: Any = None, **query: Any
    ) -> T:
        data = None if method == "GET" else struct_json.encode(body)
        headers = {"Content-Type": "application/json"}
        answer = self.client.request(method, route, data=data, params=query, headers=headers)
        try:
            return struct_json.decode(answer.content, kind)
        except msgspec.DecodeError as error:
            raise Unreachable(
                f"The server at {self.client.url} is of another version than this command: {error}."
            ) from None

    def links(self) -> list[Links]:
        return self._call("GET", "/takeovers", list[Links])

    def standing(self, dag_id: str) -> Standing:
        return self._call("GET", _route(dag_id), Standing)

    def next_run(self, dag_id: str, query: NextRunQuery) -> PlannedRun | None:
        return self._call("POST", _route(dag_id, "next-run"), PlannedRun | None, query)

    def render(self, dag_id: str, inquiry: Render) -> Rendering:
        return self._call("POST", _route(dag_id, "rendering"), Rendering, inquiry)

    def record_progress(self, dag_id: str, takeover: Takeover) -> bool:
        return self._call("PUT", _route(dag_id), bool, takeover)

    def offer(self, dag_id: str, offer: Offer) -> Acceptance:
        return self._call("POST", _route(dag_id, "offers"), Acceptance, offer)

    def add_part(self, dag_id: str, part: RunPart) -> bool:
        return self._call("POST", _route(dag_id, "parts"), bool, part)

    def add_assets(self, dag_id: str, history: AssetHistory) -> None:
        self._call("POST", _route(dag_id, "assets"), None, history)

    def resume(self, last: Mapping[str, Interval | None]) -> dict[str, Resumed]:
        return self._call("POST", "/takeovers/resume", dict[str, Resumed], Resume(dict(last)))

    def outlook(self, dag_id: str, theirs: PlannedRun | None) -> Outlook:
        return self._call("POST", _route(dag_id, "outlook"), Outlook, theirs)

    def own_run_pages(self, dag_id: str) -> Iterator[list[OwnRun]]:
        page: list[OwnRun] = self._call("GET", _route(dag_id, "own-runs"), list[OwnRun])
        while page:
            yield page
            page = self._call(
                "GET", _route(dag_id, "own-runs"), list[OwnRun], after=page[-1].position
            )

    def tasks_of(self, dag_id: str, run_id: str) -> dict[str, Any]:
        """A run's task instances by name, as `runs show` has them."""
        tasks: dict[str, Any] = self.client.get(
            path("dags", dag_id, "runs", run_id), detail="tasks"
        )["tasks"]
        return tasks
