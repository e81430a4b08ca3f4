"""`submit`, which uploads a bundle, and `bundles`, which lists and transfers them."""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from orchestrator.bundle.pack import pack
from orchestrator.cli import bundle_files, options
from orchestrator.cli.api_client import Client, poll
from orchestrator.cli.api_client import path as route
from orchestrator.cli.commands.dry_run import WAY_ON, print_preview
from orchestrator.cli.output import console
from orchestrator.config import airflow_settings
from orchestrator.core.errors import BadInput, Unreachable

_NO_WORKER_SECONDS = 30
_NAMED_TASKS = 8


@click.command()
@click.argument("path", type=options.EXISTING)
@click.option("--name", metavar="BUNDLE", help="The bundle's name.  [default: that of PATH]")
@click.option("--team", help="The team that it is for.  [default: yours]")
@click.option("--paused", is_flag=True, help="New DAGs start paused, even if they ask not to.")
@click.option(
    "--keep-going",
    is_flag=True,
    help="Take the files that load. The DAGs of the others stay as they were.",
)
@click.option("--dry-run", is_flag=True, help="Print what would change, and change nothing.")
@click.option("--markdown", is_flag=True, help="Print a dry run as Markdown, for a pull request.")
@options.upgrade
@options.loading
@options.as_json
def submit(
    path: Path,
    name: str | None,
    team: str | None,
    paused: bool,
    keep_going: bool,
    dry_run: bool,
    markdown: bool,
    upgrade: bool,
    airflow: int | None,
    root: Path | None,
    include: tuple[str, ...],
    as_json: bool,
) -> None:
    """Upload a file or folder, and return once its DAGs can be triggered.

    A single file takes along the modules it imports and the files it names; with --root, the
    whole root goes. If anything fails to load, nothing changes, unless you give --keep-going.
    """
    if markdown and (as_json or not dry_run):
        raise BadInput("--markdown goes with --dry-run, and without --json.")
    client = Client()
    selection, relative = bundle_files.choose(path, root, include)
    root, base, target = selection.root, selection.base, selection.root / relative
    left_out = bundle_files.say_left_out(selection)
    if not any(file.is_relative_to(root) for file in selection.files):
        raise BadInput(f"{path} holds no files to submit.")
    name = name or re.sub(
        r"[^\w.@+-]+", "_", target.stem if target.is_file() else target.name
    ).lstrip(".@+-")
    query = {"root": root.relative_to(base).as_posix(), "target": relative}
    flags = {"upgrade": upgrade or None, "paused": paused or None, "keep_going": keep_going or None}
    response = client.request(
        "POST",
        route("bundles", name, "previews" if dry_run else "versions"),
        params=query | flags | {"airflow": airflow, "team": team},
        data=pack(selection.files, base),
        headers={"Content-Type": "application/zip"},
    )
    here = [asdict(warning) for warning in airflow_settings.ignored(os.environ, str(root))]
    if dry_run:
        seen = wait_until_loaded(client, response.json()["id"], is_preview=True)
        seen["warnings"] += [each for each in here if each not in seen["warnings"]]
        print_preview(seen | {"left_out": left_out}, as_json=as_json, as_markdown=markdown)
        return
    follow_submission(client, response.json(), as_json, here, way_on=WAY_ON, left_out=left_out)


def wait_until_loaded(
    client: Client, submission_id: int, *, is_preview: bool = False
) -> dict[str, Any]:
    """Return the submission once it has been loaded, or raise if no worker comes to do so."""
    where = route("previews" if is_preview else "submissions", str(submission_id))
    worker_seen_at = time.monotonic()
    seen: dict[str, Any]
    for seen in poll(lambda: client.get(where)):
        if seen["state"] != "loading":
            break
        worker_seen_at = time.monotonic() if seen["workers"] else worker_seen_at
        if time.monotonic() - worker_seen_at > _NO_WORKER_SECONDS:
            whose = f" of the team {team!r}" if (team := seen.get("worker_team")) else ""
            then = "" if is_preview else " The first one to start will load the submission."
            raise Unreachable(f"No worker{whose} is running.{then}")
    return seen


def follow_submission(
    client: Client,
    submission: dict[str, Any],
    as_json: bool,
    warnings: Iterable[dict[str, Any]] = (),
    way_on: str = "",
    **more: object,
) -> None:
    """Wait for a submission to load, and print what it has changed or why it was refused.

    `warnings` and `more` are about this machine, of which the loading worker knows nothing.
    `way_on` is added to a refusal if only some files are to blame.
    """
    seen = wait_until_loaded(client, submission["id"])
    seen["warnings"] += [each for each in warnings if each not in seen["warnings"]]
    console.print_problems(seen["errors"], seen["warnings"])
    if as_json:
        console.print_json(seen | more)
    title = f"{seen['team']}/{seen['bundle']}"
    if seen["state"] == "rejected":
        hint = way_on if seen.get("broken_files") else ""
        raise BadInput(f"{title} did not load, so nothing has changed.{hint}")
    if seen["state"] == "superseded":
        raise BadInput(f"A later submission of {title} was accepted first, and stays.")
    if as_json:
        return
    without = ""
    if broken := seen.get("broken_files"):
        names = console.one_line(console.first_of(broken, _NAMED_TASKS))
        without = f", without {console.counted(len(broken), 'broken file')}: {names}"
    if seen["state"] == "unchanged":
        click.echo(f"{title} is unchanged{without}.")
        return
    click.echo(f"{title} is now at version {seen['version']}{without}.")
    rows = (
        (c["dag_id"], _CHANGES.get(c["change"], c["change"]), _tasks(c)) for c in seen["changes"]
    )
    console.print_table(("dag", "change", "tasks"), rows)


_CHANGES = {"same": "same graph", "kept": "kept as it was"}


def _tasks(change: dict[str, Any]) -> str:
    parts = []
    for how in ("added", "changed", "removed"):
        if names := change[f"tasks_{how}"]:
            label = "" if how == change["change"] != "changed" else f"{how} "
            parts.append(label + console.first_of(names, _NAMED_TASKS))
    return "; ".join(parts)


@click.group()
def bundles() -> None:
    """What `submit` has uploaded. A bundle belongs to a team, and a DAG id to one bundle."""


@bundles.command("list")
@options.as_json
def list_bundles(as_json: bool) -> None:
    """List bundles, with their DAGs."""
    console.print_records(Client().list("/bundles"), as_json, "team", "name", "version", "dags")


@bundles.command()
@click.argument("bundle", metavar="TEAM/BUNDLE")
@click.argument("new_team")
def transfer(bundle: str, new_team: str) -> None:
    """Give a bundle to another team."""
    where = route("bundles", *options.split_bundle(bundle), "transfer")
    Client().call("POST", where, {"team": new_team})
    click.echo(f"{bundle} belongs to {new_team} now.")
