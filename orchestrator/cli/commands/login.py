"""`login` and `logout`."""

import hashlib
import os
import secrets
import sys
import threading
import webbrowser
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

import click

from orchestrator.cli.api_client import Client, NotLoggedIn, cluster_url
from orchestrator.cli.commands.login_code import CodeReceiver
from orchestrator.cli.output import console
from orchestrator.config import home_folder, settings
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.standalone.files import write_private

_WAIT_SECONDS = 15 * 60


@click.command()
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def login(no_browser: bool) -> None:
    """Sign in through the cluster's identity provider, and keep the login for later commands.

    Over SSH, open the link on your own computer, and paste the code that it shows.
    """
    client = Client((cluster_url(), ""), base="")
    cluster = client.get("/login/provider")
    if not cluster["single_sign_on"]:
        raise BadInput(f"{client.url} has no single sign-on. Set {settings.TOKEN} to a token.")
    home_folder.ensure()
    (file := home_folder.login_file(client.url)).parent.mkdir(mode=0o700, exist_ok=True)
    session = _sign_in(client, cluster["public_url"], no_browser)
    replaced = home_folder.saved_login(client.url)
    write_private(file, session["secret"])
    if replaced:
        with suppress(BadInput, Unreachable):
            _end_session(client.url, replaced)
    who, until = (
        f"{session['name']} ({session['roles']})",
        console.short_time(session["expires_at"]),
    )
    click.echo(f"Logged in to {client.url} as {who}, until {until} UTC.")
    if settings.TOKEN.is_set():
        console.say(f"Commands will use {settings.TOKEN} instead, as long as it is set.")


@click.command()
@click.option("--person", metavar="NAME", help="As an admin, end every login of this person.")
def logout(person: str | None) -> None:
    """End the login that `orchestrator login` has kept."""
    if person is not None:
        Client(base="").call("POST", "/logout/person", {"name": person})
        click.echo(f"Logged out {person} everywhere.")
        return
    url = cluster_url()
    if not (secret := home_folder.saved_login(url)):
        click.echo(f"You are not logged in to {url}.")
        return
    home_folder.login_file(url).unlink(missing_ok=True)
    try:
        _end_session(url, secret)
    except Unreachable as error:
        raise Unreachable(f"{error} The login is deleted here, and will expire there.") from None
    click.echo(f"Logged out of {url}.")


def _end_session(url: str, secret: str) -> None:
    with suppress(NotLoggedIn):
        Client((url, secret), base="").call("POST", "/logout")


def _sign_in(client: Client, public_url: str, no_browser: bool) -> dict[str, str]:
    """Send the user to the provider, and trade the code that they come back with for a session."""
    verifier = secrets.token_urlsafe(32)
    query = {"challenge": hashlib.sha256(verifier.encode()).hexdigest()}
    is_remote = "SSH_CONNECTION" in os.environ
    with CodeReceiver(listen=not is_remote) as receiver:
        if receiver.port:
            query["port"] = str(receiver.port)
        target = f"{urlsplit(public_url).path}/login/cli?{urlencode(query)}"
        link = f"{public_url}/login/sso?{urlencode({'next': target})}"
        console.say(f"Open this link to sign in:\n\n{link}\n\nIf it shows a code, paste that here.")
        # Without a display it would start a text browser, which takes over the terminal.
        has_display = sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
        if not no_browser and ("BROWSER" in os.environ or (has_display and not is_remote)):
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        for code in receiver.codes(_WAIT_SECONDS):
            try:
                body = {"code": code, "verifier": verifier}
                session: dict[str, str] = client.call("POST", "/login/redeem", body)
            except BadInput as refusal:
                console.say(f"{refusal} Open the link again, or paste the code once more.")
            else:
                return session
    raise BadInput("No valid code has come. Run `orchestrator login` again.")
