"""The Code page: the files of the version that ran, and what changed in it."""

import difflib
import io
import zipfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

import pygments
import sqlalchemy as sa
from fastapi import APIRouter, Response
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from orchestrator.core.errors import NotFound
from orchestrator.core.runs.states import VersionState
from orchestrator.store.bundles import bundles
from orchestrator.web.dependencies import Cluster
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import Visit

router = APIRouter(include_in_schema=False)

# Only code: a bundle's other files may hold data or settings that a viewer should not read.
_LANGUAGES = {".py": "python", ".sql": "sql"}
_LARGEST_FILE = 500_000
_CONTEXT_LINES = 3


class DiffLine(NamedTuple):
    kind: Literal["same", "removed", "added", "gap"]
    old: int | None = None
    new: int | None = None
    text: str = ""


class _Files:
    def __init__(self, db: sa.Connection, code: bundles.Code) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(bundles.archive(db, code.digest)))
        self._members = {
            member.filename.removeprefix(f"{code.root}/"): member
            for member in self._archive.infolist()
            if PurePosixPath(member.filename).suffix in _LANGUAGES
        }
        self.checksums = {name: member.CRC for name, member in sorted(self._members.items())}

    def text(self, name: str) -> str:
        if (member := self._members.get(name)) is None:
            return ""
        if member.file_size > _LARGEST_FILE:
            return f"# This file is too large to show: {member.file_size:,} bytes."
        return self._archive.read(member).decode("utf-8-sig", errors="replace")


@router.get("/dags/{dag_id}/code")
@router.get("/dags/{dag_id}/runs/{run}/code")
def code_page(
    cluster: Cluster,
    visit: Visit,
    dag_id: str,
    run: str | None = None,
    file: str | None = None,
    diff: bool = False,
) -> Response:
    with cluster.database.connect() as db:
        subject = find_subject(cluster, db, dag_id, run)
        if visit.shape_held is not None:  # only the heading is kept fresh
            return visit.page("dag.html", subject=subject, view="code")
        previous = _version_before(db, subject.version)
        files = _Files(db, subject.version.code)
        before = _Files(db, previous.code) if previous and diff else None
    if file and file not in files.checksums:
        raise NotFound(f"Version {subject.version.number} has no Python or SQL file {file!r}.")
    file = file or subject.graph.spec.file
    return visit.page(
        "code.html",
        subject=subject,
        previous=previous,
        names=list(files.checksums),
        file=file,
        lines=[] if before else _highlighted(file, files.text(file)),
        changes=_changes(before, files) if before else None,
    )


def _version_before(db: sa.Connection, version: bundles.Version) -> bundles.Version | None:
    earlier = (
        other
        for other in bundles.history(db, version.bundle_id)
        if other.number < version.number
        and other.state is VersionState.ACCEPTED
        and other.code.digest != version.code.digest
    )
    return next(earlier, None)


def _highlighted(name: str, text: str) -> list[Markup]:
    lexer = get_lexer_by_name(_LANGUAGES.get(PurePosixPath(name).suffix, "text"), stripnl=False)
    html = pygments.highlight(text, lexer, HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]


def _changes(old: _Files, new: _Files) -> dict[str, list[DiffLine]]:
    return {
        name: list(_diff(old.text(name).splitlines(), new.text(name).splitlines()))
        for name in sorted(old.checksums | new.checksums)
        if old.checksums.get(name) != new.checksums.get(name)
    }


def _diff(old: list[str], new: list[str]) -> Iterator[DiffLine]:
    hunks = difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT_LINES)
    for number, hunk in enumerate(hunks):
        if number:
            yield DiffLine("gap")
        for tag, old_from, old_to, new_from, new_to in hunk:
            olds, news = range(old_from, old_to), range(new_from, new_to)
            if tag == "equal":
                pairs = zip(olds, news, strict=True)
                yield from (DiffLine("same", i + 1, j + 1, new[j]) for i, j in pairs)
            else:
                yield from (DiffLine("removed", i + 1, None, old[i]) for i in olds)
                yield from (DiffLine("added", None, j + 1, new[j]) for j in news)
