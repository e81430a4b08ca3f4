"""The order in which workers take background jobs."""

from datetime import timedelta

import sqlalchemy as sa

from orchestrator.protocol.cluster.background_jobs import Refresh
from orchestrator.store.bundles import bundles
from orchestrator.store.cluster import jobs
from orchestrator.store.db.columns import current_time
from orchestrator.store.db.tables.coordination import jobs as table

MINUTE = timedelta(minutes=1)


def test_one_bundles_slow_jobs_do_not_keep_anothers_waiting(database):
    with database.connect() as db:
        slow, other = (bundles.ensure(db, team, "main") for team in ("slow", "other"))
        for bundle in (slow, slow, slow, other):
            jobs.add(db, Refresh(bundle, "default"))
        for claim in "ab":
            jobs.claim(db, ["refresh"], "worker", ["default"], claim)
        taken = sa.select(table.c.bundle_id).where(table.c.claim.is_not(None))
        assert set(db.scalars(taken)) == {slow, other}


def test_a_crowded_worker_takes_one_job_of_each_other_bundle_and_the_rest_are_the_backlog(database):
    with database.connect() as db:
        slow, other = (bundles.ensure(db, team, "main") for team in ("slow", "other"))
        for bundle in (slow, slow, slow, other, other):
            jobs.add(db, Refresh(bundle, None))
        first = jobs.claim(db, ["refresh"], "worker", [], "first")
        taken = [jobs.claim(db, [], "worker", [], claim, crowded=["refresh"]) for claim in "ab"]
        assert [job and job.decode().bundle_id for job in taken] == [other, None]
        assert jobs.claim(db, [], "another", [], "c", crowded=["refresh"])
        jobs.add_again(db, first, 3600)
        ((waiting, running, seconds),) = jobs.backlog(db, current_time(db) + MINUTE).values()
        assert (waiting, running) == (2, 3) and 60 <= seconds < 3600
