"""The client of the REST API, for the commands that talk to a cluster."""

import io
import os
import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any, TypeVar
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter

from orchestrator.cli.output import console
from orchestrator.config import home_folder, settings
from orchestrator.config.server_address import is_loopback, server_url
from orchestrator.core.errors import BadInput, Conflict, NotFound, Unreachable, root_cause
from orchestrator.core.reporting.json_views import CLI_USER_AGENT

T = TypeVar("T")

_NAMES_WITH_SLASHES = ("variables", "connections", "pools")
_API = "/api/v1"
_PAGE = 1000
_TIMEOUTS = (5, 120)
_LARGE_BODY = 256 * 1024
_SLOWEST_BYTES_PER_SECOND = 100_000
_OUTAGE_SECONDS = 300.0


def path(*parts: str) -> str:
    """Join names into a route, quoting each, or raise BadInput if one cannot be a name."""
    for part in parts:
        if not part.strip("."):
            raise BadInput(f"{part!r} is not a name.")
        # The server would read a slash as the start of another route.
        if "/" in part and parts[0] not in _NAMES_WITH_SLASHES:
            raise BadInput(f"{part!r} is not an id: none has a slash.")
    return "".join(f"/{quote(part, safe='', errors='backslashreplace')}" for part in parts)


class NotLoggedIn(BadInput):
    """The server does not accept the token or the saved login."""


def cluster_url() -> str:
    """Return the URL from the settings, or else that of `up`."""
    if url := settings.URL.get().strip() or home_folder.standalone_cluster().get("url"):
        return server_url(url)
    raise Unreachable(
        "There is no cluster to talk to. Start one with `orchestrator up`, "
        f"or set {settings.URL} and {settings.TOKEN}."
    )


def _find_token(url: str) -> str:
    """Return the token of the settings, or else the saved login, or else the token of `up`."""
    if token := settings.TOKEN.get().strip() or home_folder.saved_login(url):
        return token
    if not settings.URL.get().strip() and (standalone := home_folder.standalone_cluster()):
        return standalone["token"]
    raise BadInput(
        f"Set {settings.TOKEN}, or run `orchestrator login` if the cluster has single sign-on. "
        "An admin makes a token with `orchestrator tokens create`."
    )


class _SlowLinkAdapter(HTTPAdapter):
    """Sends a large body in blocks. As one, all of it would have to go within a single timeout."""

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> Any:
        body = request.body
        if isinstance(body, bytes) and len(body) > _LARGE_BODY:
            request.body = io.BytesIO(body)  # type: ignore[assignment]
            # The server answers only when it has passed the body on to Postgres.
            options["timeout"] = (30, _TIMEOUTS[1] + len(body) / _SLOWEST_BYTES_PER_SECOND)
        return super().send(request, *args, **options)


class Client:
    """Makes requests to the routes under `base`, and raises our own errors for those that fail."""

    def __init__(self, url_and_token: tuple[str, str] | None = None, base: str = _API) -> None:
        self.url = server_url(url_and_token[0]) if url_and_token else cluster_url()
        self._token = url_and_token[1] if url_and_token else _find_token(self.url)
        if not (self._token.isascii() and self._token.isprintable()):
            raise BadInput(f"{settings.TOKEN} is not a token.")
        self._base = base
        self._session = requests.Session()
        self._session.mount(self.url, _SlowLinkAdapter())
        self._session.headers["User-Agent"] = CLI_USER_AGENT
        if self._token:
            self._session.headers["Authorization"] = f"Bearer {self._token}"
        # Read before the environment is shut out, which is only to keep loopback from proxies.
        found = self._session.merge_environment_settings(self.url, {}, None, None, None)
        self._session.verify = found["verify"]
        self._session.trust_env = not is_loopback(self.url)
        self._session.auth = lambda request: request  # or ~/.netrc would replace the token

    def request(
        self, method: str, route: str, *, seconds: float = _TIMEOUTS[1], **options: Any
    ) -> requests.Response:
        try:
            response = self._session.request(
                method,
                f"{self.url}{self._base}{route}",
                timeout=(_TIMEOUTS[0], seconds),
                allow_redirects=False,
                **options,
            )
        except requests.exceptions.InvalidJSONError:
            raise BadInput("That is not JSON: it holds NaN or an infinite number.") from None
        except UnicodeEncodeError as error:
            raise BadInput(f"{os.fsencode(error.object)!r} is not UTF-8 text.") from None
        except requests.RequestException as error:
            raise Unreachable(
                f"Cannot reach the server at {self.url}: {root_cause(error)}."
            ) from None
        if response.status_code < 300:
            return response
        try:
            detail = response.json()["detail"]
        except (ValueError, KeyError, TypeError):
            if response.status_code == 413:
                raise BadInput(
                    f"A proxy in front of {self.url} takes no request of that size. "
                    "Raise its limit, which in nginx is client_max_body_size."
                ) from None
            answer = (
                f"{response.status_code} {response.reason} {response.headers.get('Location', '')}"
            )
            raise Unreachable(f"The server at {self.url} answered {answer.strip()}.") from None
        if response.status_code >= 500:
            raise Unreachable(detail)
        if response.status_code == 401:
            if self._token and self._token == home_folder.saved_login(self.url):
                detail = f"Your login to {self.url} has expired or ended: run `orchestrator login`."
            raise NotLoggedIn(detail)
        raise {404: NotFound, 409: Conflict}.get(response.status_code, BadInput)(detail)

    def call(self, method: str, route: str, body: Any = None, **query: Any) -> Any:
        """Make a request with a JSON body, and return the JSON of its answer."""
        response = self.request(method, route, json=body, params=query)
        try:
            return response.json() if response.content else None
        except ValueError:
            raise Unreachable(
                f"What answers at {self.url} is not an orchestrator server."
            ) from None

    def get(self, route: str, **query: Any) -> Any:
        return self.call("GET", route, **query)

    def list(self, route: str, most: int | None = None, **query: Any) -> list[Any]:
        """Return the items of a list, from all its pages or up to `most`."""
        size = min(most or _PAGE, _PAGE)

        def items() -> Iterator[Any]:
            for offset in count(0, size):
                yield from (page := self.get(route, limit=size, offset=offset, **query))
                if len(page) < size:
                    return

        return [*islice(items(), most)]


def poll(look: Callable[[], T], slowest: float = 1.0) -> Iterator[T]:
    """Yield what `look` returns, again and again, quickly at first.

    Once one look has worked, it waits out an outage.
    """
    yield look()
    started = seen_at = time.monotonic()
    warned = False
    while True:
        time.sleep(min(slowest, 0.03 + (time.monotonic() - started) / 20))
        try:
            seen = look()
        except Unreachable as error:
            if time.monotonic() - seen_at > _OUTAGE_SECONDS:
                raise
            if not warned:
                console.say(f"{error} Still waiting.")
            warned = True
        else:
            seen_at, warned = time.monotonic(), False
            yield seen
