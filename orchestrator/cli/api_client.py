"""The client of the REST API, for the commands that talk to a cluster."""

import os
import time
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

import requests

from orchestrator.cli.output import console
from orchestrator.config import home_folder, settings
from orchestrator.core.errors import BadInput, NotFound, Unreachable

T = TypeVar("T")

_NAMES_WITH_SLASHES = ("variables", "connections", "pools")
_PAGE = 1000
_TIMEOUTS = (5, 120)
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


def _find_cluster() -> tuple[str, str]:
    """Return the URL and the token: from the settings, or else those of `up`."""
    url, token = settings.URL.get().strip(), settings.TOKEN.get().strip()
    if url:
        if not token:
            raise BadInput(
                f"Set {settings.TOKEN}. An admin makes one with `orchestrator tokens create`."
            )
        return url, token
    if not (standalone := home_folder.standalone_cluster()):
        raise Unreachable(
            "There is no cluster to talk to. Start one with `orchestrator up`, "
            f"or set {settings.URL} and {settings.TOKEN}."
        )
    return standalone["url"], token or standalone["token"]


class Client:
    """Makes requests to /api/v1, and raises our own errors for those that fail."""

    def __init__(self, url_and_token: tuple[str, str] | None = None) -> None:
        url, token = url_and_token or _find_cluster()
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise BadInput(f"{settings.URL} must look like https://HOST or http://HOST:PORT.")
        if not (token.isascii() and token.isprintable()):
            raise BadInput(f"{settings.TOKEN} is not a token.")
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
        self.url = self.url.removesuffix("/api/v1")
        self._session = requests.Session()
        self._session.headers["Authorization"] = f"Bearer {token}"
        # A proxy cannot reach this machine's loopback, and should not see the token.
        self._session.trust_env = parts.hostname not in ("127.0.0.1", "::1", "localhost")
        self._session.auth = lambda request: request  # or ~/.netrc would replace the token

    def request(self, method: str, route: str, **options: Any) -> requests.Response:
        try:
            response = self._session.request(
                method,
                f"{self.url}/api/v1{route}",
                timeout=_TIMEOUTS,
                allow_redirects=False,
                **options,
            )
        except requests.exceptions.InvalidJSONError:
            raise BadInput("That is not JSON: it holds NaN or an infinite number.") from None
        except UnicodeEncodeError as error:
            raise BadInput(f"{os.fsencode(error.object)!r} is not UTF-8 text.") from None
        except requests.RequestException as error:
            raise Unreachable(
                f"Cannot reach the server at {self.url}: {_root_cause(error)}."
            ) from None
        if response.status_code < 300:
            return response
        try:
            detail = response.json()["detail"]
        except (ValueError, KeyError, TypeError):
            answer = (
                f"{response.status_code} {response.reason} {response.headers.get('Location', '')}"
            )
            raise Unreachable(f"The server at {self.url} answered {answer.strip()}.") from None
        if response.status_code >= 500:
            raise Unreachable(detail)
        raise NotFound(detail) if response.status_code == 404 else BadInput(detail)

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


def _root_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return getattr(error, "strerror", None) or str(error)
