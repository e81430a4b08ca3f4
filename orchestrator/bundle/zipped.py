"""Reading DAG files that lie in a zip file, by paths such as `team.zip/etl.py`."""

import errno
import os
import zipfile
import zlib
from pathlib import Path

from orchestrator.core import limits

_LARGEST_MEMBER = 20 * limits.MB


def archive_of(path: str | os.PathLike[str]) -> str | None:
    """The zip file that holds a path, if one does."""
    before, found, _ = os.fspath(path).rpartition(".zip/")
    return archive if found and Path(archive := f"{before}.zip").is_file() else None


def python_files(archive: Path) -> list[Path]:
    """The Python files in a zip file. There are none if it is no zip file after all."""
    try:
        with zipfile.ZipFile(archive) as files:
            names = sorted(set(files.namelist()))
    except (zipfile.BadZipFile, OSError):
        return []
    paths = (Path(name) for name in names if name.endswith(".py"))
    return [archive / path for path in paths if not path.is_absolute() and ".." not in path.parts]


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read a file, in a zip file or not. Any fault is an OSError."""
    if (archive := archive_of(path)) is None:
        return Path(path).read_bytes()
    try:
        with zipfile.ZipFile(archive) as files:
            member = files.getinfo(os.path.relpath(path, archive))
            if member.file_size > _LARGEST_MEMBER:
                raise OSError(errno.EFBIG, f"it is over {_LARGEST_MEMBER // limits.MB} MB")
            if member.flag_bits & 1:
                raise OSError(errno.EACCES, "it is encrypted")
            return files.read(member)
    except KeyError:
        raise FileNotFoundError(errno.ENOENT, "the zip file does not hold it", path) from None
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, EOFError) as error:
        raise OSError(errno.EIO, f"the zip file cannot be unpacked ({error})") from None
