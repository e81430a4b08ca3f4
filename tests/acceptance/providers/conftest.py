import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def environments():
    """Bundles' environments are kept between test runs, since they take a while to build."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    (folder := cache / "orchestrator-tests" / "environments").mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def keep_environments(environments):
    """Makes an ORCHESTRATOR_HOME use the kept ones."""

    def link(home):
        (home / "cache").mkdir(parents=True)
        (home / "cache" / "environments").symlink_to(environments)
        return home

    return link
