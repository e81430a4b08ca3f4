import pytest

from orchestrator.core.scheduling.worker_health import BrokerHeartbeats, Liveness, StoredHeartbeat


def first_lost(in_database, in_broker, *, looks=range(200)):
    """Each gives the worker's count of beats at a second; the broker's is None while unreadable."""
    liveness = Liveness()
    for second in looks:
        count = in_broker(second)
        beats = None if count is None else BrokerHeartbeats(second, {"w": count})
        if liveness.lost(second, [StoredHeartbeat("w", in_database(second), 30)], beats):
            return second
    return None


def beating(second):
    return second // 3


def until(last):
    return lambda second: beating(min(second, last))


def test_a_worker_silent_in_both_stores_is_lost_after_one_lease():
    assert first_lost(until(30), until(30)) == 61


@pytest.mark.parametrize("stores", [(beating, until(9)), (until(9), beating)])
def test_a_beat_in_either_store_keeps_it(stores):
    assert first_lost(*stores) is None


def test_beats_in_the_broker_alone_keep_it_no_longer_than_it_would_send_them():
    assert first_lost(until(9), beating, looks=range(1000)) == 9 + 21 * 30 + 31


def test_nobody_is_lost_while_the_broker_cannot_be_read_nor_for_a_lease_after():
    assert first_lost(until(9), lambda second: None if 20 <= second < 100 else 0) == 131


def test_a_coordinator_that_was_not_looking_starts_the_lease_again():
    assert first_lost(until(9), until(9), looks=[*range(20), *range(100, 200)]) == 131
