"""`tokens` and `audit`. With a database URL, tokens need no server: that makes the first one."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import click

from orchestrator.cli import options
from orchestrator.cli.api_client import Client, path
from orchestrator.cli.output import console
from orchestrator.config import settings
from orchestrator.core.errors import BadInput
from orchestrator.core.permissions import DATABASE_ACCESS, Grant, Role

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
@click.option(
    "--team", help="The team in which it has that role.  [default: NAME; a worker is shared]"
)
@click.option("--expires", help="30m, 12h, 90d or never.  [default: 365d; for a worker, never]")
def create(name: str, role: str, team: str | None, expires: str | None) -> None:
    """Print a new token. It cannot be shown again."""
    if expires is None:
        expires = "never" if role == Role.WORKER else "365d"
    lifetime = _lifetime(expires)
    if not _has_database():
        seconds = lifetime.total_seconds() if lifetime else None
        body = {"name": name, "role": role, "team": team, "seconds": seconds}
        click.echo(Client().call("POST", "/tokens", body)["token"])
        return
    from orchestrator.cli.commands.admin.database import open_database
    from orchestrator.services.access import tokens

    click.echo(tokens.create(open_database(), DATABASE_ACCESS, name, Role(role), team, lifetime))


@tokens.command(
    help=f"Make the value of {settings.TOKEN} a worker's token, unless it is one already.\n\n"
    "This is for deployments that hand out their secrets before the cluster first runs. "
    f"It needs {settings.DATABASE_URL}."
)
@click.argument("name")
@click.option("--team", help="The team whose tasks its workers run.  [default: they are shared]")
def register(name: str, team: str | None) -> None:
    from orchestrator.cli.commands.admin.database import open_database
    from orchestrator.services.access import tokens

    secret = settings.TOKEN.get().strip()
    if not secret:
        raise BadInput(f"Set {settings.TOKEN} to the token that the workers will send.")
    is_new = tokens.register(open_database(), DATABASE_ACCESS, name, team, secret)
    click.echo(f"Registered {name}." if is_new else f"{name} is registered already.")


def _all_tokens() -> Sequence[Mapping[str, Any]]:
    if not _has_database():
        return Client().list("/tokens")
    from orchestrator.cli.commands.admin.database import open_database
    from orchestrator.services.access import tokens

    return tokens.list_all(open_database(), DATABASE_ACCESS)


@tokens.command("list")
@options.as_json
def list_tokens(as_json: bool) -> None:
    """List tokens, with their grants."""
    found = _all_tokens()
    rows = found if as_json else [{**t, "grants": _in_words(t["grants"])} for t in found]
    keys = ("name", "team", "role", "expires_at", "revoked_at", "grants")
    console.print_records(rows, as_json, *keys)


def _in_words(grants: Iterable[Mapping[str, Any]]) -> str:
    return ", ".join(str(Grant(**grant)) for grant in grants)


_where = options.combined(
    click.option("--team", help="In this team."),
    click.option("--all-teams", is_flag=True, help="In every team, also those to come."),
)


def _require_one_place(team: str | None, all_teams: bool) -> None:
    if all_teams == (team is not None):
        raise click.UsageError("Give either --team or --all-teams.")


@tokens.command()
@click.argument("name")
@click.option("--role", required=True, type=click.Choice(["viewer", "operator", "admin"]))
@_where
@click.option(
    "--runs-only",
    is_flag=True,
    help="An operator who triggers, pauses, backfills, clears, marks and cancels, and no more.",
)
def grant(name: str, role: str, team: str | None, all_teams: bool, runs_only: bool) -> None:
    """Give a token a role in another team, or in all.

    It replaces an earlier grant for the same. An admin of one team may do there what an operator
    may, and is no admin of the cluster.
    """
    _require_one_place(team, all_teams)
    new = Grant(Role(role), team, runs_only)
    if _has_database():
        from orchestrator.cli.commands.admin.database import open_database
        from orchestrator.services.access import tokens

        tokens.grant(open_database(), DATABASE_ACCESS, name, new)
    else:
        body = {**new._asdict(), "all_teams": all_teams}
        Client().call("POST", path("tokens", name, "grants"), body)
    click.echo(f"{name} is now {new}.")


@tokens.command()
@click.argument("name")
@_where
def ungrant(name: str, team: str | None, all_teams: bool) -> None:
    """Take back a token's grant for one team, or its grant for all teams."""
    _require_one_place(team, all_teams)
    if _has_database():
        from orchestrator.cli.commands.admin.database import open_database
        from orchestrator.services.access import tokens

        tokens.ungrant(open_database(), DATABASE_ACCESS, name, team)
    else:
        Client().call("DELETE", path("tokens", name, "grants"), team=team, all_teams=all_teams)
    click.echo(f"Took back the grant of {name} for {team or 'all teams'}.")


@tokens.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Refuse a token from now on."""
    # First, as the caller may be revoking their own token.
    of_workers = [t for t in _all_tokens() if t["role"] == Role.WORKER and not t["revoked_at"]]
    if _has_database():
        from orchestrator.cli.commands.admin.database import open_database
        from orchestrator.services.access import tokens

        tokens.revoke(open_database(), DATABASE_ACCESS, name)
    else:
        Client().call("DELETE", path("tokens", name))
    click.echo(f"Revoked {name}.")
    team = next((token["team"] for token in of_workers if token["name"] == name), None)
    if team and [token["team"] for token in of_workers].count(team) == 1:
        console.say(
            f"That was the last worker token of {team}: its tasks now go to shared workers."
        )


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
