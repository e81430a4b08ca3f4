"""Moving objects loses none, whatever their names."""

import shutil

import pytest
from fsspec.implementations.memory import MemoryFileSystem
from support.command import write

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


class ListingInOtherTerms(MemoryFileSystem):
    """As s3fs does, it describes an object from a listing until its cache is dropped."""

    cachable = False
    has_listed = False

    def ls(self, *given, **named):
        self.has_listed = True
        return super().ls(*given, **named)

    def info(self, *given, **named):
        return super().info(*given, **named) | ({"created": 0} if self.has_listed else {})

    def invalidate_cache(self, path=None):
        self.has_listed = False


@pytest.fixture
def lake(monkeypatch):
    """One store, to which the connections `one` and `two` both lead."""
    monkeypatch.setattr(MemoryFileSystem, "store", {})
    monkeypatch.setattr(MemoryFileSystem, "pseudo_dirs", [""])
    for conn_id in ("one", "two"):
        store = filesystems.ObjectStore("memory", conn_id, ListingInOtherTerms())
        monkeypatch.setitem(filesystems.STORES, str(store), store)
    return MemoryFileSystem()


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *[("in/a.csv", "two@lake/in/a.csv"), ("in", "two@lake/in"), ("in", "two@lake/in/done")],
        *[("in/a.csv", "one@lake/in"), ("in", "one@lake"), ("in", "one@lake/in/done")],
        ("in/*", "one@lake/in/done"),
    ],
)
def test_nothing_is_moved_onto_itself_through_any_connection(lake, source, target):
    lake.pipe("/lake/in/a.csv", b"mug")
    assert list(ObjectStoragePath("memory://one@lake/in").iterdir())
    with pytest.raises(shutil.SameFileError):
        ObjectStoragePath(f"memory://one@lake/{source}").move(f"memory://{target}", True)
    assert lake.cat("/lake", recursive=True, on_error="omit") == {"/lake/in/a.csv": b"mug"}


def test_a_file_is_not_moved_onto_itself_through_a_link(tmp_path):
    file = write(tmp_path / "in" / "a[1].csv", "mug")
    (tmp_path / "link").symlink_to(file.parent)
    with pytest.raises(shutil.SameFileError):
        ObjectStoragePath(file).move(f"file://{tmp_path}/link/{file.name}")
    assert file.read_text() == "mug"


def test_a_move_is_not_cut_off_at_a_depth(lake, tmp_path):
    file = write(tmp_path / "deep" / "a.csv", "mug")
    with pytest.raises(ValueError, match="maxdepth"):
        ObjectStoragePath(tmp_path).move("memory://one@lake", recursive=True, maxdepth=1)
    assert file.exists()


@pytest.mark.parametrize("name", ["batch[1]", "plain"])
@pytest.mark.parametrize("target", ["file://{}/new", "memory://one@new", "memory://two@new"])
@pytest.mark.parametrize("source", ["file://{}/old", "memory://one@old"])
def test_moving_a_folder_takes_all_of_it_and_no_other(lake, tmp_path, source, target, name):
    old, new = (ObjectStoragePath(url.format(tmp_path)) for url in (source, target))
    for inner in (f"{name}/a", f"{name}/deep/b[2]", "batch1/other"):
        (old / inner).parent.mkdir(parents=True, exist_ok=True)
        (old / inner).write_text(inner.rpartition("/")[2])
    (old / name).move(new, recursive=True)

    def contents(folder):
        return sorted(folder.fs.cat_file(each) for each in folder.fs.find(folder.path))

    assert (contents(old), contents(new)) == ([b"other"], [b"a", b"b[2]"])
    assert not (old / name).exists()
