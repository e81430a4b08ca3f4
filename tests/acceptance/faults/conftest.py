import pytest
from support.cluster import Cluster
from support.command import wait_for
from support.faults import LEASE, leader_pid


@pytest.fixture(scope="module")
def _shared_fault_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("faults"), lease=LEASE) as cluster:
        yield cluster


@pytest.fixture
def fault_cluster(_shared_fault_cluster):
    """A cluster whose one worker, w1, has two slots. A test may break what it then mends."""
    for name, service in _shared_fault_cluster.services.items():
        if name not in ("server", "coordinator", "w1") and service.exit_code is None:
            _shared_fault_cluster.retire(name)
    if _shared_fault_cluster.services["coordinator"].exit_code is not None:
        _shared_fault_cluster.start_coordinator()
    if (
        "w1" not in _shared_fault_cluster.services
        or _shared_fault_cluster.services["w1"].exit_code is not None
    ):
        _shared_fault_cluster.with_workers("w1", slots=2)
    wait_for(
        lambda: (
            leader_pid(_shared_fault_cluster) == _shared_fault_cluster.services["coordinator"].pid
        ),
        "it to lead",
    )
    _shared_fault_cluster.sql(
        "DELETE FROM coordinator_faults"
    )  # which health tells of for a minute
    _shared_fault_cluster.wait_until_healthy()
    return _shared_fault_cluster
