import time

import pytest
from support.command import wait_for

from orchestrator.core.errors import Unreachable
from orchestrator.standalone.child_process import ChildProcess, StopPolicy
from orchestrator.standalone.restarts import RestartingService


@pytest.fixture
def crashing(tmp_path):
    command = ["/bin/sh", "-c", "echo out of cheese; exit 7"]
    return lambda: ChildProcess(
        "crashing", command, logs=tmp_path, environment={}, stopping=StopPolicy()
    )


def restart_after_its_death(service, *, at):
    """Returns how many whole seconds later the service was started again."""
    dead = service.child
    wait_for(lambda: dead.exit_code is not None)
    service.poll(at)
    for waited in range(60):
        service.poll(at + waited)
        if service.child is not dead:
            return waited
    raise AssertionError("never restarted")


def test_a_service_that_keeps_dying_waits_ever_longer_and_is_then_given_up(crashing):
    reports = []
    service = RestartingService(crashing, reports.append)
    pauses = [restart_after_its_death(service, at=time.monotonic()) for _ in range(4)]
    assert pauses == [0, 1, 2, 4]
    assert "crashing stopped (exit code 7)" in reports[0]
    with pytest.raises(Unreachable, match=r"(?s)keeps stopping.*out of cheese"):
        restart_after_its_death(service, at=time.monotonic())


def test_a_worker_that_was_asked_to_drain_is_replaced_however_often(tmp_path):
    def drained():
        return ChildProcess(
            "worker", ["true"], logs=tmp_path, environment={}, stopping=StopPolicy()
        )

    service = RestartingService(drained, print, can_drain=True)
    pauses = [restart_after_its_death(service, at=time.monotonic()) for _ in range(8)]
    service.child.stop()
    assert pauses == [0] * 8


def test_a_service_that_dies_once_an_hour_is_always_restarted_at_once(crashing):
    service = RestartingService(crashing, print)
    pauses = [restart_after_its_death(service, at=time.monotonic() + 3600) for _ in range(8)]
    service.child.stop()
    assert pauses == [0] * 8
