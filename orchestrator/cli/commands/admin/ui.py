"""`orchestrator ui`: a link that logs in."""

import click

from orchestrator.cli.api_client import Client


@click.command()
def ui() -> None:
    """Print a link that logs a browser in with your token. It works once, within 15 minutes."""
    click.echo(login_link(Client()))


def login_link(client: Client) -> str:
    return f"{client.url}{client.get('/login-link')['path']}"
