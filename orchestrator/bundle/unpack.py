"""Checks and unpacks the zip file of a bundle, which someone else may have made."""

import io
import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, TooLarge

_DIRECTORY_ENTRY = b"PK\x01\x02"
_LONGEST_NAME = 255
_LONGEST_PATH = 1024
_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    RuntimeError,
    ValueError,
)


def check_path(path: str) -> PurePosixPath:
    """Return the path, or raise BadInput if it could leave the bundle or is too long."""
    parts = path.split("/")
    if path.startswith("/") or {"..", ".", ""} & set(parts) or "\0" in path:
        raise BadInput(f"The path {path[:200]!r} must be relative, and stay inside the bundle.")
    encoded = [part.encode(errors="replace") for part in parts]
    if max(map(len, encoded)) > _LONGEST_NAME or sum(map(len, encoded)) > _LONGEST_PATH:
        raise BadInput(f"The path {path[:200]!r} is too long.")
    return PurePosixPath(path)


def check_totals(files: int, size: int) -> None:
    """Raise TooLarge for too many files, or too many bytes once unpacked."""
    if files > limits.BUNDLE_FILES:
        raise TooLarge(f"The bundle has more than {limits.BUNDLE_FILES:,} files.")
    if size > limits.BUNDLE_UNPACKED_BYTES:
        most = limits.BUNDLE_UNPACKED_BYTES // limits.MB
        raise TooLarge(f"The bundle's files hold more than {most} MB.")


def check_size(size: int) -> None:
    """Raise TooLarge if the zip file itself is too large."""
    if size > limits.BUNDLE_BYTES:
        raise TooLarge(f"The packed bundle is larger than {limits.BUNDLE_BYTES // limits.MB} MB.")


def inspect(data: bytes) -> set[PurePosixPath]:
    """Return every file and folder in it. Raise BadInput unless it is whole, safe and in limits."""
    try:
        with _open(data) as archive:
            files = {check_path(member.filename) for member in _members(archive)}
            folders = {folder for file in files for folder in file.parents}
            if clash := files & folders:
                raise BadInput(f"{str(min(clash))!r} is both a file and a folder in the bundle.")
            if damaged := archive.testzip():
                raise BadInput(f"{damaged!r} is damaged in the bundle.")
    except _UNREADABLE as error:
        raise BadInput(f"The bundle is not a readable zip file: {error}.") from None
    return files | folders


def unpack(data: bytes, folder: Path) -> None:
    """Write the bundle's files into the folder, with no links and no path that leaves it."""
    with _open(data) as archive:
        for member in _members(archive):
            path = folder / check_path(member.filename)
            path.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
            if member.external_attr >> 16 & stat.S_IXUSR:
                path.chmod(0o755)


def _open(data: bytes) -> zipfile.ZipFile:
    check_size(len(data))
    # Before the directory is parsed, which a million entries would make slow.
    check_totals(data.count(_DIRECTORY_ENTRY) // 4, 0)
    return zipfile.ZipFile(io.BytesIO(data))


def _members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    # A member is never read past the size that it declares.
    check_totals(len(archive.infolist()), sum(member.file_size for member in members))
    for member in members:
        if stat.S_ISLNK(member.external_attr >> 16):
            raise BadInput(f"{member.filename[:200]!r} is a link; a bundle holds only files.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadInput(f"{member.filename[:200]!r} must be stored or deflated.")
    return members
