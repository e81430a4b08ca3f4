"""A task's log: its page, the lines and counts that its viewer asks for, and its plain text."""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import StreamingResponse

from orchestrator.core.records import UNMAPPED
from orchestrator.core.reporting.log_blocks import Level
from orchestrator.core.reporting.log_text import LogText
from orchestrator.services.tasks import task_logs
from orchestrator.services.tasks.task_logs import TaskLog
from orchestrator.web.dependencies import Attempt, ClusterDep, MapIndex
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import HEADERS, PageRequestDep, tagged

router = APIRouter(include_in_schema=False)

_LOG = "/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/log"
_Number = Annotated[int | None, Query(ge=0, le=2**40)]


@dataclass
class _Wanted:
    """Which log is asked for, and what of it is to be shown."""

    cluster: ClusterDep
    request: PageRequestDep
    dag_id: str
    run_id: str
    task_id: str
    map_index: MapIndex = UNMAPPED
    attempt: Attempt = None
    q: Annotated[str, Query(max_length=200)] = ""
    level: Literal["debug", "info", "warning", "error"] = "debug"
    at: Annotated[str | None, Query(pattern=r"^([0-9]{1,13}|end)$")] = None
    whole: bool = False

    def find(self, *, reads_on: bool) -> TaskLog:
        """A search or a filter is of the whole log, also if the remote store has to give it."""
        whole = self.whole or bool(self.q) or self.level != "debug"
        ids = self.dag_id, self.run_id, self.task_id, self.map_index, self.attempt
        caller = self.request.caller
        return task_logs.find(self.cluster, caller, *ids, whole=whole, reads_on=reads_on)

    def open(self, log: TaskLog) -> LogText:
        return task_logs.open_text(self.cluster, log, Level[self.level.upper()], self.q)

    def opening(self, log: TaskLog, match: int | None = None) -> dict[str, Any]:
        """The lines around a match, the place asked for, the failure, or else the end."""
        text = self.open(log)
        if match is not None:
            focus = match
        elif self.at is None and log.failure:
            focus = text.failure()
        else:
            focus = int(self.at) if self.at and self.at != "end" else text.size
        return {"excerpt": text.around(focus), "size": text.size, "focus": focus}


_WantedDep = Annotated[_Wanted, Depends()]


@router.get(_LOG)
def log_page(wanted: _WantedDep) -> Response:
    """Show a try's log at its failure, or else follow its end. `ti.log_url` leads here."""
    request = wanted.request
    subject = find_subject(wanted.cluster, request.caller, wanted.dag_id, wanted.run_id)
    is_refresh = request.shape_held is not None  # the viewer then reads on by itself
    log = wanted.find(reads_on=is_refresh)
    return request.render(
        "log.html",
        subject=subject,
        name=wanted.task_id,
        index=wanted.map_index,
        log=log,
        level=wanted.level,
        **({"excerpt": None} if is_refresh else wanted.opening(log)),
    )


@router.get(f"{_LOG}/lines")
def log_lines(
    wanted: _WantedDep,
    after: _Number = None,
    before: _Number = None,
    block: _Number = None,
    position: _Number = None,
) -> Response:
    """The lines after or before an offset, or around a match of a block, or as the page opens."""
    log = wanted.find(reads_on=(after, before, block) != (None, None, None))
    if (edge := before if after is None else after) is not None:
        text = wanted.open(log)
        excerpt = text.before(edge) if after is None else text.after(edge)
        shown = {"excerpt": excerpt, "size": text.size, "focus": None}
    else:
        match = None if block is None else wanted.open(log).match(block, position or 0)
        shown = wanted.opening(log, match)
    return wanted.request.render("log_lines.html", log=log, level=wanted.level, **shown)


@router.get(f"{_LOG}/matches")
def log_matches(wanted: _WantedDep, block: _Number = None) -> Response:
    """Count the matches in each of some blocks: the first ones, or those from `block` on."""
    log = wanted.find(reads_on=block is not None)
    tally = wanted.open(log).count(block or 0)
    counts = tally._asdict() | {"has_ended": log.has_ended, "copy": log.copy}
    return tagged(wanted.request.http, json.dumps(counts).encode(), "application/json")


@router.get(f"{_LOG}.txt")
def whole_log(wanted: _WantedDep) -> Response:
    wanted.whole = True
    pages = task_logs.stream(wanted.cluster, wanted.find(reads_on=False))
    return StreamingResponse(pages, media_type="text/plain", headers=HEADERS)
