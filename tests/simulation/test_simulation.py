import pytest
import sqlalchemy as sa
from sim_world import Broken
from simulate import simulate

from orchestrator.coordinator import recovery
from orchestrator.core import liveness
from orchestrator.store import attempts
from orchestrator.store.tables import instances
from workers import lease

SEEDS = range(150)


def test_the_promises_hold():
    assert sum(map(len, simulate(SEEDS))) > 3 * len(SEEDS)


def test_a_seed_always_does_the_same():
    assert simulate(range(10)) == simulate(range(10))


def test_it_notices_a_claim_that_checks_no_token(monkeypatch):
    claim = attempts.claim

    def any_message_will_do(db, instance_id, token, **who):
        offered = {"state": "queued", "token": token}
        db.execute(sa.update(instances).where(instances.c.id == instance_id).values(offered))
        return claim(db, instance_id, token, **who)

    monkeypatch.setattr(attempts, "claim", any_message_will_do)
    with pytest.raises(Broken, match=r"promise [23]"):
        simulate(SEEDS)


def test_it_notices_a_report_that_checks_no_token(monkeypatch):
    report = attempts.report

    def any_worker_will_do(db, claim, *arguments, **options):
        ours = {"state": "running", "claim": claim.claim}
        db.execute(sa.update(instances).where(instances.c.id == claim.instance_id).values(ours))
        return report(db, claim, *arguments, **options)

    monkeypatch.setattr(attempts, "report", any_worker_will_do)
    with pytest.raises(Broken, match=r"promise [23]"):
        simulate(SEEDS)


def test_it_notices_that_nothing_is_published_again(monkeypatch):
    monkeypatch.setattr(recovery, "republish", lambda *_: None)
    with pytest.raises(Broken, match="promise 1"):
        simulate(SEEDS)


def test_it_notices_a_guard_that_kills_too_late(monkeypatch):
    monkeypatch.setattr(lease, "SELF_FENCE", 4 * liveness.SELF_FENCE)
    with pytest.raises(Broken, match="promise 3"):
        simulate(range(2000))
