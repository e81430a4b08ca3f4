"""Listing and unpacking the files in a zip file, within limits. Any fault is an OSError."""

import errno
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.core import limits

_LARGEST_MEMBER = 20 * limits.MB
# Python imports from no others, and unpacks those with no bound on the result.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def names(archive: Path) -> list[str]:
    with faults_as_os_errors(), zipfile.ZipFile(archive) as files:
        return files.namelist()


def read(archive: str, name: str) -> bytes:
    """Raises KeyError if the zip file has no such name."""
    with faults_as_os_errors(), zipfile.ZipFile(archive) as files:
        return read_member(files, files.getinfo(name))


def read_member(files: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Unpack one file, and no more of it than the size that the zip file states."""
    if member.file_size > _LARGEST_MEMBER:
        raise OSError(errno.EFBIG, f"it is over {_LARGEST_MEMBER // limits.MB} MB")
    if member.flag_bits & 1:
        raise OSError(errno.EACCES, "it is encrypted")
    if member.compress_type not in _METHODS:
        raise OSError(errno.EIO, "it is compressed by another method than Deflate")
    with faults_as_os_errors(), files.open(member) as file:
        return file.read(member.file_size + 1)  # `read()` would unpack all, and then cut it


@contextmanager
def faults_as_os_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError, ValueError) as error:
        raise OSError(errno.EIO, f"the zip file cannot be unpacked ({error})") from None
