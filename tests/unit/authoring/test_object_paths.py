"""Moving objects loses none, whatever their names."""

import shutil

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from orchestrator.authoring.extensions.storage import filesystems
from orchestrator.authoring.extensions.storage.path import ObjectStoragePath


@pytest.mark.parametrize("url", ["s3://lake/in/a#1?.csv", "s3://aws@lake/in/a#1?.csv"])
def test_a_key_is_whole(url):
    assert ObjectStoragePath(url).key == "in/a#1?.csv"


def test_a_name_with_brackets_is_no_pattern(tmp_path):
    for name in ("a[1].csv", "a1.csv"):
        (tmp_path / name).write_text(name)
    ObjectStoragePath(tmp_path / "a[1].csv").move(ObjectStoragePath(tmp_path / "b.csv"))
    found = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert found == {"a1.csv": "a1.csv", "b.csv": "a[1].csv"}


def test_an_object_is_not_moved_onto_itself_through_another_connection(monkeypatch):
    for conn_id in ("one", "two"):
        store = filesystems.ObjectStore("memory", conn_id, MemoryFileSystem())
        monkeypatch.setitem(filesystems.STORES, str(store), store)
    (path := ObjectStoragePath("memory://one@lake/orders.csv")).write_text("mug")
    with pytest.raises(shutil.SameFileError):
        path.move("memory://two@lake/orders.csv")
    assert path.read_text() == "mug"
