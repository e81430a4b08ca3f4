"""What can be done to a DAG, and which of it a DAG's `access_control` gives to other teams."""

import re
from collections.abc import Collection, Mapping
from enum import StrEnum


class Right(StrEnum):
    """Something that can be done to a team's DAG, or to all that the team owns."""

    READ = "read"  # also its runs, logs, XComs and code
    TRIGGER = "trigger"  # and backfill
    CHANGE_RUNS = "change_runs"  # clear, mark and cancel
    PAUSE = "pause"  # and choose the version of Airflow
    DELETE = "delete"
    MANAGE = "manage"  # the team's code, Variables, connections and pools


# By the name of one of Airflow's roles, which stands for a team.
AccessControl = Mapping[str, Collection[Right]]


def team_named_by(role_name: str) -> str:
    """Spell the name of one of Airflow's roles as a team's: "Data Science" is data-science."""
    return re.sub(r"[^\w.@+-]+", "-", role_name.lower()).strip("-")
