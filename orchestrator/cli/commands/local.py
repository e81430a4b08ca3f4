"""`run`, `check` and `tasks test`: commands that need no server."""

import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from orchestrator.cli import options
from orchestrator.cli.output import console
from orchestrator.config import home_folder, settings
from orchestrator.core.errors import BadInput, NotFound, did_you_mean

if TYPE_CHECKING:
    from orchestrator.bundle.selection import Selection
    from orchestrator.cli.local.engine import LocalEngine
    from orchestrator.core.spec.dag import DagSpec
    from orchestrator.core.spec.load_report import LoadReport

_INTERRUPTED = 130

loading_options = options.combined(
    options.loading,
    click.option(
        "--variables",
        type=options.EXISTING_FILE,
        metavar="FILE",
        help="Variables that Airflow exported.",
    ),
    click.option(
        "--connections",
        type=options.EXISTING_FILE,
        metavar="FILE",
        help="Connections that Airflow exported.",
    ),
    click.option(
        "--no-install", is_flag=True, help="Do not install the folder's requirements.txt."
    ),
    options.upgrade,
)


def dags_path(*spellings: str) -> Callable[[options.F], options.F]:
    names = ("--dags", "-S", "--subdir", *spellings)
    return click.option(*names, "path", type=options.EXISTING, default="dags", show_default=True)


@dataclass
class _Loading:
    airflow: int | None
    root: Path | None
    include: tuple[str, ...]
    variables: Path | None
    connections: Path | None
    no_install: bool
    upgrade: bool


class _Opened(NamedTuple):
    engine: "LocalEngine"
    report: "LoadReport"
    selection: "Selection | None"  # if what it leaves out is to be said after a failure
    target: str


@contextmanager
def _load(
    path: Path, how: _Loading, slots: int = 1, *, checking: bool = False
) -> Iterator[_Opened]:
    """Load a copy of the files that `submit` would send."""
    from workers.sandbox.sandbox import FOREVER, Image, Sandbox

    home = home_folder.ensure()
    folder = Path(tempfile.mkdtemp(prefix="orchestrator-")).resolve()
    (reads := folder / "reads" / "relative").parent.mkdir()
    reads.touch()
    variables = {settings.RELATIVE_READS.name: str(reads)}
    with closing(Sandbox(folder / "bytecode", **variables)) as sandbox:
        # The fork server starts on another core while this one imports the engine.
        sandbox.allow_until(time.monotonic() + FOREVER)
        threading.Thread(target=sandbox.warm, args=(Image(),), daemon=True).start()

        def interrupt(*_: object) -> None:
            sandbox.close()
            raise KeyboardInterrupt

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, interrupt)

        from orchestrator.bundle import requirements
        from orchestrator.bundle.pack import check_limits
        from orchestrator.cli import bundle_files
        from orchestrator.cli.local.engine import LocalEngine
        from orchestrator.core.spec.dag import Dialect

        dialect, install = Dialect(how.airflow) if how.airflow else None, not how.no_install
        try:
            selection, target = bundle_files.choose(path, how.root, how.include)
            if checking:
                check_limits(selection.files, selection.base)
            engine = LocalEngine(sandbox, home, folder, selection, dialect, slots, install)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        with closing(engine):
            _add_settings(engine, how)
            faults = {requirements.NAME: engine.install(upgrade=how.upgrade)}
            loaded = engine.load(target)
            engine.register(loaded)
            faults[target] = bundle_files.fault_of_relative_reads(reads)
            report = _with_surroundings(loaded.report, selection.root, faults, checking)
            # A file that looks beside itself may find less than it should, and no error.
            looks_around = path.is_file() and b"__file__" in path.read_bytes()
            is_wanted = selection.whole_root and (checking or report.errors or not report.dags)
            if looks_around or is_wanted:
                bundle_files.say_left_out(selection)
            is_unsaid = selection.whole_root and not (looks_around or is_wanted)
            yield _Opened(engine, report, selection if is_unsaid else None, target)
            if fault := bundle_files.fault_of_relative_reads(reads):
                console.say(f"Warning: {fault}")


