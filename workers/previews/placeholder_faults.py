"""Telling the faults of a preview's code from those that only its placeholders have caused."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from orchestrator.core.connections import placeholders
from orchestrator.core.spec.load_report import LoadError, LoadReport, LoadWarning
from orchestrator.core.spec.reloads import by_id
from workers.loading.dag_files import text_of
from workers.previews.preview_requests import PreviewRequests
from workers.previews.sides import Side
from workers.sandbox.sandbox import scrubbed_environment

_PERHAPS = "\nThe file was given placeholders for secrets, so it may load when it is submitted."


def unknown_files(new: Side, olds: Sequence[Side]) -> dict[str, str]:
    """The files that placeholders lead astray, as they do the code in use, each with the sign."""
    found = {}
    for old in olds:
        for file in old.loaded.by_file.keys() & new.loaded.by_file.keys():
            if _had_placeholders(old, file) and _had_placeholders(new, file):
                before, after = old.loaded.by_file[file], new.loaded.by_file[file]
                in_use = {dag_id for dag_id, (its, _) in old.in_use.items() if its == file}
                if after.errors and _kind_of_error(before) == _kind_of_error(after):
                    found[file] = after.errors[0].message.partition("\n")[0]
                elif not (before.errors or after.errors) and in_use - by_id(before.dags).keys():
                    found[file] = "Without them it builds other DAGs."
    return dict(sorted(found.items()))


def report_of(new: Side, olds: Sequence[Side], unknown: Mapping[str, str]) -> LoadReport:
    """The report of the new code, less what is known to be the placeholders' doing."""
    report, by_file = new.loaded.report, new.loaded.by_file
    real = {error for file, each in by_file.items() if file not in unknown for error in each.errors}
    excused = {error for file in unknown for error in by_file[file].errors} - real
    doubtful = {e for f, each in by_file.items() for e in each.errors if _had_placeholders(new, f)}
    phantoms = {
        spec.dag_id
        for old in olds
        for spec in old.loaded.report.dags
        if spec.file in unknown and spec.dag_id not in old.in_use
    }

    def explained(error: LoadError) -> LoadError:
        return replace(error, message=error.message + _PERHAPS) if error in doubtful else error

    warnings = (
        LoadWarning("not-previewed", f"It needs real secrets, so it is not compared. {sign}", file)
        for file, sign in unknown.items()
    )
    return replace(
        report,
        dags=tuple(spec for spec in report.dags if spec.dag_id not in phantoms),
        errors=tuple(explained(error) for error in report.errors if error not in excused),
        warnings=(*report.warnings, *warnings),
        broken_files={f: named for f, named in report.broken_files.items() if f not in unknown},
    )


def _kind_of_error(report: LoadReport) -> str | None:
    return report.errors[0].message.partition(":")[0] if report.errors else None


def _had_placeholders(side: Side, file: str) -> bool:
    requests, errors = side.loaded.requests[file], side.loaded.by_file[file].errors
    if isinstance(requests, PreviewRequests) and requests.has_had_placeholders:
        return True
    # Nobody is asked for an environment variable, so only the code shows that it reads one.
    code = "".join(text_of(side.root, each) for each in (file, *(e.file for e in errors)) if errors)
    return bool(code) and any(
        name in code for name in placeholders.for_environment(scrubbed_environment())
    )
