"""The `orchestrator` command. A command's module is imported only when it is used."""

import errno
import os
import sys
from importlib import import_module
from typing import Any

import click

from orchestrator.config import settings
from orchestrator.core.errors import OrchestratorError, Unreachable, did_you_mean

# Help is here, not in the modules, so that --help imports none of them.
_SECTIONS = {
    "Without servers": {
        "run": ("local:run", "Run one DAG to its end."),
        "check": ("local:check", "Load a file or folder, and report what is wrong."),
        "providers": ("providers:providers", "Add and list Airflow's provider packages."),
        "stubs": ("stubs:stubs", "Give your editor the types of `airflow` imports."),
    },
    "On a cluster": {
        "login": ("login:login", "Sign in through the cluster's identity provider."),
        "logout": ("login:logout", "End that login."),
        "submit": ("submit:submit", "Upload a file or folder of DAGs."),
        "dags": ("dags:dags", "List, trigger, pause, backfill, roll back."),
        "runs": ("runs:runs", "List, show, cancel, rerun."),
        "failures": ("failures:failures", "List failed tasks by cause; rerun a group."),
        "backfills": ("backfill:backfills", "List, pause, cancel."),
        "tasks": ("tasks:tasks", "Logs, explain, clear, mark; test or replay one here."),
        "approvals": ("approvals:approvals", "List and answer the tasks that wait for a person."),
        "assets": ("assets:assets", "List assets and their watchers; update one from outside."),
        "bundles": ("submit:bundles", "List and transfer bundles."),
        "airflow": ("takeover:airflow", "Compare with a live Airflow; adopt and return its DAGs."),
        "variables": ("admin.variables:variables", "Set, list, import, export."),
        "connections": ("admin.connections:connections", "Add, list, import, export."),
        "pools": ("admin.pools:pools", "Set, list, import, export."),
        "workers": ("admin.workers:workers", "List and drain workers."),
        "tokens": ("admin.access:tokens", "Create, list, revoke."),
        "ui": ("admin.access:ui", "Print a link that logs in to the pages."),
        "audit": ("admin.access:audit", "Who did what."),
    },
    "Services": {
        "up": ("admin.up:up", "Run a whole private cluster."),
        "coordinator": (
            "services.coordinator:coordinator",
            "Run a coordinator; a second one stands by.",
        ),
        "worker": ("services.worker:worker", "Run a worker."),
        "server": ("services.server:server", "Serve the REST API and the pages."),
        "flower": ("services.flower:flower", "Run Flower for this cluster."),
        "health": ("services.health:health", "Check this machine's coordinator or worker."),
        "db": ("admin.database:db", "Migrate, clean, rotate the key."),
        "keygen": ("admin.database:keygen", f"Print a new {settings.SECRET_KEY}."),
    },
}
_COMMANDS = {name: where for rows in _SECTIONS.values() for name, (where, _) in rows.items()}

# What Airflow calls things. Help leaves these out.
_AIRFLOW_COMMANDS = {
    "api-server": "services.server:server",
    "backfill create": "backfill:backfill",
    "celery flower": "services.flower:flower",
    "celery worker": "services.worker:worker",
    "dags details": "dags:show",
    "dags list-import-errors": "dags:errors",
    "dags list-runs": "runs:list_runs",
    "dags next-execution": "dags:upcoming",
    "dags state": "airflow_aliases:run_state",
    "dags test": "airflow_aliases:test_dag",
    "db init": "admin.database:migrate",
    "db upgrade": "admin.database:migrate",
    "rotate-fernet-key": "admin.database:rotate_key",
    "scheduler": "services.coordinator:coordinator",
    "standalone": "admin.up:up",
    "tasks failed-deps": "airflow_aliases:failed_deps",
    "tasks render": "airflow_aliases:render",
    "tasks state": "airflow_aliases:task_state",
    "tasks states-for-dag-run": "runs:show",
    "version": "airflow_aliases:version",
    "webserver": "services.server:server",
}
_NOT_NEEDED_HERE = {
    "dag-processor": "Workers load the files that `orchestrator submit` uploads.",
    "dags reserialize": "Use `orchestrator submit`, or `orchestrator dags reload DAG`.",
    "triggerer": "Workers run the triggers.",
    "users": "People use `orchestrator login`, or tokens: see `orchestrator tokens`.",
}

BAD_INPUT, UNREACHABLE, INTERRUPTED = 2, 3, 130
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


def _load(where: str) -> click.Command:
    """Import the command at `module:name`."""
    module, _, name = where.partition(":")
    command: click.Command = getattr(import_module(f"orchestrator.cli.commands.{module}"), name)
    return command


class _LazyGroup(click.Group):
    """Imports a command only when it is used, and turns our errors into exit codes."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            ctx.fail(f"There is no command {cmd_name!r}.{did_you_mean(cmd_name, _COMMANDS)}")
        return _load(_COMMANDS[cmd_name])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        for count in (2, 1):
            if (words := " ".join(args[:count])) in _AIRFLOW_COMMANDS:
                return words, _load(_AIRFLOW_COMMANDS[words]), args[count:]
            if words in _NOT_NEEDED_HERE:
                ctx.fail(f"There is no command {words!r}. {_NOT_NEEDED_HERE[words]}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, rows in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name, text) for name, (_, text) in rows.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except OrchestratorError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(UNREACHABLE if isinstance(error, Unreachable) else BAD_INPUT)
        except OSError as error:
            if error.errno not in _DISK_ERRORS:
                raise
            where = f"{error.filename}: " if error.filename else ""
            click.echo(f"Error: {where}{error.strerror}.", err=True)
            if error.filename is None:  # what could not be printed would fail again at the exit
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(BAD_INPUT)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="orchestrator")
def orchestrator() -> None:
    """Runs Airflow DAG files unchanged, without Airflow.

    Exit codes: 0 done, 1 the run or task failed, 2 bad input, 3 a service cannot be reached.
    """


def main() -> None:
    # `python -m` puts the current folder first, where a user's celery.py or workers/ may lie.
    if not sys.flags.safe_path and sys.path[0] in ("", os.getcwd()):  # noqa: PTH109
        sys.path.append(sys.path.pop(0))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    orchestrator(prog_name="orchestrator")
