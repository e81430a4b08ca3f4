"""`pools`: set, list, import and export pools."""

import json
from pathlib import Path

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput

_POOL_KEYS = ("name", "slots", "used", "waiting", "description")


@click.group()
def pools() -> None:
    """Pools limit how many tasks use something at once."""


@pools.command("set", cls=options.DashTolerantCommand)
@click.argument("name")
@click.argument("slots", type=int)
@click.argument("description", required=False)
@click.option("--include-deferred", is_flag=True, hidden=True)
@options.as_json
def set_pool(
    name: str, slots: int, description: str | None, include_deferred: bool, as_json: bool
) -> None:
    """Make or resize a pool. -1 slots means no limit."""
    client = Client()
    client.call("PATCH", "/pools", {name: {"slots": slots, "description": description}})
    _warn_of_deferred([name] * include_deferred)
    console.print_result(as_json and client.get(path("pools", name)), as_json, f"Set {name}.")


def _warn_of_deferred(names: list[str]) -> None:
    if names:
        console.say(f"include_deferred has no effect on {', '.join(names)}: waiting takes no slot.")


@pools.command()
@click.argument("name")
@options.as_json
def get(name: str, as_json: bool) -> None:
    """Show a pool and its use."""
    pool = Client().get(path("pools", name))
    console.print_json(pool) if as_json else console.print_records([pool], False, *_POOL_KEYS)


@pools.command("list")
@options.as_json
def list_pools(as_json: bool) -> None:
    """List pools and their use."""
    console.print_records(Client().list("/pools"), as_json, *_POOL_KEYS)


@pools.command()
@click.argument("name")
@options.as_json
def delete(name: str, as_json: bool) -> None:
    """Delete a pool."""
    Client().call("DELETE", path("pools", name))
    console.print_result({"name": name}, as_json, f"Deleted {name}.")


@pools.command("import")
@click.argument("file", type=options.EXISTING_FILE)
def import_pools(file: Path) -> None:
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
    Client().call("PATCH", "/pools", body)
    _warn_of_deferred([name for name, pool in found.items() if pool.get("include_deferred")])
    click.echo(f"Pools imported: {len(body)}.")


@pools.command()
@click.argument("file", default="-")
def export(file: str) -> None:
    """Write all pools, as Airflow imports them."""
    found = Client().list("/pools")
    document = {
        p["name"]: {"slots": p["slots"], "description": p["description"] or ""} for p in found
    }
    console.write_export(file, json.dumps(document, indent=2))
