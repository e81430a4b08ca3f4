"""Reading DAG files that lie in a zip file, by paths such as `team.zip/etl.py`.

Any fault is an OSError. Each fork server holds this module, so `zipfile` is imported when needed.
"""

import errno
import os
from pathlib import Path

_MOST_AT_THE_TOP = 1000


def archive_of(path: str | os.PathLike[str]) -> str | None:
    """The zip file that holds a path, if one does."""
    before, found, _ = os.fspath(path).rpartition(".zip/")
    return archive if found and Path(archive := f"{before}.zip").is_file() else None


def python_files(archive: Path) -> list[Path]:
    """The Python files in a zip file, at any depth."""
    from orchestrator.bundle import zip_members

    names = sorted({name for name in zip_members.names(archive) if name.endswith(".py")})
    if sum("/" not in name for name in names) > _MOST_AT_THE_TOP:
        raise OSError(errno.E2BIG, f"it has over {_MOST_AT_THE_TOP:,} Python files at its top")
    paths = map(Path, names)
    return [archive / path for path in paths if not path.is_absolute() and ".." not in path.parts]


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read a file, in a zip file or not."""
    if (archive := archive_of(path)) is None:
        return Path(path).read_bytes()
    from orchestrator.bundle import zip_members

    try:
        return zip_members.read(archive, os.path.relpath(path, archive))
    except KeyError:
        raise FileNotFoundError(errno.ENOENT, "the zip file does not hold it", path) from None
