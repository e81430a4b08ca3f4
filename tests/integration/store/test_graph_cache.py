"""The cache of graphs has room for many small ones, and for a fair number of any size."""

import pytest
from support.specs import dag, task

from orchestrator.store.bundles import dags
from orchestrator.store.bundles.graph_cache import GraphCache


@pytest.mark.parametrize(("tasks", "kept"), [(1, 2500), (300, 256)])
def test_the_graphs_that_were_used_last_are_not_read_again(monkeypatch, tasks, kept):
    spec, reads = dag(*(task(f"t{number}") for number in range(tasks))), []
    monkeypatch.setattr(dags, "spec", lambda db, pk: reads.append(pk) or spec)
    cache = GraphCache()
    for pk in range(2 * kept):
        cache.get(None, pk)
    reads.clear()
    for pk in (*range(kept, 2 * kept), 0):
        cache.get(None, pk)
    assert reads == [0]
