"""`pools` and `workers`."""

import json
from pathlib import Path

import click

from orchestrator.cli import options, output
from orchestrator.cli.client import Client, path, poll
from orchestrator.core.errors import BadInput


@click.group()
def pools() -> None:
    """Pools limit how many tasks use something at once."""


@pools.command("set", context_settings={"ignore_unknown_options": True})  # so that -1 is a number
@click.argument("name")
@click.argument("slots", type=int)
@click.argument("description", required=False)
def set_pool(name: str, slots: int, description: str | None) -> None:
    """Make or resize a pool. -1 slots means no limit."""
    Client().call("PATCH", "/pools", {name: {"slots": slots, "description": description}})
    click.echo(f"Set {name}.")


@pools.command("list")
@options.as_json
def list_pools(as_json: bool) -> None:
    """List pools and their use."""
    keys = ("name", "slots", "used", "waiting", "description")
    output.print_records(Client().list("/pools"), as_json, *keys)


@pools.command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete a pool."""
    Client().call("DELETE", path("pools", name))
    click.echo(f"Deleted {name}.")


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
    if counting := [name for name, pool in found.items() if pool.get("include_deferred")]:
        output.say(
            f"include_deferred has no effect on {', '.join(counting)}: waiting takes no slot."
        )
    click.echo(f"Pools imported: {len(body)}.")


@pools.command()
@click.argument("file", default="-")
def export(file: str) -> None:
    """Write all pools, as Airflow imports them."""
    found = Client().list("/pools")
    document = {
        p["name"]: {"slots": p["slots"], "description": p["description"] or ""} for p in found
    }
    output.write_export(file, json.dumps(document, indent=2))


@click.group()
def workers() -> None:
    """Workers of a cluster."""


@workers.command("list")
@options.as_json
def list_workers(as_json: bool) -> None:
    """List workers, with their slots, queues and load."""
    keys = ("name", "status", "running", "slots", "queues", "host", "seen_at")
    output.print_records(Client().list("/workers"), as_json, *keys)


@workers.command()
@click.argument("name")
@click.option("--wait", is_flag=True, help="Return when it has gone.")
def drain(name: str, wait: bool) -> None:
    """Have a worker take nothing new, finish what it runs, and exit."""
    client = Client()
    client.call("POST", path("workers", name, "drain"))
    for roster in poll(lambda: client.list("/workers")):
        states = {worker["status"] for worker in roster if worker["name"] == name}
        if not states or (not wait and states == {"draining"}):
            break
    click.echo(f"{name} {'is draining' if states else 'has gone'}.")
