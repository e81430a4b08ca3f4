"""`run` and `check`: commands that need no server."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from orchestrator.cli import options
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput

if TYPE_CHECKING:
    from orchestrator.core.spec.dag import DagSpec

INTERRUPTED = 130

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


post_mortem = click.option(
    "--pdb", "--post-mortem", "pdb", is_flag=True, help="Stop in the debugger where a task fails."
)


def dags_path(*spellings: str) -> Callable[[options.F], options.F]:
    names = ("--dags", "-S", "--subdir", *spellings)
    return click.option(*names, "path", type=options.EXISTING, default="dags", show_default=True)


@click.command()
@click.argument("path", type=options.EXISTING)
@click.option("--dag", "dag_id", metavar="ID", help="Which one, if there are several.")
@options.date
@options.no_date
@options.conf
@click.option(
    "--slots", type=click.IntRange(1, 1000), default=16, show_default=True, help="Tasks at once."
)
@click.option(
    "--watch", is_flag=True, help="Start its assets' watchers, and wait for their events."
)
@click.option(
    "--resume", is_flag=True, help="Go on with its last local run, and keep what succeeded."
)
@post_mortem
@click.option("-q", "--quiet", is_flag=True, help="Do not show what tasks print.")
@loading_options
@options.as_json
def run(
    path: Path,
    dag_id: str | None,
    date: datetime | None,
    no_date: bool,
    conf: Any,
    slots: int,
    watch: bool,
    resume: bool,
    pdb: bool,
    quiet: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Run one DAG to its end, with no server and no configuration."""
    if watch and (date or no_date or conf):
        raise BadInput("A run that --watch starts has no --date or --conf: the events decide.")
    if date and no_date:
        raise click.UsageError("Give --date or --no-date, not both.")
    if watch and resume:
        raise click.UsageError("Give --watch or --resume, not both.")
    from orchestrator.cli.local import loading
    from orchestrator.cli.local.terminal import Terminal

    terminal = Terminal(err=True, post_mortem=pdb)
    with loading.load_bundle(path, loading.LoadOptions(**how), terminal, slots) as loaded:
        from orchestrator.cli import bundle_files
        from orchestrator.cli.local import follow, last_run, resuming, watching

        engine, report, selection, _ = loaded
        root, started, kept = engine.selection.root, None, last_run.NOTHING_KEPT
        loading.refuse_zero_limits(spec := loading.choose_dag(report, dag_id, path))
        if resume:
            last = resuming.find(root, spec, date, conf, no_date=no_date)
            started, kept = resuming.resume(engine, spec, last)
        elif not watch:
            if watching.watched_assets(spec, spec):
                console.say("This run has no asset event. With --watch it waits for the watchers.")
            started = engine.trigger(spec.dag_id, date, conf, no_date=no_date)
        interruptions = follow.Interruptions(terminal)
        engine.start()
        started = started or watching.wait_for_run(engine, spec, report.dags, interruptions)
        if started is None:
            raise SystemExit(INTERRUPTED if interruptions.count else 1)
        follow.follow_run(engine, started, terminal, interruptions, quiet)
        last_run.save(engine, root, spec, started.pk, kept)
        result = follow.report_run(engine, started.pk, as_json)
        failed = [task for task in result["tasks"].values() if task["state"] == "failed"]
        if selection and result["state"] != "success" and not interruptions.count:
            bundle_files.say_left_out(selection)
        if failed and not interruptions.count:
            engine.settings.say_missing(task.get("reason", "") for task in failed)
            if not (resume or pdb):
                console.say(
                    "Add --resume to keep what succeeded, and --pdb to stop where it fails."
                )
    raise SystemExit(INTERRUPTED if interruptions.count else result["state"] != "success")


@click.command()
@click.argument("path", type=options.EXISTING)
@click.option("--strict", is_flag=True, help="Exit 2 on a warning too.")
@loading_options
@options.as_json
def check(path: Path, strict: bool, as_json: bool, **how: Any) -> None:
    """Load a file or folder, and report what is wrong with it."""
    from orchestrator.cli.local import loading

    with loading.load_bundle(path, loading.LoadOptions(**how), None, checking=True) as (
        engine,
        report,
        _,
        target,
    ):
        from msgspec import to_builtins

        from orchestrator.cli.output.airflow_readiness import print_summary
        from orchestrator.core.reporting.airflow_readiness import summarise

        errors, warnings = loading.problems_as_dicts(report)
        readiness = summarise(report, engine.survey(target))
    if as_json:
        dags = {spec.dag_id: _describe(spec) for spec in report.dags}
        problems = {"errors": errors, "warnings": warnings}
        console.print_json({"dags": dags, **problems, "migration": to_builtins(readiness)})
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
    has_more_to_say = readiness.paths or len(readiness.blockers) > len(errors)
    if not as_json and readiness.dags and (path.is_dir() or has_more_to_say):
        print_summary(readiness)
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
