"""Packing the files of a try's bundle that the person who replays it may have.

They get what the Code page shows them, and the settings and data that the DAG's code names.
"""

import io
import re
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from orchestrator.bundle import requirements, zip_members
from orchestrator.bundle.file_walker import FileWalker
from orchestrator.bundle.single_file import needed_by
from orchestrator.bundle.unpack import unpack
from orchestrator.config.pip_settings import without_credentials
from orchestrator.core import limits
from orchestrator.core.connections import secret_files
from orchestrator.core.errors import Forbidden
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.core.wording import listed, shortened
from orchestrator.services.bundles.source_files import Kind, kind_of
from orchestrator.services.bundles.version_access import VersionAccess
from orchestrator.services.context import Cluster
from orchestrator.services.replays.replayed_tries import TryName, find
from orchestrator.store.bundles import archives, bundles, dags

_LONGEST_LIST = 400
_ALWAYS_READ = ("airflow_local_settings", ".airflowignore")


class ReplayFiles(NamedTuple):
    """A zip file, and sentences on what it lacks."""

    data: bytes
    remarks: list[str]


def pack(cluster: Cluster, caller: Principal, name: TryName) -> ReplayFiles:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        replayed = find(cluster, db, caller, name)
        version = bundles.version_of_dag(db, replayed.dag_version_id)
        readable = VersionAccess(db, caller).readable_files(version)
        hidden = set() if readable is None else dags.specs_by_file(db, version.id).keys() - readable
        data = archives.get(db, version.code.digest)
    root, file = PurePosixPath(version.code.root), _holder_of(replayed.graph.spec.file)
    barred = {str(root / _holder_of(each)) for each in hidden}
    if str(root / file) in barred:
        raise Forbidden(
            f"{file} also defines a DAG that is hidden from you. Replay on a copy of your own, "
            "with --dags."
        )
    manages = caller.may(Right.MANAGE, version.team)
    needed, lists = _needed(data, str(root), file, by_name=readable is not None)
    kept, secret, unnamed = io.BytesIO(), [], []
    with zipfile.ZipFile(io.BytesIO(data)) as stored, zipfile.ZipFile(kept, "w") as archive:
        for member in stored.infolist():
            path = member.filename
            if member.is_dir() or path in barred or (readable is not None and path not in needed):
                continue
            if kind_of(path) is Kind.DATA and not manages and path not in needed:
                unnamed.append(path)
                continue
            content = stored.read(member)
            if path in lists:
                text = "\n".join(map(_without_login, requirements.decode(content).split("\n")))
                content, is_secret = text.encode(), secret_files.masked(text) != text
            else:
                is_secret = _holds_secret(path, content)
            if is_secret:
                secret.append(path)
            else:
                archive.writestr(member, content)
    remarks = [
        _left_out("as it seems to hold a secret", secret, root),
        _left_out(f"as {file} does not name it, and you are no operator there", unnamed, root),
        readable is not None
        and f"The bundle has a hidden DAG, so you get only files that {file} names.",
    ]
    return ReplayFiles(kept.getvalue(), [remark for remark in remarks if remark])


def _holder_of(file: str) -> str:
    """The DAG file itself, or the zip file that it is in."""
    folder = PurePosixPath(file).parent
    return str(folder) if folder.suffix == ".zip" else file


def _needed(data: bytes, root_name: str, file: str, *, by_name: bool) -> tuple[set[str], set[str]]:
    """Find what a DAG file and the requirements name, and of those the lists of requirements.

    With `by_name`, to name a folder is not enough: it may also hold the files of a hidden DAG.
    """
    with tempfile.TemporaryDirectory() as name:
        unpack(data, top := Path(name))
        for ignoring in [*top.rglob(".gitignore")]:  # what it lists was sent with --include
            if ignoring.is_file():
                ignoring.unlink()
        root, walker, lists = top / root_name, FileWalker([top]), []
        found = needed_by(root / file, root, walker)
        if by_name:
            plugins = found.intersection(root.parent.glob("plugins/*.py"))
            found = _mentioned({root / file, *plugins}, found)
        if listing := requirements.find(root):
            read = requirements.Requirements.read(listing, within=top)
            lists = read.lists
            found.update(lists, *map(walker.files, read.packages))
        return _names(found, top), _names(lists, top)


def _mentioned(first: set[Path], among: set[Path]) -> set[Path]:
    """Add to some files each of the others whose own name is in them, or in one that was added."""
    found, unread = set(first), set(first)
    while unread:
        text = "\n".join(
            path.read_text(errors="replace") for path in unread if kind_of(path.name) is Kind.CODE
        )
        words = {*_ALWAYS_READ, *re.findall(r"\w+", text), *re.findall(r"[\w.+@-]+", text)}
        unread = {path for path in among - found if _name_in_code(path) in words}
        found |= unread
    return found


def _name_in_code(path: Path) -> str:
    if path.name == "__init__.py":
        return path.parent.name
    return path.stem if path.suffix == ".py" else path.name


def _names(paths: Iterable[Path], top: Path) -> set[str]:
    return {path.relative_to(top).as_posix() for path in paths}


def _without_login(line: str) -> str:
    """Take the login out of a requirement's URL, unless variables of the environment supply it."""
    is_reference = "${" in line and secret_files.masked(line) == line
    return line if is_reference else without_credentials(line)


def _holds_secret(path: str, content: bytes) -> bool:
    """Python and SQL are never kept back, as the Code page shows them to every reader."""
    if path.endswith(".zip"):
        try:
            return any(_is_secret(*each) for each in _files_in(content))
        except OSError:
            return True
    return _is_secret(path, content)


def _is_secret(path: str, content: bytes) -> bool:
    if (kind := kind_of(path)) is Kind.CODE:
        return False
    text = "" if b"\0" in content else content.decode("utf-8-sig", errors="replace")
    if kind is Kind.SCRIPT:
        return secret_files.masked(text) != text or secret_files.sets_secret(text)
    return secret_files.holds_secret(path, text)


def _files_in(content: bytes) -> Iterator[tuple[str, bytes]]:
    with zip_members.faults_as_os_errors(), zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > limits.BUNDLE_UNPACKED_BYTES:
            raise OSError
        for member in members:
            yield member.filename, zip_members.read_member(archive, member)


def _left_out(why: str, paths: list[str], root: PurePosixPath) -> str | None:
    names = listed([path.removeprefix(f"{root}/") for path in paths])
    return f"Left out, {why}: {shortened(names, _LONGEST_LIST)}" if paths else None
