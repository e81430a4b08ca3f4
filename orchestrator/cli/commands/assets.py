"""`assets`: what DAGs update and wait for."""

from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client
from orchestrator.cli.output import console


@click.group()
def assets() -> None:
    """Assets, which Airflow 2 calls datasets. URI may also be an asset's name."""


@assets.command("list")
@options.as_json
def list_assets(as_json: bool) -> None:
    """List assets, with the DAGs that update each, those that wait for it, and its watchers."""
    found = Client().list("/assets")
    if as_json:
        console.print_json(found)
    else:
        _print(found)


@assets.command()
@click.argument("uri")
@options.as_json
def show(uri: str, as_json: bool) -> None:
    """Show one asset, with the end of each watcher's log."""
    asset = Client().get("/assets/detail", uri=uri)
    if as_json:
        console.print_json(asset)
        return
    _print([asset])
    for name, log in asset["logs"].items():
        console.print_tail(name, log.encode())


@assets.command()
@click.argument("uri")
@click.option("--extra", type=options.JSON_OBJECT, help="The event's extra: a JSON object.")
@options.as_json
def update(uri: str, extra: dict[str, Any] | None, as_json: bool) -> None:
    """Announce an update of an asset, which starts the DAGs that wait for it."""
    done = Client().call("POST", "/assets/updates", {"uri": uri, "extra": extra or {}})
    reached = console.one_line(done["consumers"]) or "no DAG"
    console.print_result(done, as_json, f"Updated {done['uri']}. The update has reached {reached}.")
    for key, why in (("paused", "paused"), ("not_allowed", "not yours to trigger")):
        if done[key]:
            console.say(f"It has missed what is {why}: {console.one_line(done[key])}.")


def _print(found: list[dict[str, Any]]) -> None:
    rows = [
        each | {"watchers": [*{f"{w['name']}: {w['status']}": None for w in each["watchers"]}]}
        for each in found
    ]
    keys = ("uri", "name", "producers", "consumers", "updated_at", "watchers")
    console.print_records(rows, False, *keys)
    problems = (_problem(watcher) for each in found for watcher in each["watchers"])
    for problem in dict.fromkeys(filter(None, problems)):
        click.echo(f"\n{console.one_line(problem)}")


def _problem(watcher: dict[str, Any]) -> str | None:
    name = f"The watcher {watcher['name']}"
    if watcher["status"] == "waiting":
        return f"{name} waits for a worker of the queue {watcher['queue']!r}."
    if watcher["status"] == "failing":
        return (
            f"{name} has failed {console.counted(watcher['failures'], 'time')}: {watcher['error']}"
        )
    return None
