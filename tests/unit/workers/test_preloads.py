"""Which fork server is forked from which."""

import random

import pytest

from orchestrator.core.spec.dag import Dialect, DialectChoice
from orchestrator.protocol.jobs import Source
from workers.sandbox.preloads import Preload

NAMES = ["pandas", "numpy", "boto3", "yaml", "requests", "csv", "orchestrator.operators.sql"]


def ancestors(preload, others):
    while parents := preload.parents(others):
        yield (preload := parents[0])


@pytest.mark.parametrize("seed", range(50))
def test_a_parent_has_fewer_libraries_than_its_child_and_none_that_it_lacks(seed):
    draw = random.Random(seed)
    servers = [Preload(libraries=tuple(draw.sample(NAMES, draw.randint(1, 6)))) for _ in range(8)]
    for child in list(servers):
        for parent in ancestors(child, servers):
            assert parent.libraries == tuple(n for n in child.libraries if n in parent.libraries)
            assert len(parent.libraries) < len(child.libraries)
            servers.append(child := parent)
        assert child == Preload()


def test_files_that_differ_around_one_library_meet_at_its_server():
    files = [Preload(libraries=(f"a{n}", "pandas", f"z{n % 3}", "csv")) for n in range(40)]
    assert {list(ancestors(file, files))[-2].libraries for file in files} == {("pandas",)}


@pytest.mark.parametrize("library", ["pandas", "airflow.providers.http", "csv", "pendulum"])
def test_no_load_is_tried_for_sharing_beside_a_library_that_a_trial_cannot_watch(library):
    source = Source("/bundle", "dag.py", DialectChoice(Dialect.AIRFLOW_3, ""))
    file = Preload(libraries=(library,), source=source, root=source.root)
    assert (file in file.choices()) == (library in ("csv", "pendulum"))


def test_files_of_another_environment_have_no_say():
    file, other = Preload(libraries=("pandas", "yaml")), Preload("elsewhere", ("pandas",))
    assert file.parents([file, other]) == [Preload()]
