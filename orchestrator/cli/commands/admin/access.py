"""`tokens` and `audit`. With a database URL, tokens need no server: that makes the first one."""

import re
from datetime import timedelta

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.output import console
from orchestrator.config import settings
from orchestrator.core.errors import BadInput
from orchestrator.core.permissions import DATABASE_ACCESS, Role

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _has_database() -> bool:
    return settings.DATABASE_URL.is_set()


def _lifetime(text: str) -> timedelta | None:
    if text.lower() == "never":
        return None
    if found := re.fullmatch(r"([1-9]\d{0,3}) ?([smhd])", text.lower()):
        return timedelta(**{_UNITS[found[2]]: int(found[1])})
    raise BadInput(f"--expires takes a time such as 30m, 12h or 90d, or never; not {text!r}.")


@click.group()
def tokens() -> None:
    """Tokens for the API, the pages and these commands."""


@tokens.command()
@click.argument("name")
@click.option("--role", required=True, type=click.Choice([role.value for role in Role]))
@click.option("--team", help="Tokens of one team share their bundles.  [default: NAME]")
@click.option("--expires", default="365d", show_default=True, help="30m, 12h, 90d or never.")
def create(name: str, role: str, team: str | None, expires: str) -> None:
    """Print a new token. It cannot be shown again."""
    lifetime = _lifetime(expires)
    if not _has_database():
        seconds = lifetime.total_seconds() if lifetime else None
        body = {"name": name, "role": role, "team": team, "seconds": seconds}
        click.echo(Client().call("POST", "/tokens", body)["token"])
        return
    from orchestrator.cli.commands.admin.database import open_database
    from orchestrator.services.access import tokens

    click.echo(tokens.create(open_database(), DATABASE_ACCESS, name, Role(role), team, lifetime))


@tokens.command("list")
@options.as_json
def list_tokens(as_json: bool) -> None:
    """List tokens."""
    if _has_database():
        from orchestrator.cli.commands.admin.database import open_database
        from orchestrator.services.access import tokens

        found = tokens.list_all(open_database(), DATABASE_ACCESS)
    else:
        found = Client().list("/tokens")
    console.print_records(found, as_json, "name", "team", "role", "expires_at", "revoked_at")


@tokens.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Refuse a token from now on."""
    if _has_database():
        from orchestrator.cli.commands.admin.database import open_database
        from orchestrator.services.access import tokens

        tokens.revoke(open_database(), DATABASE_ACCESS, name)
    else:
        Client().call("DELETE", path("tokens", name))
    click.echo(f"Revoked {name}.")


@click.command()
@click.option("--actor", help="A token's name.")
@click.option("--target", help="A DAG, bundle, pool, Variable, connection or token.")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True)
@options.as_json
def audit(actor: str | None, target: str | None, limit: int, as_json: bool) -> None:
    """Show who did what, newest first."""
    found = Client().list("/audit", limit, actor=actor, target=target)
    console.print_records(found, as_json, "at", "actor", "action", "target", "detail")


@click.command()
def ui() -> None:
    """Print a link that logs a browser in with your token. It works once, within 15 minutes."""
    click.echo(login_link(Client()))


def login_link(client: Client) -> str:
    return f"{client.url}{client.get('/login-link')['path']}"
