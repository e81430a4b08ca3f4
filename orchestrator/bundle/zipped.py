"""Reading DAG files that lie in a zip file, by paths such as `team.zip/etl.py`.

Any fault is an OSError.
"""

import errno
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from orchestrator.core import limits

_LARGEST_MEMBER = 20 * limits.MB
_MOST_AT_THE_TOP = 1000
# Python imports from no others, and unpacks those with no bound on the result.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


def archive_of(path: str | os.PathLike[str]) -> str | None:
    """The zip file that holds a path, if one does."""
    before, found, _ = os.fspath(path).rpartition(".zip/")
    return archive if found and Path(archive := f"{before}.zip").is_file() else None


def python_files(archive: Path) -> list[Path]:
    """The Python files in a zip file, at any depth."""
    with faults_as_os_errors(), zipfile.ZipFile(archive) as files:
        names = sorted({name for name in files.namelist() if name.endswith(".py")})
    if sum("/" not in name for name in names) > _MOST_AT_THE_TOP:
        raise OSError(errno.E2BIG, f"it has over {_MOST_AT_THE_TOP:,} Python files at its top")
    paths = map(Path, names)
    return [archive / path for path in paths if not path.is_absolute() and ".." not in path.parts]


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read a file, in a zip file or not."""
    if (archive := archive_of(path)) is None:
        return Path(path).read_bytes()
    try:
        with faults_as_os_errors(), zipfile.ZipFile(archive) as files:
            return read_member(files, files.getinfo(os.path.relpath(path, archive)))
    except KeyError:
        raise FileNotFoundError(errno.ENOENT, "the zip file does not hold it", path) from None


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
