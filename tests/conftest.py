import signal
from contextlib import ExitStack

import pytest
from support.cluster import Cluster
from support.command import Command
from support.probe_bundle import ProbeBundle
from support.project_folder import ProjectFolder


@pytest.fixture(scope="session", autouse=True)
def _signals_reach_children():
    """Under nohup or `&` these are ignored, which children inherit. A handler they do not."""
    for number in (signal.SIGHUP, signal.SIGINT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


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


@pytest.fixture
def probe(tmp_path):
    """Whatever happens in a test, no two tries of one task may be alive at once."""
    made = ProbeBundle(tmp_path / "probe")
    yield made
    made.release()
    assert not made.journal("overlap")


@pytest.fixture(scope="session")
def new_folder(tmp_path_factory, orchestrator):
    return lambda files: ProjectFolder(tmp_path_factory.mktemp("project"), files, orchestrator)
