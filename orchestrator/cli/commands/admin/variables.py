"""`variables`: set, get, import and export Variables."""

import json
from pathlib import Path

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.commands.admin.team_exports import say_teams_left_out
from orchestrator.cli.output import console
from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.wording import listed


@click.group()
def variables() -> None:
    """Variables, which are stored encrypted."""


@variables.command("set", cls=options.DashTolerantCommand)
@click.argument("key")
@click.argument("value", required=False)
@click.option("--description")
@click.option(
    "-j",
    "--json",
    "--serialize-json",
    "serialize_json",
    is_flag=True,
    help="Store the value as a JSON string.",
)
@options.owner
def set_variable(
    key: str, value: str | None, description: str | None, serialize_json: bool, team: str | None
) -> None:
    """Set a Variable's value, its description, or both."""
    if value is None and description is None:
        raise click.UsageError("Missing argument 'VALUE'.")
    text = json.dumps(value) if serialize_json and value is not None else value
    client = Client()
    client.call(
        "PATCH", "/variables", {key: {"value": text, "description": description}}, team=team
    )
    key = key.strip()
    console.print_result({"key": key}, serialize_json, f"Set {key}.")
    if team is None:
        _say_if_hidden(client, key)


def _say_if_hidden(client: Client, key: str) -> None:
    """Name the teams that will not see the value, if it is the cluster's that has been set."""

    def owners(**query: bool) -> list[str | None]:
        return [
            v["team"] for v in client.list("/variables", search=key, **query) if v["key"] == key
        ]

    if (teams := [team for team in owners() if team]) and owners(one_owner=True) == [None]:
        console.say(f"The tasks of {listed(teams)} still get their team's own {key}.")


@variables.command()
@click.argument("key")
@click.option("-d", "--default", help="What to print if there is no such Variable.")
@click.option("-j", "--json", "is_json", is_flag=True, help="Refuse a value that is not JSON.")
@options.owner
def get(key: str, default: str | None, is_json: bool, team: str | None) -> None:
    """Print a Variable's value."""
    try:
        value = Client().get(path("variables", key), team=team)["value"]
    except NotFound:
        if default is None:
            raise
        value = default
    if is_json:
        try:
            json.loads(value)
        except (ValueError, RecursionError):
            raise BadInput(f"The value of {key!r} is not JSON.") from None
    click.echo(value, color=True)  # or a pipe would get it without its escape codes


@variables.command("list")
@click.option("--search", metavar="WORDS", help="In the key, the description or the team.")
@options.of_team
@options.as_json
def list_variables(search: str | None, team: str | None, as_json: bool) -> None:
    """List the cluster's Variables and your teams', without their values."""
    found = Client().list("/variables", words=search, team=team)
    console.print_records(found, as_json, "key", "description", "team")


@variables.command()
@click.argument("key")
@options.owner
def delete(key: str, team: str | None) -> None:
    """Delete a Variable."""
    Client().call("DELETE", path("variables", key), team=team)
    click.echo(f"Deleted {key}.")


@variables.command("import")
@click.argument("file", type=options.EXISTING_FILE)
@click.option(
    "-a",
    "--action-on-existing-key",
    "on_existing",
    type=click.Choice(["overwrite", "fail", "skip"]),
    default="overwrite",
    show_default=True,
)
@options.owner
def import_variables(file: Path, on_existing: str, team: str | None) -> None:
    """Set the Variables in a file that `export`, or Airflow's, wrote."""
    from orchestrator.core.connections.airflow_exports import parse_variables

    client, found = Client(), parse_variables(file.read_bytes(), file.name)
    if on_existing != "overwrite":
        existing = client.list("/variables", team=team, one_owner=True)
        known = {each["key"] for each in existing}
        taken = sorted(key for key in found if key in known or key.strip() in known)
        if taken and on_existing == "fail":
            raise BadInput(f"These exist, so nothing was imported: {console.first_of(taken, 20)}.")
        found = {key: found[key] for key in found.keys() - taken}
    body = {key: {"value": value, "description": about} for key, (value, about) in found.items()}
    client.call("PATCH", "/variables", body, team=team)
    click.echo(f"Variables imported: {len(found)}.")


@variables.command()
@click.argument("file", default="-")
@options.owner
def export(file: str, team: str | None) -> None:
    """Write a team's or the cluster's Variables, with their values, as Airflow imports them."""
    client = Client()
    found = client.get("/exports/variables", team=team)
    document = {
        v["key"]: {"value": v["value"], "description": v["description"]}
        if v["description"]
        else v["value"]
        for v in found
    }
    console.write_export(file, json.dumps(document, indent=2))
    if team is None:
        say_teams_left_out(client.list("/variables"), found)
