"""When a worker deletes its copy of a version, and when it must not."""

import hashlib
import os
import time

import pytest

from orchestrator.bundle.pack import pack
from orchestrator.protocol.cluster.bundles import BundleCode, BundleNeeds, DownloadBundle
from orchestrator.runtime import bundle
from orchestrator.supervision.cluster_client import ClusterClient, log_url_on
from workers.bundles.bundle_cache import BundleCache


class Gateway:
    """Has one bundle, and says of it what the test has set."""

    def __init__(self, folder):
        (file := folder / "dags" / "etl.py").parent.mkdir()
        file.write_text("A = 1")
        self._archive = pack([file], folder)
        self.code = BundleCode(hashlib.sha256(self._archive).hexdigest(), "dags", ".", None)
        self.needs = BundleNeeds(set(), set())

    def send(self, requests):
        return [self._archive if isinstance(r, DownloadBundle) else self.needs for r in requests]


@pytest.fixture
def gateway(tmp_path):
    return Gateway(tmp_path)


@pytest.fixture
def new_cache(gateway, tmp_path):
    cluster = ClusterClient(gateway, log_url_on(""))
    return lambda: BundleCache(cluster, tmp_path / "bundles", tmp_path / "bytecode")


def free_later(cache):
    cache.free_unneeded(time.monotonic() + 10)


def test_a_copy_goes_with_its_bytecode_once_nothing_needs_it(
    gateway, new_cache, tmp_path, monkeypatch
):
    cache, digests = new_cache(), {gateway.code.digest}
    file = cache.root_of(gateway.code) / "etl.py"
    monkeypatch.setattr(bundle, "_BYTECODE_FOLDER", str(tmp_path / "bytecode"))
    for path in (file, tmp_path / "dags" / "etl.py"):
        bundle.CachingLoader("etl", str(path)).get_code("etl")
    file.write_text("written by a task")

    cache.free_unneeded(time.monotonic())  # it may have been claimed since the question
    for gateway.needs in (BundleNeeds(digests, set()), BundleNeeds(set(), digests)):
        free_later(cache)
    assert file.read_text() == "written by a task"

    gateway.needs = BundleNeeds(set(), set())
    free_later(cache)
    assert not list((tmp_path / "bundles").iterdir())
    assert len(list((tmp_path / "bytecode").iterdir())) == 1
    assert cache.root_of(gateway.code) == file.parent and file.read_text() == "A = 1"


def test_a_copy_stays_while_another_worker_with_the_same_folder_uses_it(gateway, new_cache):
    busy, idle = new_cache(), new_cache()
    root = busy.root_of(gateway.code)
    free_later(idle)
    assert root.exists()
    free_later(busy)
    assert not root.exists()


def test_a_current_version_goes_after_a_month_without_use(gateway, new_cache):
    cache, gateway.needs = new_cache(), BundleNeeds(set(), {gateway.code.digest})
    root = cache.root_of(gateway.code)
    os.utime(root.parent / ".used", (1, 1))
    free_later(cache)
    assert not root.exists()
