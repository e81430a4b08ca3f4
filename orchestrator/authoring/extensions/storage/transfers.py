"""Copying and moving objects and folders, within a store or between two, so that none is lost.

fsspec takes a name such as `orders[1].csv` for a pattern, deletes a source whatever became of its
copy, and cannot tell that two connections lead to one store.
"""

import glob
import os
import shutil
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

LOCAL = ("", "file", "local")

_Path = Any  # an `ObjectStoragePath`, whose module imports this one
_Options = Mapping[str, Any]


def copy(source: _Path, target: _Path, recursive: bool, options: _Options) -> None:
    is_far = not (source.samestore(target) or source.protocol in LOCAL or target.protocol in LOCAL)
    if is_far:
        _copy_between_remotes(source, target, options)
    elif _looks_like_a_pattern(source):
        _copy_by_name(source, _final_place(source, target), recursive, options)
    elif source.samestore(target):
        source.fs.copy(source.path, target.path, recursive=recursive, **options)
    elif source.protocol in LOCAL:
        target.fs.put(source.path, target.path, recursive=recursive, **options)
    else:
        source.fs.get(source.path, target.path, recursive=recursive, **options)


def move(source: _Path, target: _Path, recursive: bool, options: _Options) -> None:
    if options.get("maxdepth") is not None:
        raise ValueError("A move takes no maxdepth, as what lies deeper would be deleted.")
    if source.samestore(target) and (source.protocol in LOCAL or source.path == target.path):
        source.fs.move(source.path, target.path, recursive=recursive, **options)  # a mere rename
        return
    if _leads_into_itself(source, target, recursive):
        raise shutil.SameFileError(f"{source} cannot be moved onto or into itself, {target}.")
    if source.is_dir() and not recursive:
        raise IsADirectoryError(f"{source} is a folder. Move it with recursive=True.")
    if source.samestore(target) and source.key and not _looks_like_a_pattern(source):
        source.fs.move(source.path, target.path, recursive=recursive, **options)
    elif source.protocol in LOCAL or not source.exists():  # its `rm` takes the name as is meant
        copy(source, target, recursive, options)
        source.fs.rm(source.path, recursive=recursive)
    else:
        names = source.fs.find(source.path)  # and none that arrives meanwhile
        copy(source, target, recursive, options)
        for name in names:
            source.fs.rm_file(name)
        if source.key and source.exists() and not source.fs.find(source.path):  # never a bucket
            source.fs.rm(glob.escape(source.path), recursive=True)


def _leads_into_itself(source: _Path, target: _Path, recursive: bool) -> bool:
    """Whether deleting the source would delete its copy too."""
    if not source.exists():
        return recursive and source.samestore(target) and fnmatchcase(target.path, source.path)
    if not _place_of(_final_place(source, target)).startswith(_place_of(source)):
        return False
    if source.samestore(target):
        return True
    return any(_is_same(first, _at(target, first.path)) for first in _files_in(source)[:1])


def _copy_between_remotes(source: _Path, target: _Path, options: _Options) -> None:
    """In a folder, an object keeps its whole key, as in Airflow."""
    if not source.is_dir():
        _stream(source, target / source.key if _is_folder(target) else target, **options)
    elif target.is_file():
        raise ValueError(f"The folder {source} cannot be copied to the file {target}.")
    else:
        for file in _files_in(source, **options):
            _stream(file, target / file.key)


def _stream(source: _Path, target: _Path, **options: Any) -> None:
    _require_distinct(source, target)
    with source.open("rb") as reading, target.open("wb") as writing:
        shutil.copyfileobj(reading, writing, **options)


def _copy_by_name(source: _Path, target: _Path, recursive: bool, options: _Options) -> None:
    if not source.is_dir():
        _copy_file(source, target, options)
    elif recursive:
        others = {name: value for name, value in options.items() if name != "maxdepth"}
        for file in _files_in(source, maxdepth=options.get("maxdepth")):
            _copy_file(file, target / os.path.relpath(file.path, source.path), others)


def _copy_file(source: _Path, target: _Path, options: _Options) -> None:
    _require_distinct(source, target)
    if target.protocol in LOCAL:
        target.parent.mkdir(parents=True, exist_ok=True)
    if source.samestore(target):
        source.fs.cp_file(source.path, target.path, **options)
    elif source.protocol in LOCAL:
        target.fs.put_file(source.path, target.path, **options)
    else:
        source.fs.get_file(source.path, target.path, **options)


def _looks_like_a_pattern(path: _Path) -> bool:
    """Whether it is the name of something, in whose place fsspec would take others."""
    return glob.has_magic(path.path) and bool(path.exists())


def _require_distinct(source: _Path, target: _Path) -> None:
    if _is_same(source, target):
        raise shutil.SameFileError(f"{source} and {target} are the same file.")


def _is_same(one: _Path, other: _Path) -> bool:
    """Whether both name one object, perhaps through a link or two connections."""
    if one.protocol in LOCAL and other.protocol in LOCAL:
        return bool(other.exists()) and os.path.samefile(one.path, other.path)  # noqa: PTH121
    if one.path != other.path:
        return False
    for each in (one, other):
        each.fs.invalidate_cache()  # a listing describes an object in other terms
    if not other.exists():
        return False
    ours, theirs = one.fs.info(one.path), other.fs.info(other.path)
    return all(ours[fact] == theirs[fact] for fact in ours.keys() & theirs.keys())


def _is_folder(target: _Path) -> bool:
    return bool(not target.key or target.key.endswith("/") or target.is_dir())


def _final_place(source: _Path, target: _Path) -> _Path:
    return target / source.name if _is_folder(target) else target


def _place_of(path: _Path) -> str:
    """Its name without links, and with a final slash."""
    place: str = os.path.realpath(path.path) if path.protocol in LOCAL else path.path
    return f"{place.rstrip('/')}/"


def _files_in(folder: _Path, **options: Any) -> list[_Path]:
    """Without the empty objects that mark folders."""
    names = folder.fs.find(folder.path, **options)
    return [_at(folder, name) for name in names if not name.endswith("/")]


def _at(store: _Path, name: str) -> _Path:
    """The path of this name, in the store of another path."""
    return store.with_segments(f"{store.protocol}://{name}" if store.protocol else name)
