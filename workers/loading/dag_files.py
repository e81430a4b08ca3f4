"""Loading a bundle's files, each in a process of its own, so that none can hide the others."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from orchestrator.bundle import zipped
from orchestrator.core.lint.checks import lint
from orchestrator.core.spec.dag import DagSpec, Dialect, DialectChoice
from orchestrator.core.spec.load_inputs import Input, Look
from orchestrator.core.spec.load_report import FileSurvey, LoadError, LoadReport
from orchestrator.core.spec.reloads import Specs, by_id
from orchestrator.protocol.jobs import Discover, Job, Parse, Source, Survey
from orchestrator.protocol.notices import Discovered, Parsed, Surveyed
from orchestrator.supervision.task_requests import TaskRequestHandler
from orchestrator.supervision.value_masking import masked_report
from workers.context import WorkerContext
from workers.loading.earlier_loads import EarlierLoads, FileLoad
from workers.loading.volatile_values import confirm_changes, same_as_known
from workers.sandbox.job_handler import JobHandler
from workers.sandbox.preloads import Preload
from workers.sandbox.supervisor import supervise

# More than there are cores, since a file that hangs uses none.
AT_ONCE = max(4, min(16, os.cpu_count() or 1))
_KEPT_OUTPUT_BYTES = 64 * 1024
_TRACEBACK = b"Traceback (most recent call last):"
# Where a file would name a DAG of its own, and not one that it waits for or triggers.
_DAG_ID = re.compile(
    r"""(?:(?:DAG|dag)\(|\b(?i:dag_id|dag_name)\s*=)\s*["']([\w.-]+)|def (\w+)\("""
)


@dataclass
class LoadedBundle:
    """What loading the files of a bundle found."""

    report: LoadReport
    libraries: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by file
    variables_read: dict[str, str | None] = field(default_factory=dict)
    by_file: dict[str, LoadReport] = field(default_factory=dict)
    known: Mapping[str, Specs] = field(default_factory=dict)  # what those were compared with
    requests: dict[str, TaskRequestHandler] = field(default_factory=dict)  # of each file's load
    earlier_loads: EarlierLoads | None = None

    @classmethod
    def failed(cls, file: str, message: str) -> "LoadedBundle":
        return cls(LoadReport(errors=(LoadError(file, None, message),)))


class LoadJob:
    """Runs one job to its end in a fresh process."""

    def __init__(
        self, context: WorkerContext, python: str, job: Job, preload: Preload | None = None
    ) -> None:
        self.requests = context.new_requests()
        self._output = b""
        handler = JobHandler(self.requests, self._keep_end)
        process = context.sandbox.spawn(
            preload or Preload(python, for_preview=context.preview is not None)
        )
        self.ending = supervise(context.sandbox, process, job, handler)
        self.result = handler.result
        if self.result is None and _TRACEBACK in self._output:  # there is no log that would show it
            crash = self._output[self._output.index(_TRACEBACK) :].decode(errors="replace")
            self.ending += f":\n{self.requests.masker.hide(crash).rstrip()}"

    def _keep_end(self, data: bytes) -> None:
        self._output = (self._output + data)[-_KEPT_OUTPUT_BYTES:]


def load_files(
    context: WorkerContext,
    root: Path,
    target: str,
    python: str,
    dialect: Dialect | None,
    earlier: Mapping[str, tuple[str, DialectChoice]],
    known: Mapping[str, Specs] | None = None,
    only: Collection[str] | None = None,
    failing: Collection[str] | None = None,
    earlier_loads: EarlierLoads | None = None,
    preloadable: Mapping[str, tuple[str, ...]] = {},
) -> LoadedBundle:
    """Load all files, or `only` some.

    `earlier` has the file and dialect of each DAG in the bundle's current version. If it is that
    version's code which is loaded again, `known` has its specs, by file. Listeners hear of errors
    if `failing` is given, which lists the files that failed last time. With `earlier_loads`, a
    file that would load as it did before is not loaded. One whose libraries are `preloadable` is
    first loaded as its attempts will be, and from scratch only if that shows a change.
    """
    known, dialects = known or {}, dict(earlier.values())
    if only is not None and all(file in dialects for file in only):
        found = Discovered({file: dialects[file] for file in only})
    else:
        search = LoadJob(context, python, Discover(str(root), target, dialect, dialects))
        if not isinstance(search.result, Discovered):
            return LoadedBundle.failed(target, f"Looking for DAG files failed: {search.ending}.")
        said = LoadReport(errors=search.result.errors, warnings=search.result.warnings)
        said = masked_report(search.requests.masker, said)  # plugins have loaded there
        found = replace(search.result, errors=said.errors, warnings=said.warnings)

    def parse(file: str, *, as_attempt: bool) -> LoadJob:
        source = Source(str(root), file, found.files[file])
        is_heard = failing is not None and file not in parses
        has_failed = file in (failing or ()) if is_heard else None
        job, preload = Parse(source, has_failed, earlier_loads is not None), None
        if as_attempt:
            preload = Preload(python, preloadable[file], None, source.root, source.dialect.version)
        return LoadJob(context, python, job, preload)

    def parse_all(files: list[str], *, as_attempts: bool = False) -> dict[str, LoadReport]:
        with ThreadPoolExecutor(AT_ONCE) as pool:
            jobs = pool.map(partial(parse, as_attempt=as_attempts), files)
            parses.update(zip(files, jobs, strict=True))
        linted = {f: _linted(root, _report(f, parses[f]), sources[f]) for f in files}
        return {f: replace(r, dags=tuple(map(context.adapt, r.dags))) for f, r in linted.items()}

    parses: dict[str, LoadJob] = {}
    sources: dict[str, set[str]] = defaultdict(set)  # by file: those that its lint looked for
    spared = earlier_loads.still_valid(found.files, known) if earlier_loads else {}
    wanted = [file for file in found.files if only is None or file in only]
    taken_over = {file: load.report for file, load in spared.items()}
    # Such a load sees no import, so it can only confirm what an earlier one has found.
    glance = partial(parse_all, as_attempts=True)
    glanced = glance([file for file in wanted if file in preloadable])
    for file, report in same_as_known(glanced, known, glance).items():
        taken_over[file] = replace(report, libraries=preloadable[file])
    fresh = parse_all([file for file in wanted if file not in taken_over])
    reports = {file: taken_over[file] if file in taken_over else fresh[file] for file in wanted}

    # A DAG keeps its dialect when its file is renamed.
    moved = {
        spec.file: earlier[spec.dag_id][1]
        for report in reports.values()
        for spec in report.dags
        if spec.dialect.guessed and spec.dag_id in earlier and earlier[spec.dag_id][0] != spec.file
    }
    if moved:
        kept = {
            spec.dag_id: (spec.file, moved[spec.file]) for f in moved for spec in reports[f].dags
        }
        again = {**earlier, **kept}
        return load_files(
            context, root, target, python, dialect, again, known, only, None, earlier_loads
        )
    reports |= confirm_changes(fresh, known, parse_all)

    loads = {f: _file_load(root, reports[f], parses[f], {f, *sources[f]}) for f in parses}
    if earlier_loads:
        earlier_loads.renew(loads, found.files)
    written = {key for parsed in parses.values() for key in parsed.requests.variables_written}
    read = {
        key: revision
        for load in (*loads.values(), *spared.values())  # the older revisions last, so they count
        for key, revision in load.variables_read.items()
        if key not in written
    }
    libraries = {file: report.libraries for file, report in reports.items() if report.dags}
    whole = _merge(found, list(reports.values()))
    if whole.errors and not found.errors:
        broken = {file: _named_in(root, file, earlier) for file in _broken(reports, whole)}
        whole = replace(whole, broken_files=broken)
    requests = {file: parsed.requests for file, parsed in parses.items()}
    return LoadedBundle(whole, libraries, read, reports, known, requests, earlier_loads)


def _file_load(root: Path, report: LoadReport, parse: LoadJob, sources: set[str]) -> FileLoad:
    """Sum up a file's load. One that had a fault, or has set a Variable, is never taken over."""
    result, requests = parse.result, parse.requests
    if not isinstance(result, Parsed) or result.inputs is None or requests.variables_written:
        return FileLoad(report, None, requests.variables_read)
    has_fault = report.errors or result.report.errors or backend_outage(report)
    linted = (Input(Look.CONTENT, os.path.normpath(root / file)) for file in sources)
    return FileLoad(
        report, None if has_fault else (*result.inputs, *linted), requests.variables_read
    )


def backend_outage(report: LoadReport) -> str | None:
    """Why a load's changes cannot be trusted: it may have had a default in place of a secret."""
    failures = (each.message for each in report.warnings if each.code == "secrets-backend")
    return next((f"{failure} That load's changes are not taken." for failure in failures), None)


def survey(
    context: WorkerContext, root: Path, target: str, python: str, dialect: Dialect | None
) -> dict[str, FileSurvey]:
    """Find what each DAG file lacks, without running it. Empty if that fails."""
    found = LoadJob(context, python, Survey(Discover(str(root), target, dialect))).result
    return found.files if isinstance(found, Surveyed) else {}


def _report(file: str, parse: LoadJob) -> LoadReport:
    if not isinstance(parse.result, Parsed):
        return LoadReport(errors=(LoadError(file, None, f"Loading stopped: {parse.ending}."),))
    return masked_report(parse.requests.masker, parse.result.report)


def _merge(found: Discovered, reports: list[LoadReport]) -> LoadReport:
    """Join the files' reports into one. A DAG id that two files define is an error."""
    errors = [*found.errors, *(error for report in reports for error in report.errors)]
    specs: dict[str, DagSpec] = {}
    disputed = set()
    for spec in (spec for report in reports for spec in report.dags):
        if (first := specs.setdefault(spec.dag_id, spec)) is not spec:
            disputed.add(spec.dag_id)
            message = f"The DAG id {spec.dag_id!r} is defined in both {first.file} and {spec.file}."
            errors.append(LoadError(spec.file, spec.line, message))
    dags = tuple(spec for dag_id, spec in specs.items() if dag_id not in disputed)
    warnings = [*found.warnings, *(warning for report in reports for warning in report.warnings)]
    outside = {file: reads for report in reports for file, reads in report.outside_files.items()}
    return LoadReport(dags, tuple(dict.fromkeys(errors)), tuple(warnings), outside_files=outside)


def _broken(reports: Mapping[str, LoadReport], whole: LoadReport) -> list[str]:
    """The files that failed, or that define a DAG id which another defines too."""
    undisputed = by_id(whole.dags).keys()
    return [f for f, r in reports.items() if r.errors or not by_id(r.dags).keys() <= undisputed]


def _named_in(root: Path, file: str, dag_ids: Collection[str]) -> tuple[str, ...]:
    """Those of the DAGs that may have moved to a file which does not load, to judge by its text."""
    named = {match[1] or match[2] for match in _DAG_ID.finditer(text_of(root, file))}
    return tuple(sorted(named.intersection(dag_ids)))


def text_of(root: Path, file: str) -> str:
    """The text of a file of a bundle, or none if it cannot be read."""
    return (_read(root, file) or b"").decode(errors="replace")


def _read(root: Path, file: str) -> bytes | None:
    try:
        return zipped.read_bytes(root / file)
    except OSError:  # it is a library's, or has gone since
        return None


def _linted(root: Path, report: LoadReport, looked_for: set[str]) -> LoadReport:
    def read(file: str) -> bytes | None:
        looked_for.add(file)
        return _read(root, file)

    if not report.dags:
        return report
    text = read(report.dags[0].file) or b""
    linted = lint(report.dags, text, datetime.now(UTC), read)
    return replace(report, dags=linted.specs, warnings=(*report.warnings, *linted.warnings))
