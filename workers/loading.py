"""Loading a bundle's files, each in a process of its own, so that none can hide the others."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from orchestrator.core.lint.checks import lint
from orchestrator.core.protocol import (
    AnyQuestion,
    Discover,
    Discovered,
    FileSurvey,
    Job,
    Notice,
    Parse,
    Parsed,
    Source,
    Survey,
    Surveyed,
)
from orchestrator.core.spec import (
    DagSpec,
    Dialect,
    DialectChoice,
    LoadError,
    LoadReport,
)
from workers.desk import Desk
from workers.sandbox import Image
from workers.site import Site
from workers.supervision import supervise

# More than there are cores, since a file that hangs uses none.
_AT_ONCE = max(4, min(16, os.cpu_count() or 1))
_KEPT_OUTPUT_BYTES = 64 * 1024
_TRACEBACK = b"Traceback (most recent call last):"


@dataclass
class Loaded:
    report: LoadReport
    libraries: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by file
    variables_read: dict[str, str | None] = field(default_factory=dict)


class _Listening:
    def __init__(self, site: Site, python: str, job: Job) -> None:
        self.desk = Desk(site)
        self.result: Notice | None = None
        self._output = b""
        self.ending = supervise(site.sandbox, site.sandbox.spawn(Image(python)), job, self)
        if self.result is None and _TRACEBACK in self._output:  # there is no log that would show it
            crash = self._output[self._output.index(_TRACEBACK) :].decode(errors="replace")
            self.ending += f":\n{self.desk.masker.hide(crash).rstrip()}"

    def output(self, data: bytes) -> None:
        self._output = (self._output + data)[-_KEPT_OUTPUT_BYTES:]

    def answer(self, question: AnyQuestion) -> object:
        return self.desk.answer(question)

    def notice(self, notice: Notice) -> None:
        self.result = notice

    def tick(self) -> None:
        pass


def load(
    site: Site,
    root: Path,
    target: str,
    python: str,
    dialect: Dialect | None,
    earlier: Mapping[str, tuple[str, DialectChoice]],
) -> Loaded:
    """`earlier` has the file and dialect of each DAG in the bundle's current version."""
    search = _Listening(site, python, Discover(str(root), target, dialect, dict(earlier.values())))
    if not isinstance(found := search.result, Discovered):
        error = LoadError(target, None, f"Looking for DAG files failed: {search.ending}.")
        return Loaded(LoadReport(errors=(error,)))

    def parse(file: str) -> _Listening:
        return _Listening(site, python, Parse(Source(str(root), file, found.files[file])))

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        parses = dict(zip(found.files, pool.map(parse, found.files), strict=True))
    reports = {file: _report(file, parsed) for file, parsed in parses.items()}

    # A DAG keeps its dialect when its file is renamed.
    moved = {
        spec.file: earlier[spec.dag_id][1]
        for report in reports.values()
        for spec in report.dags
        if spec.dialect.guessed and spec.dag_id in earlier and earlier[spec.dag_id][0] != spec.file
    }
    if moved:
        known = {
            spec.dag_id: (spec.file, moved[spec.file]) for f in moved for spec in reports[f].dags
        }
        return load(site, root, target, python, dialect, {**earlier, **known})

    written = {key for parsed in parses.values() for key in parsed.desk.variables_written}
    read = {
        k: v for p in parses.values() for k, v in p.desk.variables_read.items() if k not in written
    }
    libraries = {file: report.libraries for file, report in reports.items() if report.dags}
    return Loaded(_merge(root, found, list(reports.values())), libraries, read)


def survey(
    site: Site, root: Path, target: str, python: str, dialect: Dialect | None
) -> dict[str, FileSurvey]:
    """Empty if it fails, which leaves the load errors to speak for themselves."""
    found = _Listening(site, python, Survey(Discover(str(root), target, dialect))).result
    return found.files if isinstance(found, Surveyed) else {}


def _report(file: str, parse: _Listening) -> LoadReport:
    if not isinstance(parse.result, Parsed):
        return LoadReport(errors=(LoadError(file, None, f"Loading stopped: {parse.ending}."),))
    report, hide = parse.result.report, parse.desk.masker.hide
    return replace(report, errors=tuple(replace(e, message=hide(e.message)) for e in report.errors))


def _merge(root: Path, found: Discovered, reports: list[LoadReport]) -> LoadReport:
    reports = [_linted(root, report) for report in reports]
    errors = [*found.errors, *(error for report in reports for error in report.errors)]
    specs: dict[str, DagSpec] = {}
    disputed = set()
    for spec in (spec for report in reports for spec in report.dags):
        if (first := specs.setdefault(spec.dag_id, spec)) is not spec:
            disputed.add(spec.dag_id)
            message = f"The DAG id {spec.dag_id!r} is defined in both {first.file} and {spec.file}."
            errors.append(LoadError(spec.file, spec.line, message))
    dags = tuple(spec for dag_id, spec in specs.items() if dag_id not in disputed)
    warnings = (warning for report in reports for warning in report.warnings)
    return LoadReport(dags, tuple(dict.fromkeys(errors)), tuple(warnings))


def _linted(root: Path, report: LoadReport) -> LoadReport:
    def read(file: str) -> bytes | None:
        try:
            return (root / file).read_bytes()
        except OSError:  # it is a library's, is inside a zip file, or has gone since
            return None

    if not report.dags:
        return report
    text = read(report.dags[0].file) or b""
    linted = lint(report.dags, text, datetime.now(UTC), read)
    return replace(report, dags=linted.specs, warnings=(*report.warnings, *linted.warnings))
