"""The Code page: the files of the version that ran, and what changed in it."""

import difflib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

import pygments
from fastapi import APIRouter, Response
from markupsafe import Markup
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from orchestrator.core.errors import NotFound
from orchestrator.services.bundles import source_code
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)

_LANGUAGES = {".py": "python", ".sql": "sql"}
_CONTEXT_LINES = 3


class DiffLine(NamedTuple):
    """One line of a diff, with its numbers in the old and in the new file."""

    kind: Literal["same", "removed", "added", "gap"]
    old: int | None = None
    new: int | None = None
    text: str = ""


@router.get("/dags/{dag_id}/code")
@router.get("/dags/{dag_id}/runs/{run}/code")
def code_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    dag_id: str,
    run: str | None = None,
    file: str | None = None,
    diff: bool = False,
) -> Response:
    subject = find_subject(cluster, request.caller, dag_id, run)
    if request.shape_held is not None:  # only the heading is kept fresh
        return request.render("dag.html", subject=subject, view="code")
    files, previous, before = source_code.read(
        cluster, request.caller, subject.version, with_previous=diff
    )
    if file and file not in files.checksums:
        raise NotFound(f"Version {subject.version.number} has no Python or SQL file {file!r}.")
    file = file or subject.graph.spec.file
    return request.render(
        "code.html",
        subject=subject,
        previous=previous,
        names=list(files.checksums),
        file=file,
        is_whole=files.is_whole,
        lines=[] if before else _highlighted(file, files.text(file)),
        changes=_changes(before, files) if before else None,
    )


def _highlighted(name: str, text: str) -> list[Markup]:
    lexer = get_lexer_by_name(_LANGUAGES.get(PurePosixPath(name).suffix, "text"), stripnl=False)
    html = pygments.highlight(text, lexer, HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]


def _changes(
    old: source_code.SourceFiles, new: source_code.SourceFiles
) -> dict[str, list[DiffLine]]:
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