def _with_surroundings(
    report: "LoadReport", root: Path, faults: dict[str, Exception | None], checking: bool
) -> "LoadReport":
    """Adds what the copy cannot show, and `faults`, by file, that only a cluster would stop at."""
    from msgspec.structs import replace

    from orchestrator.bundle import requirements
    from orchestrator.config import airflow_settings
    from orchestrator.core.spec.load_report import LoadError, LoadWarning

    errors, warnings = report.errors, airflow_settings.ignored(os.environ, str(root))
    for file, fault in faults.items():
        if checking and isinstance(fault, BadInput):
            errors = (LoadError(file, None, str(fault)), *errors)
        elif fault and file == requirements.NAME:
            message = f"{fault}\nGoing on with the packages that are installed here."
            warnings.insert(0, LoadWarning("requirements", message, file))
        elif fault:
            warnings.append(LoadWarning("relative-path", str(fault), file))
    return replace(report, errors=errors, warnings=(*dict.fromkeys((*warnings, *report.warnings)),))


def _add_settings(engine: "LocalEngine", how: _Loading) -> None:
    if how.variables or how.connections:
        from orchestrator.core.connections.airflow_exports import parse_connections, parse_variables

        values, records = how.variables, how.connections
        engine.add_settings(
            parse_variables(values.read_bytes(), values.name) if values else {},
            parse_connections(records.read_bytes(), records.name) if records else (),
        )


def _problems(report: "LoadReport") -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    from msgspec.structs import asdict

    return [asdict(error) for error in report.errors], [asdict(w) for w in report.warnings]


def _refuse_if_held(spec: "DagSpec") -> None:
    """On a cluster a later version may raise the limit. Here it would wait for ever."""
    limits = [
        (spec.line, "max_active_runs", spec.max_active_runs),
        (spec.line, "max_active_tasks", spec.max_active_tasks),
        *((t.line, "max_active_tis_per_dag", t.max_active_per_dag) for t in spec.tasks),
        *((t.line, "max_active_tis_per_dagrun", t.max_active_per_run) for t in spec.tasks),
    ]
    for line, name, most in limits:
        if most == 0:
            raise BadInput(f"{spec.file}:{line or 1}: {name} is 0, so the run would never end.")


def _choose(report: "LoadReport", dag_id: str | None, path: Path) -> "DagSpec":
    """A broken file is no obstacle to a DAG that is named and has loaded."""
    specs = {spec.dag_id: spec for spec in report.dags}
    errors, warnings = _problems(report)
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


