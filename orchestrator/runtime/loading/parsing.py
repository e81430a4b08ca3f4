"""The `Parse` job: one file in, and a report of its DAGs and faults out."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext

import msgspec
from msgspec.structs import replace

from orchestrator.authoring import current
from orchestrator.authoring.config import secrets_search
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.dag.ignored_arguments import warnings_for
from orchestrator.authoring.dag.to_spec import to_spec
from orchestrator.authoring.graph.task_graph import errors_at_line
from orchestrator.core import struct_json
from orchestrator.core.spec.dag import ArgumentHashes, DagSpec, Reads
from orchestrator.core.spec.load_report import LoadError, LoadReport, LoadWarning
from orchestrator.protocol.jobs import Source
from orchestrator.protocol.notices import Parsed
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.loading import plugin_loading
from orchestrator.runtime.loading.bash_warnings import airflow_calls
from orchestrator.runtime.loading.discovery import is_discoverable
from orchestrator.runtime.loading.load_errors import load_error_of
from orchestrator.runtime.loading.loader import load_file, load_seconds
from orchestrator.runtime.loading.pinned_graph import HashesByTask, argument_hashes_of
from orchestrator.runtime.tracing.imported_libraries import ImportTracer, import_hooks, is_provider
from orchestrator.runtime.tracing.inputs import InputTracer
from orchestrator.runtime.tracing.outside_reads import OutsideReadTracer


def parse(source: Source) -> LoadReport:
    """Load a file while tracing it, and report its DAGs, errors and preloadable libraries."""
    bundle = Bundle(source.root)
    bundle.activate()
    watch = ImportTracer(bundle)
    with watch.watching():
        outside = OutsideReadTracer(bundle)
        plugin_loading.load_plugins(source, outside.watching_plugin)
        dags, report = inspect_file(bundle, source, outside)
        if dags and any(map(is_provider, list(sys.modules))):
            import_hooks(dags)
    return replace(
        report,
        dags=plugin_loading.with_plugins(report.dags),
        libraries=watch.libraries() if dags else (),
    )


def parse_listing_inputs(source: Source) -> Parsed:
    """As `parse`, with the paths that the load has looked at."""
    tracer = InputTracer(Bundle(source.root))
    with tracer.watching():
        report = parse(source)
    return Parsed(report, tracer.inputs())


def inspect_file(
    bundle: Bundle, source: Source, outside: OutsideReadTracer | None = None
) -> tuple[list[DAG], LoadReport]:
    """Load a file, and return its valid DAGs and a report. An error in one hides no other."""
    path = f"{bundle.root}/{source.file}"
    with current.using(dialect=source.dialect.version, inspecting=True):
        try:
            with outside.watching() if outside else nullcontext():
                loaded = load_file(bundle, source.file, load_seconds())
            defined = _defined_here(loaded, bundle, source)
            reads = outside.reads() if outside else None
            may_change = reads in (Reads.VARIABLES, Reads.OUTSIDE)
            # Now, while the tasks are as attempts find them.
            hashes = argument_hashes_of(defined, bundle) if may_change else {}
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return [], LoadReport(errors=(load_error_of(error, bundle, path),))
    valid: dict[DAG, DagSpec] = {}
    errors: list[LoadError] = []
    for dag in {dag.dag_id: dag for dag in defined}.values():
        try:
            with current.using(file_may_change=may_change):
                spec = to_spec(dag, source.file, source.dialect)
            valid[dag] = _round_tripped(_with_reads(spec, reads, hashes))
        except Exception as error:
            errors.append(load_error_of(error, bundle, path))
    warnings = tuple(_warnings(defined, source.file))
    files = {source.file: reads} if reads else {}
    return list(valid), LoadReport(
        tuple(valid.values()), tuple(errors), warnings, outside_files=files
    )


def _with_reads(spec: DagSpec, reads: Reads | None, hashes: HashesByTask) -> DagSpec:
    """Add to a spec what its file read from outside, and the hashes of its tasks' arguments."""
    if reads is None:
        return spec
    tasks = (
        replace(t, argument_hashes=hashes.get((spec.dag_id, t.task_id), ArgumentHashes()))
        for t in spec.tasks
    )
    return replace(spec, tasks=tuple(tasks), reads=reads)


def _defined_here(dags: list[DAG], bundle: Bundle, source: Source) -> list[DAG]:
    """Leave out the DAGs that belong to another DAG file.

    Importing a constant from another DAG file does not make its DAGs this file's too.
    """
    others = {dag._defined_in for dag in dags} - {f"{bundle.root}/{source.file}"}
    theirs = {path for path in others if is_discoverable(bundle, path, source.dialect)}
    return [dag for dag in dags if dag._defined_in not in theirs] or dags


def _round_tripped(spec: DagSpec) -> DagSpec:
    """Pass a spec through JSON, so that a value which cannot be stored is the file's error."""
    with errors_at_line(spec.line):
        try:
            return struct_json.decode(struct_json.encode(spec), DagSpec)
        except (TypeError, ValueError, msgspec.MsgspecError) as error:
            raise ValueError(
                f"DAG {spec.dag_id!r} has a value that cannot be stored: {error}"
            ) from None


def _warnings(dags: list[DAG], file: str) -> Iterator[LoadWarning]:
    while secrets_search.failures:
        failure = secrets_search.failures.popitem()[1]
        yield LoadWarning("secrets-backend", f"{failure} The file loaded without it.", file)
    counts = Counter(dag.dag_id for dag in dags)
    for dag in {dag.dag_id: dag for dag in dags}.values():
        if counts[dag.dag_id] > 1:
            message = f"The file defines {dag.dag_id!r} more than once, and only the last counts."
            yield LoadWarning("repeated-dag-id", message, file, dag._line, dag.dag_id)
        yield from warnings_for(dag, file)
        yield from airflow_calls(dag, file)
