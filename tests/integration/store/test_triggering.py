"""Triggers that name no run id."""

import pytest
from support.specs import DATE, dag, task
from support.stored import install, manual

from orchestrator.core.errors import Conflict
from orchestrator.services.runs import triggering
from orchestrator.store.db.sqlite import Sqlite


@pytest.mark.parametrize("by_task", [False, True])
def test_each_gets_a_run_though_the_clock_stands_still(by_task):
    database = Sqlite(clock=lambda: DATE)
    with database.connect() as db:
        install(db, dag(task("t")))
        made = [triggering.trigger(db, "test", manual(by_task=by_task)).info for _ in range(20)]
        assert len({run.run_id for run in made}) == len({run.logical_date for run in made}) == 20
        with pytest.raises(Conflict):
            triggering.trigger(db, "test", manual(made[0].run_id, by_task=by_task))
    database.close()