@click.command()
@click.argument("path", type=options.EXISTING)
@click.option("--dag", "dag_id", metavar="ID", help="Which one, if there are several.")
@options.date
@options.conf
@click.option(
    "--slots", type=click.IntRange(1, 1000), default=16, show_default=True, help="Tasks at once."
)
@click.option("-q", "--quiet", is_flag=True, help="Do not show what tasks print.")
@loading_options
@options.as_json
def run(
    path: Path,
    dag_id: str | None,
    date: datetime | None,
    conf: Any,
    slots: int,
    quiet: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Run one DAG to its end, with no server and no configuration."""
    with _load(path, _Loading(**how), slots) as (engine, report, selection, _):
        from orchestrator.cli import bundle_files
        from orchestrator.cli.local import follow

        _refuse_if_held(spec := _choose(report, dag_id, path))
        started = engine.trigger(spec.dag_id, date, conf)
        interruptions = follow.Interruptions()
        engine.start()
        follow.follow_run(engine, started, interruptions, quiet)
        state = follow.report_run(engine, started.pk, as_json)["state"]
        if selection and state != "success" and not interruptions.count:
            bundle_files.say_left_out(selection)
    raise SystemExit(_INTERRUPTED if interruptions.count else state != "success")


@click.command()
@click.argument("path", type=options.EXISTING)
@click.option("--strict", is_flag=True, help="Exit 2 on a warning too.")
@loading_options
@options.as_json
def check(path: Path, strict: bool, as_json: bool, **how: Any) -> None:
    """Load a file or folder, and report what is wrong with it."""
    with _load(path, _Loading(**how), checking=True) as (engine, report, _, target):
        from msgspec import to_builtins

        from orchestrator.cli.output.airflow_readiness import print_summary
        from orchestrator.core.reporting.airflow_readiness import summarise

        errors, warnings = _problems(report)
        migration = summarise(report, engine.survey(target))
    if as_json:
        dags = {spec.dag_id: _describe(spec) for spec in report.dags}
        problems = {"errors": errors, "warnings": warnings}
        console.print_json({"dags": dags, **problems, "migration": to_builtins(migration)})
    elif report.dags:
        rows = (
            (
                s.dag_id,
                s.file,
                len(s.tasks),
                s.schedule.summary,
                f"{s.dialect.version}: {s.dialect.reason}",
            )
            for s in report.dags
        )
        console.print_table(("dag", "file", "tasks", "schedule", "airflow"), rows)
    console.print_problems(errors, warnings)
    counts = {"DAG": len(report.dags), "error": len(errors), "warning": len(warnings)}
    summary = ", ".join(console.counted(count, noun) for noun, count in counts.items())
    click.echo(f"{summary}.", err=as_json)
    has_more_to_say = migration.paths or len(migration.blockers) > len(errors)
    if not as_json and migration.dags and (path.is_dir() or has_more_to_say):
        print_summary(migration)
    if errors or (strict and warnings):
        raise SystemExit(2)


def _describe(spec: "DagSpec") -> dict[str, Any]:
    tasks = {
        task.task_id: {
            "upstream": sorted(task.upstream),
            "trigger_rule": task.trigger_rule,
            "retries": task.retry.retries,
        }
        for task in spec.tasks
    }
    dialect = {"airflow": spec.dialect.version, "airflow_reason": spec.dialect.reason}
    return {"file": spec.file, **dialect, "schedule": spec.schedule.summary, "tasks": tasks}


@click.command()
@click.argument("dag")
@click.argument("task")
@click.argument("date", type=options.DATE, required=False)
@dags_path()
@click.option(
    "-c", "--conf", "-t", "--task-params", type=options.CONF, help="The run's conf and params."
)
@click.option("--env-vars", type=options.CONF, help="For the task's environment: a JSON object.")
@options.map_index
@loading_options
@options.as_json
def test(
    dag: str,
    task: str,
    date: datetime | None,
    path: Path,
    conf: Any,
    env_vars: dict[str, Any] | None,
    map_index: int | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Run one task once, without servers. It ignores its dependencies and records nothing."""
    task, map_index = options.split_index(task, map_index)
    try:
        os.environ.update({name: str(value) for name, value in (env_vars or {}).items()})
    except (ValueError, OSError) as error:
        raise BadInput(f"--env-vars: {error}.") from None
    with _load(path, _Loading(**how)) as (engine, report, selection, _):
        from orchestrator.cli import bundle_files
        from orchestrator.cli.local import follow
        from orchestrator.services.runs import reports

        tasks = {spec.task_id: spec for spec in _choose(report, dag, path).tasks}
        if task not in tasks:
            raise NotFound(f"DAG {dag!r} has no task {task!r}.{did_you_mean(task, tasks)}")
        index = max(0, map_index or 0) if tasks[task].mapped_by else -1
        started, interruptions = engine.trigger(dag, date, conf), follow.Interruptions()
        follow.follow_task(engine, started, task, index, interruptions, as_json)
        with engine.database.connect() as db:
            ((name, result),) = reports.run_report(db, started)["tasks"].items()
        if selection and result["state"] == "failed":
            bundle_files.say_left_out(selection)
    if as_json:
        console.print_json(result)
    else:
        returned = (
            f", and returned {result['return_value']!r:.1000}" if "return_value" in result else ""
        )
        reason = f": {console.one_line(result['reason'])}" if "reason" in result else ""
        click.echo(f"{name} ended as {result['state']}{reason}{returned}")
    raise SystemExit(
        _INTERRUPTED if interruptions.count else result["state"] not in ("success", "skipped")
    )
