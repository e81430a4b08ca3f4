"""What the exports of Variables, connections and pools share: Airflow's files have no teams."""

from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.cli.output import console

_Records = Iterable[Mapping[str, Any]]


def say_teams_left_out(known: _Records, exported: _Records) -> None:
    """Keep someone from taking the export of one owner for a backup of all."""
    teams = {record["team"] for record in known} - {record["team"] for record in exported}
    # All are named, however many: each needs an export of its own.
    if names := ", ".join(sorted(teams - {None})):
        console.say(f"This leaves out what belongs to {names}. Export that with --team.")
