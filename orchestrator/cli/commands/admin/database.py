"""`db` and `keygen`: commands that work on the database itself."""

import os
from datetime import datetime

import click

from orchestrator.cli import options
from orchestrator.cli.output import console
from orchestrator.config import home_folder, settings
from orchestrator.core.permissions import DATABASE_ACCESS
from orchestrator.core.reporting.json_views import iso
from orchestrator.services.bundles import cleaning
from orchestrator.services.dags import deleting
from orchestrator.services.secrets import key_rotation
from orchestrator.store import schema
from orchestrator.store.db.postgres import Postgres
from orchestrator.store.secrets import cipher


def open_database(pool_size: int = 1, **options: bool) -> Postgres:
    """Refuses a schema that is older or newer than this program."""
    database = Postgres(settings.DATABASE_URL.require(), pool_size=pool_size, **options)
    schema.require_current(database)
    return database


@click.command(help=f"Print a new value for {settings.SECRET_KEY}.")
def keygen() -> None:
    click.echo(cipher.new_key())


@click.group(help=f"The database that {settings.DATABASE_URL} names.")
def db() -> None:
    pass


@db.command()
def migrate() -> None:
    """Create or upgrade the schema."""
    before, after = schema.migrate(Postgres(settings.DATABASE_URL.require(), timeouts=False))
    change = "is up to date" if before == after else "was upgraded" if before else "was created"
    click.echo(f"The schema {change} (revision {after}).")


@db.command()
def check() -> None:
    """Exit 0 if the database answers, and 3 if not."""
    with Postgres(settings.DATABASE_URL.require()).connect():
        click.echo("The database answers.")


@db.command()
@click.option("--before", "--clean-before-timestamp", type=options.DATE, required=True)
@click.option("--dag", help="Only this DAG's runs, and no versions.")
@click.option("--logs-only", is_flag=True, help="Delete their logs, and keep all else.")
@click.option("-n", "--dry-run", is_flag=True, help="Only count them.")
@options.ignored_flags("--skip-archive")
@options.yes
def clean(before: datetime, dag: str | None, logs_only: bool, dry_run: bool, yes: bool) -> None:
    """Delete runs that ended before a date, with their tasks, logs and XComs.

    Versions of bundles that were replaced before it are deleted too, unless a run is left of them.
    """
    if standalone_url := home_folder.standalone_cluster().get("database_url"):
        os.environ.setdefault(settings.DATABASE_URL.name, standalone_url)
    database = open_database(timeouts=False)
    old = deleting.find_old_runs(database, DATABASE_ACCESS, before, dag)
    runs = console.counted(len(old.pks), "run")
    with_versions = dag is None and not logs_only
    unneeded = (
        cleaning.count_old_versions(database, DATABASE_ACCESS, before) if with_versions else 0
    )
    versions = console.counted(unneeded, "old version")
    if dry_run or not (old.pks or unneeded):
        click.echo(f"{runs} ended before {console.short_time(iso(before))} UTC.")
        if unneeded:
            click.echo(f"No run needs {versions} of bundles.")
        if with_versions and not dry_run:
            cleaning.free_files(database, DATABASE_ACCESS)
        return
    if logs_only:
        console.confirm(f"Delete the logs of {runs}?", yes)
        deleted = deleting.delete_old_logs(database, DATABASE_ACCESS, old)
        click.echo(f"Deleted {console.counted(deleted, 'log')}.")
        return
    more = ", and the old versions of bundles that no other run needs" if with_versions else ""
    console.confirm(f"Delete {runs}, with tasks, logs and XComs{more}?", yes)
    deleted = deleting.delete_old_runs(database, DATABASE_ACCESS, old)
    click.echo(f"Deleted {console.counted(deleted, 'run')}.")
    if with_versions and (freed := cleaning.delete_old_versions(database, DATABASE_ACCESS, before)):
        click.echo(f"Deleted {console.counted(freed, 'old version')} of bundles.")


@db.command(
    "rotate-key", help=f"Encrypt every secret with the first key of {settings.SECRET_KEY}=NEW,OLD."
)
def rotate_key() -> None:
    keys = cipher.Cipher(settings.SECRET_KEY.require())
    count = key_rotation.rotate(open_database(timeouts=False), DATABASE_ACCESS, keys)
    click.echo(f"Encrypted {count} secrets with the first key. The others can be dropped.")
