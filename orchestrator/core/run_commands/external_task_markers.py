"""Works out what an ExternalTaskMarker points at, without running any of the user's code."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from orchestrator.core.errors import BadInput
from orchestrator.core.records import RunInfo
from orchestrator.core.spec.dag import ExternalMarker
from orchestrator.core.validation import parse_moment

_TEMPLATE = re.compile(r"\{[{%#]")
_ONE_VALUE = re.compile(r"\{\{\s*(\w+)(?:\.isoformat\(\))?\s*\}\}")


class Target(NamedTuple):
    """The task of another DAG that a marker points at."""

    dag_id: str
    task_id: str
    logical_date: datetime


def target_of(marker: ExternalMarker, run: RunInfo, rendered: Mapping[str, str]) -> Target:
    """Return the marker's target, or raise BadInput if a template in it has no value yet.

    `rendered` holds the marker's fields as its last try rendered them, if it has had one.
    """

    def known(text: str, field: str) -> str:
        if not _TEMPLATE.search(text):
            return text
        if not rendered:
            raise BadInput(f"it has not run yet, so {text} has no value")
        return rendered.get(field, "")

    date = marker.logical_date and (
        _plain_date(marker.logical_date, run) or known(marker.logical_date, "logical_date")
    )
    if (moment := parse_moment(date) if date else run.logical_date) is None:
        raise BadInput("it names no logical date, and its run has none")
    dag_id = known(marker.dag_id, "external_dag_id")
    return Target(dag_id, known(marker.task_id, "external_task_id"), moment)


def _plain_date(template: str, run: RunInfo) -> str | None:
    """Render a template that is only one of the run's dates, such as `{{ ds }}`."""
    dates = {
        **dict.fromkeys(("logical_date", "execution_date", "ts"), run.logical_date),
        "ds": run.logical_date and run.logical_date.date(),
        "data_interval_start": run.interval_start,
        "data_interval_end": run.interval_end,
    }
    whole = _ONE_VALUE.fullmatch(template)
    date = dates.get(whole[1]) if whole else None
    return date.isoformat() if date else None
