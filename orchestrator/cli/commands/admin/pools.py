"""`pools`: set, list, import and export pools."""

import json
from pathlib import Path

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.commands.admin.team_exports import say_teams_left_out
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput

_POOL_KEYS = ("name", "slots", "used", "waiting", "description", "team")


@click.group()
def pools() -> None:
    """Pools limit how many tasks use something at once."""


@pools.command("set", cls=options.DashTolerantCommand)
@click.argument("name")
@click.argument("slots", type=int)
@click.argument("description", required=False)
@click.option("--include-deferred", is_flag=True, hidden=True)
@options.owner
@options.as_json
def set_pool(
    name: str,
    slots: int,
    description: str | None,
    include_deferred: bool,
    team: str | None,
    as_json: bool,
) -> None:
    """Make or resize a pool. -1 slots means no limit."""
    client = Client()
    client.call("PATCH", "/pools", {name: {"slots": slots, "description": description}}, team=team)
    name = name.strip()
    _warn_of_deferred([name] * include_deferred)
    shown = as_json and client.get(path("pools", name), team=team)
    console.print_result(shown, as_json, f"Set {name}.")


def _warn_of_deferred(names: list[str]) -> None:
    if names:
        console.say(f"include_deferred has no effect on {', '.join(names)}: waiting takes no slot.")


@pools.command()
@click.argument("name")
@options.owner
@options.as_json
def get(name: str, team: str | None, as_json: bool) -> None:
    """Show a pool and its use: the team's own, or else the cluster's."""
    pool = Client().get(path("pools", name), team=team)
    console.print_json(pool) if as_json else console.print_records([pool], False, *_POOL_KEYS)


@pools.command("list")
@click.option("--search", metavar="WORDS", help="In the name, the description or the team.")
@options.of_team
@options.as_json
def list_pools(search: str | None, team: str | None, as_json: bool) -> None:
    """List pools and their use."""
    every = Client().list("/pools", words=search)
    found = [pool for pool in every if team in (None, pool["team"])]
    console.print_records(found, as_json, *_POOL_KEYS)


@pools.command()
@click.argument("name")
@options.owner
@options.as_json
def delete(name: str, team: str | None, as_json: bool) -> None:
    """Delete a pool."""
    Client().call("DELETE", path("pools", name), team=team)
    console.print_result({"name": name}, as_json, f"Deleted {name}.")


@pools.command("import")
@click.argument("file", type=options.EXISTING_FILE)
@options.owner
def import_pools(file: Path, team: str | None) -> None:
    """Set the pools in a file that `export`, or Airflow's, wrote."""
    try:
        found = json.loads(file.read_bytes())
        body = {
            name: {"slots": pool["slots"], "description": pool.get("description")}
            for name, pool in found.items()
        }
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{file} is not JSON: {error}.") from None
    except (AttributeError, KeyError, TypeError):
        raise BadInput(f'{file} must look like {{"NAME": {{"slots": 4}}}}.') from None
    Client().call("PATCH", "/pools", body, team=team)
    _warn_of_deferred([name for name, pool in found.items() if pool.get("include_deferred")])
    click.echo(f"Pools imported: {len(body)}.")


@pools.command()
@click.argument("file", default="-")
@options.of_team
def export(file: str, team: str | None) -> None:
    """Write the cluster's pools, or a team's, as Airflow imports them."""
    every = Client().list("/pools")
    found = [pool for pool in every if pool["team"] == team]
    document = {
        p["name"]: {"slots": p["slots"], "description": p["description"] or ""} for p in found
    }
    console.write_export(file, json.dumps(document, indent=2))
    if team is None:
        say_teams_left_out(every, found)
