"""Loads a copy of the user's files into a local engine, for `run`, `check` and single tasks.

The heavy imports are inside the functions, so that they overlap with the start of the fork server.
"""

import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrator.cli import options
from orchestrator.cli.output import console
from orchestrator.config import home_folder, settings
from orchestrator.core.errors import BadInput, NotFound, did_you_mean
from orchestrator.process import debuggers
from orchestrator.process.imports import uncollected

if TYPE_CHECKING:
    from orchestrator.bundle.selection import Selection
    from orchestrator.cli.local.engine import LocalEngine
    from orchestrator.cli.local.terminal import Terminal
    from orchestrator.core.spec.dag import DagSpec
    from orchestrator.core.spec.load_report import LoadReport
    from orchestrator.protocol.replay import Replay
    from workers.loading import dag_files

_READS = "reads/relative"


@dataclass
class LoadOptions:
    """The options that `run`, `check` and `tasks test` share."""

    airflow: int | None
    root: Path | None
    include: tuple[str, ...]
    variables: Path | None
    connections: Path | None
    no_install: bool
    upgrade: bool


class LoadedBundle(NamedTuple):
    """A local engine, and what loading the user's files into it has found."""

    engine: "LocalEngine"
    report: "LoadReport"
    selection: "Selection | None"  # if what it leaves out is to be said after a failure
    target: str


@contextmanager
def started_engine(
    choose: Callable[[], "Selection"],
    how: LoadOptions,
    terminal: "Terminal | None",
    slots: int = 1,
    *,
    writes_back: bool = True,
) -> Iterator["LocalEngine"]:
    """Start an engine on a copy of the chosen files, with the user's Variables and connections."""
    from workers.sandbox.preloads import Preload
    from workers.sandbox.sandbox import FOREVER, Sandbox

    home = home_folder.ensure()
    folder = Path(tempfile.mkdtemp(prefix="orchestrator-")).resolve()
    (reads := folder / _READS).parent.mkdir()
    reads.touch()
    if is_in_editor := debuggers.editor_is_attached():
        # Its warning about frozen modules is enough once, and not from each of our processes.
        os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")
    with ExitStack() as stack:
        variables = {settings.RELATIVE_READS.name: str(reads)}
        variables |= stack.enter_context(terminal.offered(folder / "bundle")) if terminal else {}
        sandbox = stack.enter_context(closing(Sandbox(folder / "bytecode", variables=variables)))
        # The fork server starts on another core while this one imports the engine.
        sandbox.allow_until(time.monotonic() + FOREVER)
        threading.Thread(target=sandbox.warm, args=(Preload(),), daemon=True).start()

        def interrupt(*_: object) -> None:
            sandbox.close()
            raise KeyboardInterrupt

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)

        with uncollected():
            from orchestrator.cli.local.bundle_copy import BundleCopy, BundleFiles
            from orchestrator.cli.local.engine import LocalEngine
            from orchestrator.core.spec.dag import Dialect

        dialect, install = Dialect(how.airflow) if how.airflow else None, not how.no_install
        try:
            # An editor sets its breakpoints in the files themselves.
            if is_in_editor:
                files = BundleFiles(choose())
            else:
                files = BundleCopy(folder / "bundle", choose(), home, writes_back=writes_back)
            engine = LocalEngine(sandbox, home, folder, files, dialect, slots, install)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        stack.enter_context(closing(engine))
        _import_secrets(engine, how)
        yield engine


@contextmanager
def load_bundle(
    path: Path,
    how: LoadOptions,
    terminal: "Terminal | None",
    slots: int = 1,
    *,
    checking: bool = False,
    replay: "Replay | None" = None,
) -> Iterator[LoadedBundle]:
    """Load a copy of the files that `submit` would send. A replay brings its lock and dialect."""

    def choose() -> "Selection":
        from orchestrator.bundle.pack import check_limits
        from orchestrator.cli import bundle_files

        selection = bundle_files.choose(path, how.root, how.include)[0]
        if checking:
            check_limits(selection.files, selection.base)
        return selection

    with started_engine(choose, how, terminal, slots, writes_back=replay is None) as engine:
        from orchestrator.bundle import requirements
        from orchestrator.cli import bundle_files

        selection, reads = engine.selection, engine.folder / _READS
        target = options.root_and_target(path, how.root)[1].relative_to(selection.root).as_posix()
        lock = replay.code.lock if replay else None
        problems = {requirements.NAME: engine.install(upgrade=how.upgrade, lock=lock)}
        loaded = _load_replayed(engine, target, replay) if replay else engine.load(target)
        engine.register(loaded)
        problems[target] = bundle_files.relative_reads_error(reads)
        report = _with_local_problems(loaded.report, selection.root, problems, checking)
        # A file that looks beside itself may find less than it should, and no error.
        reads_neighbours = path.is_file() and b"__file__" in path.read_bytes()
        should_list = selection.whole_root and (checking or report.errors or not report.dags)
        if reads_neighbours or should_list:
            bundle_files.say_left_out(selection)
        list_after_failure = selection.whole_root and not (reads_neighbours or should_list)
        yield LoadedBundle(engine, report, selection if list_after_failure else None, target)
        if problem := bundle_files.relative_reads_error(reads):
            console.say(f"Warning: {problem}")


