"""Copying and moving objects and folders, within a store or between two, so that none is lost.

fsspec takes a name such as `orders[1].csv` for a pattern, and cannot tell that two connections
lead to one store.
"""

import glob
import os
import shutil
from collections.abc import Mapping
from typing import Any

LOCAL = ("", "file", "local")

_Path = Any  # an `ObjectStoragePath`, whose module imports this one


def copy(source: _Path, target: _Path, recursive: bool, options: Mapping[str, Any]) -> None:
    is_far = not (source.samestore(target) or source.protocol in LOCAL or target.protocol in LOCAL)
    if is_far:
        _copy_between_remotes(source, target, options)
    elif _looks_like_a_pattern(source):
        _copy_by_name(source, target / source.name if target.is_dir() else target, recursive)
    elif source.samestore(target):
        source.fs.copy(source.path, target.path, recursive=recursive, **options)
    elif source.protocol in LOCAL:
        target.fs.put(source.path, target.path, recursive=recursive, **options)
    else:
        source.fs.get(source.path, target.path, recursive=recursive, **options)


def move(source: _Path, target: _Path, recursive: bool, options: Mapping[str, Any]) -> None:
    if source.samestore(target) and not _looks_like_a_pattern(source):
        source.fs.move(source.path, target.path, recursive=recursive, **options)
    elif source.is_dir():
        if not recursive:
            raise IsADirectoryError(f"{source} is a folder. Move it with recursive=True.")
        _move_folder(source, target, options)
    elif source.exists():
        copy(source, target, recursive, options)
        source.fs.rm_file(source.path)
    else:  # it may be meant as a pattern
        copy(source, target, recursive, options)
        source.fs.rm(source.path, recursive=recursive)


def _move_folder(source: _Path, target: _Path, options: Mapping[str, Any]) -> None:
    files = _files_in(source)
    is_below = f"{_place_of(target)}/".startswith(f"{_place_of(source)}/")
    if is_below and files and _is_same(files[0], _at(target, files[0].path)):
        raise shutil.SameFileError(f"The folder {source} cannot be moved into itself, {target}.")
    copy(source, target, True, options)
    if source.protocol in LOCAL:  # which takes no patterns, and follows no link
        source.fs.rm(source.path, recursive=True)
        return
    for file in files:  # and none that has arrived meanwhile
        source.fs.rm_file(file.path)
    if source.exists() and not _files_in(source):
        source.fs.rm(glob.escape(source.path), recursive=True)


def _copy_between_remotes(source: _Path, target: _Path, options: Mapping[str, Any]) -> None:
    """In a folder, an object keeps its whole key, as in Airflow."""
    if not source.is_dir():
        is_folder = not target.key or target.key.endswith("/") or target.is_dir()
        _stream(source, target / source.key if is_folder else target, **options)
    elif target.is_file():
        raise ValueError(f"The folder {source} cannot be copied to the file {target}.")
    else:
        for file in _files_in(source, **options):
            _stream(file, target / file.key)


def _copy_by_name(source: _Path, target: _Path, recursive: bool) -> None:
    if not source.is_dir():
        _stream(source, target)
    elif recursive:
        for file in _files_in(source):
            _stream(file, target / os.path.relpath(file.path, source.path))


def _stream(source: _Path, target: _Path, **options: Any) -> None:
    if _is_same(source, target):
        raise shutil.SameFileError(f"{source} and {target} are the same file.")
    if target.protocol in LOCAL:
        target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as reading, target.open("wb") as writing:
        shutil.copyfileobj(reading, writing, **options)


def _looks_like_a_pattern(path: _Path) -> bool:
    """Whether it is the name of something, in whose place fsspec would take others."""
    return glob.has_magic(path.path) and bool(path.exists())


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


def _place_of(path: _Path) -> str:
    place: str = os.path.realpath(path.path) if path.protocol in LOCAL else path.path
    return place.rstrip("/")


def _files_in(folder: _Path, **options: Any) -> list[_Path]:
    return [_at(folder, name) for name in folder.fs.find(folder.path, **options)]


def _at(store: _Path, name: str) -> _Path:
    """The path of this name, in the store of another path."""
    return store.with_segments(f"{store.protocol}://{name}" if store.protocol else name)
