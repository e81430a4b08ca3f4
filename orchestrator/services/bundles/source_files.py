"""The files of a bundle's version, and which of them a person is shown."""

import io
import re
import zipfile
from collections.abc import Iterator, Set
from contextlib import suppress
from enum import Enum, auto
from pathlib import PurePosixPath

import sqlalchemy as sa

from orchestrator.bundle import zip_members
from orchestrator.core.connections import secret_files
from orchestrator.core.reporting.line_diff import lines_of
from orchestrator.store.bundles import archives
from orchestrator.store.bundles.records import Version

_DAG_CODE = (".py", ".sql")
# Any other file may hold data or settings, which not every reader of a DAG should see.
_SCRIPTS = re.compile(
    r".*\.(sh|bash|zsh|ksh|ps1|r|rb|pl|js|scala|java|hql|pig|md|rst)"
    r"|(requirements|constraints).*\.(txt|in)|dockerfile|makefile|\.airflowignore",
    re.IGNORECASE,
)
_LARGEST_FILE = 500_000
_ZIPS_BYTES = 10_000_000  # together, as they are all held in memory


class Kind(Enum):
    """What a file is, which decides who is shown it."""

    CODE = auto()
    SCRIPT = auto()
    DATA = auto()


def kind_of(name: str) -> Kind:
    if name.endswith(_DAG_CODE):
        return Kind.CODE
    return Kind.SCRIPT if _SCRIPTS.fullmatch(PurePosixPath(name).name) else Kind.DATA


class Withheld(Exception):
    """A file's text is not shown. The message says why, as a sentence."""


class SourceFiles:
    """The files of one version, or `only` some, by their path from its root."""

    def __init__(
        self, db: sa.Connection, version: Version, only: Set[str] | None, *, with_data: bool
    ) -> None:
        archive = zipfile.ZipFile(io.BytesIO(archives.get(db, version.code.digest)))
        self._team, self._with_data = version.team, with_data
        self._members = {
            name.removeprefix(f"{version.code.root}/"): (holder, member)
            for name, holder, member in _with_zipped_dags(archive)
            if not member.is_dir()
        }
        self.bytes_read = 0
        self.is_whole = only is None
        if only is not None:
            self._members = {name: self._members[name] for name in self._members.keys() & only}
        self.checksums = {
            name: (member.CRC, member.file_size)
            for name, (_, member) in sorted(self._members.items())
        }

    def text(self, name: str) -> str:
        """The file's text as it is shown, or none if there is no such file. Raises Withheld."""
        return "".join(f"{shown(name, line)}\n" for line in lines_of(self.unmasked(name)))

    def unmasked(self, name: str) -> str:
        """The same, before `shown` has hidden the passwords in a script."""
        if name not in self._members:
            return ""
        holder, member = self._members[name]
        is_script, is_data = (kind_of(name) is kind for kind in (Kind.SCRIPT, Kind.DATA))
        if is_data and not self._with_data:
            raise Withheld(f"Only operators of the team {self._team} read data and settings.")
        if member.file_size > _LARGEST_FILE:
            size = f"{member.file_size:,} bytes, and the limit is {_LARGEST_FILE:,}"
            raise Withheld(f"It is too large to show: {size}.")
        try:
            data = zip_members.read_member(holder, member)
        except OSError as error:
            raise Withheld(f"It cannot be shown: {error.strerror}.") from None
        self.bytes_read += len(data)
        if b"\0" in data:
            raise Withheld("It is not text.")
        text = data.decode("utf-8-sig", errors="replace")
        if is_data and secret_files.holds_secret(name, text):
            raise Withheld("It seems to hold a secret, so it is not shown.")
        if is_script and not self._with_data and secret_files.sets_secret(shown(name, text)):
            raise Withheld(f"It may hold a secret, so only operators of {self._team} read it.")
        return text


def shown(name: str, text: str) -> str:
    """Lines of a file, without the passwords that scripts and requirements have in their URLs."""
    if name.endswith(_DAG_CODE):
        return text
    return "\n".join(map(secret_files.masked, text.split("\n")))


def _with_zipped_dags(
    archive: zipfile.ZipFile,
) -> Iterator[tuple[str, zipfile.ZipFile, zipfile.ZipInfo]]:
    """Each file with its path and its archive, and the files in zip files that hold DAGs."""
    room = _ZIPS_BYTES
    for member in archive.infolist():
        yield member.filename, archive, member
        if member.filename.endswith(".zip") and member.file_size <= room:
            room -= member.file_size
            with suppress(OSError), zip_members.faults_as_os_errors():
                inner = zipfile.ZipFile(io.BytesIO(zip_members.read_member(archive, member)))
                if any(name.endswith(".py") and "/" not in name for name in inner.namelist()):
                    for each in inner.infolist():
                        yield f"{member.filename}/{each.filename}", inner, each