def _load_replayed(
    engine: "LocalEngine", target: str, replay: "Replay"
) -> "dag_files.LoadedBundle":
    """Load only the file that had the DAG on the cluster, if it still has."""
    earlier = {replay.run.dag_id: (replay.file, replay.dialect)}
    if target == "." and engine.selection.root / replay.file in engine.selection.files:
        loaded = engine.load(replay.file, earlier)
        if loaded.report.errors or any(spec.dag_id in earlier for spec in loaded.report.dags):
            return loaded
    return engine.load(target, earlier)


def _with_local_problems(
    report: "LoadReport", root: Path, problems: dict[str, Exception | None], checking: bool
) -> "LoadReport":
    """Add warnings that the copy cannot show, and `problems` that only a cluster would stop at."""
    from msgspec.structs import replace

    from orchestrator.bundle import requirements
    from orchestrator.config import airflow_settings
    from orchestrator.core.spec.load_report import LoadError, LoadWarning

    errors, warnings = report.errors, airflow_settings.ignored(os.environ, str(root))
    for file, problem in problems.items():
        if checking and isinstance(problem, BadInput):
            errors = (LoadError(file, None, str(problem)), *errors)
        elif problem and file == requirements.NAME:
            message = f"{problem}\nGoing on with the packages that are installed here."
            warnings.insert(0, LoadWarning("requirements", message, file))
        elif problem:
            warnings.append(LoadWarning("relative-path", str(problem), file))
    return replace(report, errors=errors, warnings=(*dict.fromkeys((*warnings, *report.warnings)),))


def _import_secrets(engine: "LocalEngine", how: LoadOptions) -> None:
    if how.variables or how.connections:
        from orchestrator.core.connections.airflow_exports import parse_connections, parse_variables

        values, records = how.variables, how.connections
        engine.add_settings(
            parse_variables(values.read_bytes(), values.name) if values else {},
            parse_connections(records.read_bytes(), records.name) if records else (),
        )


def problems_as_dicts(report: "LoadReport") -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    from msgspec.structs import asdict

    return [asdict(error) for error in report.errors], [asdict(w) for w in report.warnings]


def refuse_zero_limits(spec: "DagSpec") -> None:
    """Raise BadInput for a limit of 0, with which a local run would wait for ever.

    On a cluster it is allowed, as a later version may raise the limit.
    """
    limits = [
        (spec.line, "max_active_runs", spec.max_active_runs),
        (spec.line, "max_active_tasks", spec.max_active_tasks),
        *((t.line, "max_active_tis_per_dag", t.max_active_per_dag) for t in spec.tasks),
        *((t.line, "max_active_tis_per_dagrun", t.max_active_per_run) for t in spec.tasks),
    ]
    for line, name, most in limits:
        if most == 0:
            raise BadInput(f"{spec.file}:{line or 1}: {name} is 0, so the run would never end.")


def choose_dag(report: "LoadReport", dag_id: str | None, path: Path) -> "DagSpec":
    """Print the problems of loading, and return the DAG that is named, or the only one.

    A broken file is no obstacle to a DAG that is named and has loaded.
    """
    specs = {spec.dag_id: spec for spec in report.dags}
    errors, warnings = problems_as_dicts(report)
    about_it = [w for w in warnings if dag_id is None or w["dag_id"] in (None, dag_id)]
    console.print_problems(errors, about_it)
    if dag_id in specs:
        return specs[dag_id]
    if errors and dag_id is None:
        raise BadInput(f"{path} does not load.")
    if not specs and not errors:
        raise NotFound(f"{path} defines no DAG.")
    if dag_id is not None:
        where = f"has loaded from {path}" if errors else f"is in {path}"
        raise NotFound(f"No DAG {dag_id!r} {where}.{did_you_mean(dag_id, specs)}")
    if len(specs) > 1:
        raise BadInput(f"{path} has several DAGs. Choose one with --dag: {', '.join(specs)}.")
    return report.dags[0]
