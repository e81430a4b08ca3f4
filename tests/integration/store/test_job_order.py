"""The order in which workers take background jobs."""

import sqlalchemy as sa

from orchestrator.protocol.cluster.background_jobs import Refresh
from orchestrator.store.bundles import bundles
from orchestrator.store.cluster import jobs
from orchestrator.store.db.tables.coordination import jobs as table


def test_one_bundles_slow_jobs_do_not_keep_anothers_waiting(database):
    with database.connect() as db:
        slow, other = (bundles.ensure(db, team, "main") for team in ("slow", "other"))
        for bundle in (slow, slow, slow, other):
            jobs.add(db, Refresh(bundle, "default"))
        for claim in "ab":
            jobs.claim(db, ["refresh"], "worker", ["default"], claim)
        taken = sa.select(table.c.bundle_id).where(table.c.claim.is_not(None))
        assert set(db.scalars(taken)) == {slow, other}
