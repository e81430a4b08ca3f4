"""`connections`: add, edit, list, import and export connections."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.commands.admin.team_exports import say_teams_left_out
from orchestrator.cli.output import console
from orchestrator.core import limits
from orchestrator.core.connections import connection_uri
from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.records import ConnectionRecord

_overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace all of what has the same id. See also `edit`."
)
_PARTS = ("host", "port", "login", "password", "schema", "extra", "description")
_parts = options.combined(
    click.option("--conn-type"), *(click.option(f"--conn-{part}", part) for part in _PARTS)
)


@click.group()
def connections() -> None:
    """Connections, which are stored encrypted."""


def _store(records: Sequence[ConnectionRecord], overwrite: bool, team: str | None) -> None:
    body = [msgspec.structs.asdict(record) for record in records]
    try:
        Client().call("POST", "/connections", body, overwrite=overwrite, team=team)
    except Conflict as clash:
        raise Conflict(f"{clash} Edit it, or replace it with --overwrite.") from None


def _check_extra(text: str | None) -> None:
    with suppress(ValueError, RecursionError):
        if not text or isinstance(json.loads(text), dict):
            return
    raise BadInput('--conn-extra must be a JSON object, such as {"region": "eu"}.')


@connections.command()
@click.argument("conn_id", metavar="ID")
@click.option(
    "--conn-uri", "uri", metavar="URI", help="All of it; or - to read it from standard input."
)
@click.option("--conn-json", "document", metavar="JSON", help="All of it, as a JSON object.")
@_parts
@_overwrite
@options.owner
def add(
    conn_id: str,
    uri: str | None,
    document: str | None,
    overwrite: bool,
    team: str | None,
    **parts: Any,
) -> None:
    """Add a connection."""
    parts = {name: value for name, value in parts.items() if value is not None}
    if [bool(uri), bool(document), "conn_type" in parts].count(True) != 1:
        raise BadInput("Give one of --conn-uri, --conn-json and --conn-type.")
    if uri == "-" and not (uri := sys.stdin.read().strip()):
        raise BadInput("Standard input holds no URI.")
    _check_extra(parts.get("extra"))
    if uri or document:
        if clash := parts.keys() - {"description", "extra"}:
            raise BadInput(f"--conn-{min(clash)} goes with --conn-type, not with a URI or JSON.")
        whole = (
            connection_uri.from_uri(conn_id, uri)
            if uri
            else connection_uri.from_json(conn_id, document or "")
        )
        parts = {**msgspec.to_builtins(whole), **parts}
        del parts["conn_id"]
    _store([connection_uri.from_json(conn_id, parts)], overwrite, team)
    click.echo(f"Added {conn_id.strip()}.")


@connections.command()
@click.argument("conn_id", metavar="ID")
@_parts
@options.owner
@options.as_json
def edit(conn_id: str, team: str | None, as_json: bool, **parts: str | None) -> None:
    """Change the fields given, and keep the others. An empty value empties a field."""
    if not (given := {name: value for name, value in parts.items() if value is not None}):
        raise BadInput("Name a field to change, such as --conn-host.")
    _check_extra(given.get("extra"))
    record = connection_uri.from_json(conn_id, given)
    body = {name: getattr(record, name) for name in given}
    Client().call("PATCH", path("connections", conn_id), body, team=team)
    console.print_result({"conn_id": conn_id}, as_json, f"Changed {conn_id}.")


@connections.command()
@click.argument("conn_id", metavar="ID")
@options.owner
@options.as_json
def get(conn_id: str, team: str | None, as_json: bool) -> None:
    """Show a connection, with its password."""
    found = Client().get(path("connections", conn_id), team=team)
    found["uri"] = connection_uri.to_uri(msgspec.convert(found, ConnectionRecord))
    if as_json:
        console.print_json(found)
    else:
        console.print_table(
            ("field", "value"), (row for row in found.items() if row[1] is not None)
        )


@connections.command("test")
@click.argument("conn_id", metavar="ID")
@click.option("--bundle", help="Whose packages to use.  [default: one that has the provider]")
@click.option("--queue", help="Test it on a worker of this queue.")
@click.option(
    "--timeout",
    "seconds",
    type=click.FloatRange(0, limits.LONGEST_CONNECTION_TEST_SECONDS, min_open=True),
    default=limits.CONNECTION_TEST_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="How long the hook may take.",
)
@options.owner
@options.as_json
def test_connection(conn_id: str, team: str | None, as_json: bool, **where: object) -> None:
    """Have a worker test a connection with its hook. Exit 1 unless it works."""
    result = Client().call("POST", "/connections/test", {"conn_id": conn_id, **where}, team=team)
    words = {"passed": "works", "failed": "does not work", "untested": "cannot be tested"}
    summary = f"{conn_id} {words[result['outcome']]} on the worker {result['worker']}"
    console.print_result(result, as_json, f"{summary}: {result['message']}")
    if result["outcome"] != "passed":
        raise SystemExit(1)


@connections.command("list")
@click.option("--search", "--conn-id", help="Part of the id.")
@options.of_team
@options.as_json
def list_connections(search: str | None, team: str | None, as_json: bool) -> None:
    """List the cluster's connections and your teams', without passwords and extras."""
    keys = ("conn_id", "conn_type", "host", "port", "login", "description", "team")
    console.print_records(Client().list("/connections", search=search, team=team), as_json, *keys)


@connections.command()
@click.argument("conn_id", metavar="ID")
@options.owner
def delete(conn_id: str, team: str | None) -> None:
    """Delete a connection."""
    Client().call("DELETE", path("connections", conn_id), team=team)
    click.echo(f"Deleted {conn_id}.")


@connections.command("import")
@click.argument("file", type=options.EXISTING_FILE)
@_overwrite
@options.owner
def import_connections(file: Path, overwrite: bool, team: str | None) -> None:
    """Add the connections in a JSON, YAML or env file that `export`, or Airflow's, wrote."""
    from orchestrator.core.connections.airflow_exports import parse_connections

    _store(found := parse_connections(file.read_bytes(), file.name), overwrite, team)
    click.echo(f"Connections imported: {len(found)}.")


@connections.command()
@click.argument("file", default="-")
@click.option(
    "--file-format",
    "--format",
    type=click.Choice(["json", "yaml", "env"]),
    help="[default: by FILE's ending]",
)
@click.option(
    "--serialization-format",
    "form",
    type=click.Choice(["uri", "json"]),
    help="Of each line of an env file.  [default: uri]",
)
@options.owner
def export(file: str, file_format: str | None, form: str | None, team: str | None) -> None:
    """Write a team's or the cluster's connections, with their passwords, for Airflow or us."""
    client = Client()
    found = client.get("/exports/connections", team=team)
    document = {c["conn_id"]: {k: v for k, v in c.items() if k != "conn_id"} for c in found}
    match file_format or Path(file).name.rpartition(".")[2].lower():
        case "yaml" | "yml":
            import yaml

            text = yaml.safe_dump(document)
        case "env" if form == "json":
            text = "\n".join(f"{name}={json.dumps(parts)}" for name, parts in document.items())
        case "env":
            records = msgspec.convert(found, list[ConnectionRecord])
            text = "\n".join(f"{r.conn_id}={connection_uri.to_uri(r)}" for r in records)
        case _:
            text = json.dumps(document, indent=2)
    console.write_export(file, text)
    if team is None:
        say_teams_left_out(client.list("/connections"), client.list("/connections", one_owner=True))
