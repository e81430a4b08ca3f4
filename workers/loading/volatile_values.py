"""Telling a real change of a file's DAGs from a value that differs at every load, as `now()`."""

import time
from collections.abc import Callable, Mapping

from msgspec.structs import replace

from orchestrator.core.spec.changes import any_changed
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.spec.reloads import Specs, by_id, same_ids, without_volatile_changes

ParseAll = Callable[[list[str]], dict[str, LoadReport]]


def same_as_known(
    reports: Mapping[str, LoadReport], known: Mapping[str, Specs], parse_all: ParseAll
) -> dict[str, LoadReport]:
    """Return those loads that have changed nothing, or only what one more load changes at once."""

    def is_same(file: str, report: LoadReport) -> bool:
        return not report.errors and not any_changed(known[file], by_id(report.dags))

    alike = {
        file: report
        for file, report in reports.items()
        if file in known and not report.errors and same_ids(known[file], by_id(report.dags))
    }
    for file, second in parse_all([f for f in alike if not is_same(f, alike[f])]).items():
        if same_ids(known[file], by_id(second.dags)):
            alike[file] = _settled(known[file], by_id(alike[file].dags), second)
    return {file: report for file, report in alike.items() if is_same(file, report)}


def confirm_changes(
    reports: Mapping[str, LoadReport],
    known: Mapping[str, Specs],
    parse_all: ParseAll,
) -> dict[str, LoadReport]:
    """Load once more each file whose result is new, and may hold what differs at every load."""

    def may_have_changed(file: str, report: LoadReport) -> bool:
        if file not in known:
            return any(spec.can_change_any_time for spec in report.dags)
        return any_changed(known[file], by_id(report.dags))

    def again(files: list[str]) -> dict[str, LoadReport]:
        if files:
            time.sleep(1 - time.time() % 1)  # so that a time in whole seconds differs too
        return {file: report for file, report in parse_all(files).items() if not report.errors}

    first = {
        file: by_id(r.dags)
        for file, r in reports.items()
        if not r.errors and may_have_changed(file, r)
    }
    same = same_as_known({file: reports[file] for file in first}, known, parse_all)
    last = again([file for file in first if file not in same])
    # The source itself may have changed between the two.
    for file, report in again(
        [f for f in last if not same_ids(first[f], by_id(last[f].dags))]
    ).items():
        first[file], last[file] = by_id(last[file].dags), report
    return same | {
        file: _settled(known.get(file, {}), first[file], report) for file, report in last.items()
    }


def _settled(known: Specs, first: Specs, second: LoadReport) -> LoadReport:
    return replace(second, dags=tuple(without_volatile_changes(known, first, by_id(second.dags))))
