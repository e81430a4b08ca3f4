"""`workers`: list and drain the workers of a cluster."""

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path, poll
from orchestrator.cli.output import console


@click.group()
def workers() -> None:
    """Workers of a cluster."""


@workers.command("list")
@options.as_json
def list_workers(as_json: bool) -> None:
    """List workers, with their slots, queues and load."""
    keys = ("name", "status", "running", "slots", "queues", "team", "host", "version")
    console.print_records(Client().list("/workers"), as_json, *keys, "seen_at", "problem")


@workers.command()
@click.argument("name")
@click.option("--wait", is_flag=True, help="Return when it has gone.")
def drain(name: str, wait: bool) -> None:
    """Have a worker take nothing new, finish what it runs, and exit.

    Of several with one name, the newest drains. To choose another, give its id, which is in
    `workers list --json`.
    """
    client = Client()
    named = [each for each in client.list("/workers") if name in (each["name"], each["id"])]
    named.sort(key=lambda each: (each["status"] != "draining", each["started_at"]))
    chosen = named.pop()["id"] if named else name
    client.call("POST", path("workers", chosen, "drain"))
    if named:
        console.say(f"Other workers of that name go on: {', '.join(each['id'] for each in named)}")
    for listed in poll(lambda: client.list("/workers")):
        states = {worker["status"] for worker in listed if worker["id"] == chosen}
        if not states or (not wait and states == {"draining"}):
            break
    click.echo(f"{name} {'is draining' if states else 'has gone'}.")
