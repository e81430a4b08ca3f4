"""Packs a bundle's files into a zip file, so that the same files always give the same bytes."""

import io
import os
import stat
import zipfile
from collections.abc import Sequence
from pathlib import Path

from orchestrator.bundle.unpack import check_size, check_totals
from orchestrator.core import limits
from orchestrator.core.errors import BadInput, TooLarge


def check_limits(files: Sequence[Path], base: Path) -> None:
    """Raise what `pack` would for too many or too large files, without packing a small bundle."""
    size = sum(file.stat().st_size for file in files)
    check_totals(len(files), size)
    if size > limits.BUNDLE_BYTES:
        pack(files, base)


def pack(files: Sequence[Path], base: Path) -> bytes:
    """Return the zip file, in which the paths start from `base`."""
    buffer = io.BytesIO()
    try:
        check_totals(len(files), sum(file.stat().st_size for file in files))
        with zipfile.ZipFile(buffer, "w") as archive:
            for file in files:
                member = zipfile.ZipInfo(file.relative_to(base).as_posix())
                runnable = file.stat().st_mode & stat.S_IXUSR
                member.external_attr = (stat.S_IFREG | (0o755 if runnable else 0o644)) << 16
                archive.writestr(member, file.read_bytes(), zipfile.ZIP_DEFLATED)
                check_size(buffer.tell())
    except TooLarge as error:
        largest = max(files, key=lambda file: file.stat().st_size)
        raise TooLarge(f"{error} Its largest file is {largest}.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {error.filename}: {error.strerror}.") from None
    except UnicodeEncodeError as error:
        raise BadInput(f"The name {os.fsencode(error.object)!r} is not UTF-8.") from None
    return buffer.getvalue()
