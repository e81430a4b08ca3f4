"""The Code page: what changed in a version of a DAG, and its files."""

from typing import Annotated

import pygments
from fastapi import APIRouter, Query, Response
from markupsafe import Markup, escape
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from orchestrator.core.errors import NotFound
from orchestrator.core.reporting.line_diff import lines_of
from orchestrator.services.bundles import code_versions, source_code
from orchestrator.services.bundles.source_files import Withheld
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)

_LANGUAGES = {"py": "python", "sql": "sql", "sh": "bash", "yaml": "yaml", "yml": "yaml"}
_MOST_LINES = 20_000
_Number = Annotated[int | None, Query(ge=1, le=2**30)]


@router.get("/dags/{dag_id}/code")
@router.get("/dags/{dag_id}/runs/{run}/code")
def code_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    dag_id: str,
    run: str | None = None,
    file: str | None = None,
    version: _Number = None,
    since: _Number = None,
) -> Response:
    caller = request.caller
    subject = find_subject(cluster, caller, dag_id, run)
    if request.shape_held is not None:  # only the heading is kept fresh
        return request.render("dag.html", subject=subject, view="code")
    chosen = code_versions.choose(cluster, caller, dag_id, run, version, since)
    files = source_code.read(cluster, caller, chosen.version)
    changes = chosen.baseline and source_code.compare(
        cluster, caller, dag_id, chosen.baseline.pk, chosen.pk, file=file or None
    )
    if file and file not in files.checksums and not (changes and changes.files):
        raise NotFound(f"Version {chosen.version.number} has no file {file!r}.")
    name, withheld, lines = file or chosen.spec.file, None, []
    try:
        lines = lines_of(files.text(name))
    except Withheld as reason:
        withheld = str(reason)
    response = request.render(
        "code.html",
        subject=subject,
        chosen=chosen,
        changes=changes,
        files=files,
        file=name,
        is_one_file=bool(file),
        withheld=withheld,
        lines=_highlighted(name, lines[:_MOST_LINES]),
        line_count=len(lines),
        notes=[
            w
            for w in chosen.version.result.warnings
            if w.file == name and w.dag_id in (None, dag_id)
        ],
    )
    if file and withheld:
        response.status_code = 404
    return response


def _highlighted(name: str, lines: list[str]) -> list[Markup]:
    if not (lines and (language := _LANGUAGES.get(name.rpartition(".")[2]))):
        return list(map(escape, lines))
    lexer = get_lexer_by_name(language, stripnl=False)
    html = pygments.highlight("\n".join(lines) + "\n", lexer, HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]
