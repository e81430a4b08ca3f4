from contextlib import ExitStack

import pytest
from support.cluster import Cluster
from support.command import Command


@pytest.fixture(scope="session")
def orchestrator(tmp_path_factory):
    """The command line, with no cluster and a home of its own."""
    return Command(ORCHESTRATOR_HOME=tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two workers of four slots. Tests share it, so they break nothing and use ids of their own."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as shared:
        yield shared.with_workers("w1", "w2")


@pytest.fixture
def new_cluster(tmp_path):
    """Makes a cluster without workers, for a test to break."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Cluster(tmp_path / "cluster", **options))
