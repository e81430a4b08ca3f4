"""`variables`."""

import json
from pathlib import Path

import click

from orchestrator.cli import options, output
from orchestrator.cli.client import Client, path


@click.group()
def variables() -> None:
    """Variables, which are stored encrypted."""


@variables.command("set", context_settings={"ignore_unknown_options": True})  # a value may be -5
@click.argument("key")
@click.argument("value")
@click.option("--description")
@click.option("-j", "--serialize-json", is_flag=True, help="Store the value as a JSON string.")
def set_variable(key: str, value: str, description: str | None, serialize_json: bool) -> None:
    """Set a Variable."""
    setting = {"value": json.dumps(value) if serialize_json else value, "description": description}
    Client().call("PATCH", "/variables", {key: setting})
    click.echo(f"Set {key}.")


@variables.command()
@click.argument("key")
def get(key: str) -> None:
    """Print a Variable's value."""
    click.echo(Client().get(path("variables", key))["value"])


@variables.command("list")
@options.as_json
def list_variables(as_json: bool) -> None:
    """List Variables, without their values."""
    output.print_records(Client().list("/variables"), as_json, "key", "description")


@variables.command()
@click.argument("key")
def delete(key: str) -> None:
    """Delete a Variable."""
    Client().call("DELETE", path("variables", key))
    click.echo(f"Deleted {key}.")


@variables.command("import")
@click.argument("file", type=options.EXISTING_FILE)
def import_variables(file: Path) -> None:
    """Set the Variables in a file that `export`, or Airflow's, wrote."""
    from orchestrator.core.exported_settings import parse_variables

    found = parse_variables(file.read_bytes(), file.name)
    body = {key: {"value": value, "description": about} for key, (value, about) in found.items()}
    Client().call("PATCH", "/variables", body)
    click.echo(f"Variables imported: {len(found)}.")


@variables.command()
@click.argument("file", default="-")
def export(file: str) -> None:
    """Write all Variables, with their values, as Airflow imports them."""
    document = {
        v["key"]: {"value": v["value"], "description": v["description"]}
        if v["description"]
        else v["value"]
        for v in Client().get("/exports/variables")
    }
    output.write_export(file, json.dumps(document, indent=2))
