"""Summarises, for `check`, how far a folder written for Airflow is from running here."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from orchestrator.core import providers
from orchestrator.core.spec.load_report import FileSurvey, Finding, LoadError, LoadReport

_IN_A_HELPER = re.compile(r" \(while loading (.+?)(?:, line \d+)?\)$")


class Blocker(Struct, frozen=True):
    """One cause that keeps DAGs from running, with how many, and where."""

    message: str
    dags: int
    places: list[str]
    provider: str | None = None


class Readiness(Struct, frozen=True):
    """How many of a folder's DAGs can run, and what keeps the others from it."""

    dags: int  # a file that does not load counts as the DAGs that its text shows, or as one
    ready: int
    providers: list[str]
    blockers: list[Blocker]  # the one that blocks most DAGs first
    paths: list[Finding]


class _Cause(NamedTuple):
    """Why DAGs cannot run, and the provider that would cure it, if one would."""

    message: str
    provider: str | None


def summarise(report: LoadReport, files: Mapping[str, FileSurvey]) -> Readiness:
    loaded = Counter(spec.file for spec in report.dags)
    errors: defaultdict[str, list[LoadError]] = defaultdict(list)
    for error in report.errors:
        helper = _IN_A_HELPER.search(error.message)
        errors[helper[1] if helper else error.file].append(error)

    total = ready = 0
    blocked: Counter[_Cause] = Counter()
    places: defaultdict[_Cause, dict[str, None]] = defaultdict(dict)
    for file in dict.fromkeys([*loaded, *errors]):
        found = files.get(file, FileSurvey(0, [], []))
        failed = max(1, found.dags - loaded[file]) if errors[file] else 0
        total += loaded[file] + failed
        ready += 0 if found.lacks else loaded[file]
        counts: dict[_Cause, int] = {}
        for finding in (*found.lacks, *_other_errors(errors[file], found.lacks)):
            cause = _cause(finding.text)
            counts[cause] = failed + (loaded[file] if finding in found.lacks else 0)
            places[cause][finding.place] = None
        blocked.update(counts)

    ranked = sorted(blocked, key=lambda cause: (-blocked[cause], cause.message))
    blockers = [Blocker(c.message, blocked[c], list(places[c]), c.provider) for c in ranked]
    paths = {path for found in files.values() for path in found.paths}
    in_order = sorted(paths, key=lambda path: (path.file, path.line or 0, path.text))
    return Readiness(total, ready, [c.provider for c in ranked if c.provider], blockers, in_order)


def _other_errors(errors: list[LoadError], lacks: list[Finding]) -> Iterator[Finding]:
    known = {(lack.file, lack.line) for lack in lacks}
    for error in errors:
        if (error.file, error.line) not in known:
            yield Finding(error.file, error.line, _IN_A_HELPER.sub("", error.message))


def _cause(message: str) -> _Cause:
    if provider := providers.missing_in(message):
        return _Cause(f"The provider {provider} is not installed.", provider)
    return _Cause(message, None)
