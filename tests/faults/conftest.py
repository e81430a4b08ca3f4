import pytest
from support.cluster import Cluster
from support.command import wait_for
from support.faults import LEASE, leader_pid


@pytest.fixture(scope="module")
def _sturdy(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("faults"), lease=LEASE) as cluster:
        yield cluster


@pytest.fixture
def sturdy(_sturdy):
    """A cluster whose one worker, w1, has two slots. A test may break what it then mends."""
    for name, service in _sturdy.services.items():
        if name not in ("server", "coordinator", "w1") and service.exit_code is None:
            _sturdy.retire(name)
    if _sturdy.services["coordinator"].exit_code is not None:
        _sturdy.start_coordinator()
    if "w1" not in _sturdy.services or _sturdy.services["w1"].exit_code is not None:
        _sturdy.with_workers("w1", slots=2)
    wait_for(lambda: leader_pid(_sturdy) == _sturdy.services["coordinator"].pid, "it to lead")
    _sturdy.wait_until_healthy()
    return _sturdy
