"""`orchestrator flower`."""

import logging
import secrets

import click

from orchestrator.cli.commands.services.startup import bind, listening, require_broker
from orchestrator.cli.output import service_log
from orchestrator.config import settings, url_path
from orchestrator.config.server_address import server_url
from orchestrator.core.errors import BadInput
from orchestrator.process.imports import uncollected

log = logging.getLogger(__name__)


@click.command(
    help=f"Run Flower.\n\nAdmins get in with their login to the server at {settings.URL}. Without "
    f"single sign-on, {settings.FLOWER_AUTH} is a USER:PASSWORD that works too."
)
@listening(5555)
@click.option(
    "-u",
    "--url-prefix",
    envvar=settings.FLOWER_URL_PREFIX.name,
    metavar="PATH",
    help=f"The path under which a proxy serves it.  [default: that of {settings.FLOWER_URL}]",
)
def flower(host: str, port: int, url_prefix: str | None) -> None:
    with uncollected():
        from orchestrator.broker.flower import serve

    service_log.configure()
    prefix, server, broker_url = _prefix(url_prefix), _server(), require_broker()
    bind(host, port).close()
    passwords = _passwords()
    log.info("Flower is on http://%s:%d%s", host, port, prefix)
    serve(broker_url, host, port, passwords=passwords, server=server, prefix=prefix)


def _prefix(given: str | None) -> str:
    path = given or url_path.path_of(settings.FLOWER_URL.get())
    if (root := url_path.as_root(path)) is None:
        raise BadInput(
            f"Flower cannot serve under {path!r}. "
            f"Give --url-prefix or {settings.FLOWER_URL} a path such as /flower."
        )
    return root


def _server() -> str:
    """The server that checks logins. A cluster that has a provider must not fall to a password."""
    if settings.URL.is_set():
        return server_url(settings.URL.get())
    if settings.PUBLIC_URL.is_set():
        return server_url(settings.PUBLIC_URL.get(), settings.PUBLIC_URL)
    if settings.OIDC_ISSUER.is_set():
        raise BadInput(
            f"Set {settings.URL}: with single sign-on, the server checks Flower's logins."
        )
    return ""


def _passwords() -> list[str]:
    if settings.FLOWER_AUTH.is_set():
        setting, logins = settings.FLOWER_AUTH, [settings.FLOWER_AUTH.get()]
    elif (setting := settings.FLOWER_BASIC_AUTH).is_set():
        logins = [login.strip() for login in setting.get().strip(", ").split(",")]
    else:
        logins = [f"admin:{secrets.token_urlsafe(18)}"]
        log.info(
            "%s is not set. Without single sign-on, and until it stops, the login is %s",
            settings.FLOWER_AUTH,
            logins[0],
        )
    if not all(part for login in logins for part in login.partition(":")):
        more = ", with commas between several" if setting is settings.FLOWER_BASIC_AUTH else ""
        raise BadInput(f"{setting} must look like USER:PASSWORD{more}.")
    return logins
