"""A leader's hold on Postgres."""

import time
from contextlib import closing

from support.command import wait_for

from orchestrator.coordinator.service import Coordinator
from orchestrator.store import events, schema
from orchestrator.store.db.postgres import Postgres

IDLE_FOR = """
    SELECT extract(epoch FROM now() - state_change) FROM pg_stat_activity
    WHERE datname = current_database() AND state = 'idle in transaction'
"""


class Burden:
    """Makes each step compute for a while, and outlast what Postgres allows a frozen leader."""

    def __init__(self, db):
        self._db = db

    def beats(self):
        until = time.thread_time() + 0.6
        while time.thread_time() < until:
            pass
        wait_for(lambda: all(idle > 6 for (idle,) in self._db.exec_driver_sql(IDLE_FOR)))


def test_a_step_too_heavy_for_the_usual_limit_gets_more_time_at_its_next_try(empty_url):
    with closing(Postgres(empty_url, timeouts=False)) as other, closing(Postgres(empty_url)) as own:
        schema.migrate(other)
        with other.connect() as db:
            events.add(db, events.Kind.CAPACITY)
            coordinator, left = Coordinator(own, Burden(db)), []
            for _ in range(2):
                coordinator.run_once()
                left.append(db.exec_driver_sql("SELECT count(*) FROM events").scalar())
    assert left == [1, 0]
