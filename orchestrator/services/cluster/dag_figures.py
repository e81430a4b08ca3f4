"""The figures of each DAG, for metrics. Every server reads the same ones from the database."""

import logging
import time
from contextlib import suppress
from typing import NamedTuple, NoReturn

from orchestrator.core.errors import Unreachable
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.states import RunState
from orchestrator.services.access import dag_access
from orchestrator.store.db.columns import current_time
from orchestrator.store.db.database import Database
from orchestrator.store.runs import lateness, tallies
from orchestrator.store.runs.tallies import RunTally, TryTally

log = logging.getLogger(__name__)

_ENDINGS = (RunState.SUCCESS.value, RunState.FAILED.value)
_TALLY_SECONDS = 30


class DagFigures(NamedTuple):
    """One DAG's totals, with a zero for what has never happened, and how it stands now."""

    dag_id: str
    team: str
    paused: bool
    late_seconds: float
    runs: dict[str, RunTally]  # by state
    tries: dict[str, TryTally]  # by outcome


def list_figures(database: Database, caller: Principal) -> list[DagFigures]:
    """Those of the DAGs that the caller may read, and that their bundles still define."""
    caller.require(Role.VIEWER)
    catch_up(database)
    with database.connect() as db:
        now, hidden = current_time(db), dag_access.hidden_ids(db, caller)
        late = {each.dag_id: now - each.due_at for each in lateness.late_dags(db, now)}
        runs, tries, every = tallies.of_runs(db), tallies.of_tries(db), tallies.list_dags(db)
    no_runs, no_tries = RunTally(), TryTally()
    return [
        DagFigures(
            dag_id,
            team,
            paused,
            late[dag_id].total_seconds() if dag_id in late else 0,
            {state: runs.get((dag_id, state), no_runs) for state in _ENDINGS},
            {outcome: tries.get((dag_id, outcome), no_tries) for outcome in tallies.OUTCOMES},
        )
        for dag_id, team, paused in every
        if dag_id not in hidden
    ]


def catch_up(database: Database) -> None:
    """Count the tries that have ended. It is due before a scrape, and before runs are deleted."""
    with database.transaction() as db:
        tallies.count_tries(db)


def keep_up(database: Database) -> NoReturn:
    """Count all the while, so that no backlog waits for the first scrape in a long time."""
    while True:
        time.sleep(_TALLY_SECONDS)
        try:
            with suppress(Unreachable):
                catch_up(database)
        except Exception:
            log.exception("The tries that have ended could not be counted.")
