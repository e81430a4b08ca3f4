import sqlalchemy as sa
from sim_world import Broken, FlakyDatabase
from simulate import simulate
from support.stepped_side_work import treat_as_large

from orchestrator.coordinator import recovery
from orchestrator.core.run_commands import teardowns
from orchestrator.protocol.cluster.holds import AttemptHold
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import receipts
from orchestrator.store.db.columns import NOW
from orchestrator.store.db.tables.history import instances
from orchestrator.store.runs import attempts
from workers import lease

SEEDS = range(100)


def test_the_promises_hold():
    assert sum(map(len, simulate(SEEDS))) > 3 * len(SEEDS)


def test_they_hold_for_runs_that_are_worked_on_beside_the_steps(monkeypatch):
    treat_as_large(monkeypatch, 2)
    simulate(range(15))


def test_a_seed_always_does_the_same():
    assert simulate(range(10)) == simulate(range(10))


def breaks(promise, likeliest=0):
    """Whether any seed shows it. With a part missing, some seeds break other promises first."""
    database = FlakyDatabase()
    for seed in (likeliest, *range(1000)):
        try:
            simulate([seed], database)
        except Broken as broken:
            if f"{promise}: " in str(broken).partition(": ")[2]:
                return True
    return False


def unfenced(*also):
    """An UPDATE that takes the fence's parameters, and checks only the id."""
    unchecked = (sa.bindparam(name, type_=sa.Text).is_not(None) for name in also)
    return sa.update(instances).where(instances.c.id == sa.bindparam("row_id"), *unchecked)


def test_it_notices_a_claim_that_checks_no_token(monkeypatch):
    claim = unfenced("offered", "claimant").values(
        state="running", tries=instances.c.tries + 1, started_at=NOW
    )
    monkeypatch.setattr(attempts, "_CLAIM", claim.returning(*attempts._CLAIM_COLUMNS))
    assert breaks(3)


def test_it_notices_a_report_that_checks_no_token(monkeypatch):
    monkeypatch.setattr(attempts, "_REPORT", unfenced("held").values(ended_at=NOW))
    unchecked = (sa.bindparam(name, type_=sa.Text).is_not(None) for name in ("held", "holder"))
    mine = sa.select(*attempts._CLAIM_COLUMNS).where(instances.c.id == sa.bindparam("row_id"))
    monkeypatch.setattr(attempts, "_MINE_LOCKED", mine.where(*unchecked))
    assert breaks(2, likeliest=246)


def test_it_notices_a_late_copy_of_a_write_that_is_done_again(monkeypatch):
    monkeypatch.setattr(receipts, "issue", lambda *_: True)
    assert breaks(2)


def test_it_notices_a_late_copy_of_a_claim_that_frees_a_living_attempt(monkeypatch):
    real_claim = attempts.claim

    def claim(db, instance_id, token, **who):
        hold = AttemptHold(instance_id, 0, who["claim"])
        if stored := attempts.held(db, hold, who["worker_id"]):
            attempts.release(db, stored)
        return real_claim(db, instance_id, token, **who)

    monkeypatch.setattr(attempts, "claim", claim)
    assert breaks(3, likeliest=53)


def test_it_notices_that_nothing_is_published_again(monkeypatch):
    monkeypatch.setattr(recovery, "republish", lambda *_: None)
    assert breaks(1)


def test_it_notices_a_guard_that_kills_too_late(monkeypatch):
    monkeypatch.setattr(lease, "SELF_FENCE", 3)
    assert breaks(3)


def test_it_notices_a_pause_that_holds_nothing(monkeypatch):
    monkeypatch.setattr(dags, "_PAUSE", dags._CHANGE.values(paused=False))
    assert breaks("pause")


def test_it_notices_a_cancel_that_drops_the_teardown(monkeypatch):
    monkeypatch.setattr(teardowns, "owed", lambda *_: [])
    assert breaks("cancel")


def test_it_notices_a_try_that_an_unwell_worker_spends(monkeypatch):
    give_back = attempts.give_back
    monkeypatch.setattr(
        attempts, "give_back", lambda db, claim: give_back(db, claim._replace(reschedules=1))
    )
    assert breaks("unwell")
