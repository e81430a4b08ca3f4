"""HTTP to a live Airflow: finding its API, logging in, paging, and waiting when it is busy."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from orchestrator.cli.output import console
from orchestrator.config.server_address import is_loopback, server_url
from orchestrator.core.errors import (
    BadInput,
    Conflict,
    Forbidden,
    NotFound,
    Unreachable,
    root_cause,
)
from orchestrator.core.wording import shortened

USER, PASSWORD, TOKEN = "AIRFLOW_API_USER", "AIRFLOW_API_PASSWORD", "AIRFLOW_API_TOKEN"
AT_ONCE = 4  # requests, which is how many Airflow 2's webserver answers by default

_PAGE = 100
_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 60
_OUTAGE_SECONDS, _RATE_LIMIT_SECONDS = 30.0, 300.0
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5.0
_REFUSALS = {404: NotFound, 409: Conflict}
_COPIED_FROM_A_BROWSER = re.compile(r"/(api/v[12]|home|dags)(/.*)?$")


class ServerError(Unreachable):
    """Airflow has answered 500, again and again."""


class _Trouble(NamedTuple):
    """Why a request got no answer, and for how many seconds it is worth repeating."""

    words: str
    patience: float
    wait: float = 0  # that Airflow has asked for
    error: type[Unreachable] = Unreachable


def base_url(given: str) -> str:
    """Return the address of an Airflow in one spelling, or raise BadInput."""
    parts = urlsplit(server_url(given, "--url"))
    if "@" in urlsplit(given).netloc:
        raise BadInput(f"Leave the login out of --url, and set {USER} and {PASSWORD}.")
    path = _COPIED_FROM_A_BROWSER.sub("", parts.path)
    return requests.utils.requote_uri(parts._replace(path=path).geturl())


class Session:
    """A login to one Airflow, which threads may share. Every request must be safe to repeat."""

    def __init__(self, url: str) -> None:
        self.url = base_url(url)
        self._token = os.environ.get(TOKEN, "").strip()
        self._login = os.environ.get(USER, ""), os.environ.get(PASSWORD, "")
        if not (self._token or all(self._login)):
            raise BadInput(f"Set {USER} and {PASSWORD}, or {TOKEN}, for the Airflow at {self.url}.")
        if not (self._token.isascii() and self._token.isprintable()):
            raise BadInput(f"{TOKEN} is not a token.")
        self._has_own_token = bool(self._token)
        self._http = requests.Session()
        found = self._http.merge_environment_settings(self.url, {}, None, None, None)
        self._http.verify, self._http.trust_env = found["verify"], not is_loopback(self.url)
        self._http.auth = self._sign
        self._slots = threading.Semaphore(AT_ONCE)
        self._not_before = 0.0
        self._told: set[str] = set()
        self._is_found = False
        self.is_closed = threading.Event()
        self.major, self.version = self._find_api()
        self.api_url = f"{self.url}/api/v{self.major - 1}"
        self._is_found = True
        if self.major == 3 and not self._token:
            self._log_in()

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        if self._token and not (request.url or "").endswith("/auth/token"):
            request.headers["Authorization"] = f"Bearer {self._token}"
        elif "/api/v1/" in (request.url or ""):
            requests.auth.HTTPBasicAuth(*map(os.fsencode, self._login))(request)
        return request

    def _find_api(self) -> tuple[int, str]:
        answers = []
        for major in (3, 2):
            response = self._send("GET", f"{self.url}/api/v{major - 1}/version")
            version = _json_or_none(response) if response.status_code == 200 else None
            if isinstance(version, dict) and str(version.get("version")).startswith(f"{major}."):
                return major, console.one_line(version["version"])
            answers.append(response)
        if refusal := next((r for r in answers if r.status_code in (401, 403)), None):
            raise self._error_for(refusal)
        status = f"{answers[-1].status_code} {answers[-1].headers.get('Location', '')}".strip()
        raise BadInput(
            f"There is no REST API of Airflow 2 or 3 at {self.url}: "
            f"{answers[-1].request.path_url} answered {console.one_line(status)}."
        )

    def _log_in(self) -> None:
        body = dict(zip(("username", "password"), self._login, strict=True))
        response = self._send("POST", f"{self.url}/auth/token", json=body)
        answer = _json_or_none(response) if response.ok else None
        if isinstance(answer, dict) and isinstance(token := answer.get("access_token"), str):
            self._token = token
        elif response.status_code in (400, 401, 403):
            raise Forbidden(f"Airflow does not accept {USER} and {PASSWORD}.")
        else:
            raise BadInput(
                f"Airflow gives no token for a password: /auth/token answered "
                f"{response.status_code}. Set {TOKEN}."
            )

    def call(self, method: str, route: str, body: Any = None, **query: Any) -> Any:
        """Make a request and return its JSON, or raise one of our errors."""
        url = self.api_url + route
        response = self._send(method, url, json=body, params=query)
        if response.status_code in (401, 403) and self.major == 3 and not self._has_own_token:
            with suppress(BadInput, Forbidden):
                self._log_in()  # as its token may have expired
                response = self._send(method, url, json=body, params=query)
        if response.status_code >= 300:
            raise self._error_for(response)
        if (answer := _json_or_none(response)) is None and response.content not in (b"", b"null"):
            raise Unreachable(f"Airflow's answer to {_named(response)} is not JSON.")
        return answer

    def pages(self, route: str, key: str, **query: Any) -> Iterator[tuple[list[Any], int]]:
        """Yield each page of a list with the length of the whole, however small Airflow cuts it."""
        offset = 0
        while True:
            answer = self.call("GET", route, limit=_PAGE, offset=offset, **query)
            match answer:
                case {"total_entries": int(total)} if isinstance(page := answer.get(key), list):
                    yield page, total
                case _:
                    raise Unreachable(f"Airflow's answer for {route} is no list of {key}.")
            if not page or (offset := offset + len(page)) >= total:
                return

    def now(self) -> datetime:
        """The time by Airflow's clock, to the second."""
        date = self._send("GET", f"{self.api_url}/version").headers.get("Date")
        return parsedate_to_datetime(date).astimezone(UTC) if date else datetime.now(UTC)

    def _send(self, method: str, url: str, **options: Any) -> requests.Response:
        """Send a request, and again for as long as there is hope that Airflow will answer it."""
        failing_since, pause = None, _FIRST_PAUSE_SECONDS
        while not self.is_closed.wait(max(0, self._not_before - time.monotonic())):
            if isinstance(outcome := self._try(method, url, options), requests.Response):
                return outcome
            failing_since, wait = failing_since or time.monotonic(), max(pause, outcome.wait)
            if time.monotonic() + wait > failing_since + outcome.patience:
                raise outcome.error(f"Airflow at {self.url} {console.one_line(outcome.words)}.")
            if wait > 1:
                self._say_once(f"Airflow {console.one_line(outcome.words)}. Waiting for it.")
            self._not_before = max(self._not_before, time.monotonic() + wait)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        raise Unreachable("The command is ending.")

    def _try(self, method: str, url: str, options: dict[str, Any]) -> requests.Response | _Trouble:
        # A wrong address is told at once.
        patience, timeout = (
            (_OUTAGE_SECONDS, _ANSWER_SECONDS) if self._is_found else (0, _CONNECT_SECONDS * 2)
        )
        try:
            with self._slots:
                response = self._http.request(
                    method,
                    url,
                    timeout=(_CONNECT_SECONDS, timeout),
                    allow_redirects=False,
                    **options,
                )
        except requests.ReadTimeout:
            return _Trouble(f"has not answered in {timeout} s", patience)
        except requests.RequestException as error:
            return _Trouble(f"cannot be reached: {root_cause(error)}", patience)
        words = f"answers {response.status_code} {response.reason} to {_named(response)}"
        match response.status_code:
            case 429:
                patience = _RATE_LIMIT_SECONDS if self._is_found else _OUTAGE_SECONDS
                return _Trouble(
                    "limits the rate of requests (429)", patience, _asked_wait(response)
                )
            case 500:  # which is more often a fault than an outage
                return _Trouble(words, min(patience, 1), error=ServerError)
            case 502 | 503 | 504:
                return _Trouble(f"answers {response.status_code} {response.reason}", patience)
        return response

    def _say_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            console.say(text)

    def _error_for(self, response: requests.Response) -> Exception:
        status, body = response.status_code, _json_or_none(response)
        given = body.get("detail") or body.get("title") if isinstance(body, dict) else None
        detail = shortened(console.one_line(str(given or response.reason)), 300).rstrip(".")
        if status in (401, 403):
            login = TOKEN if self._has_own_token else f"{USER} and {PASSWORD}"
            basic = "/api/v1/" in response.url and not self._has_own_token
            return Forbidden(
                f"Airflow refuses {_named(response)} ({status} {detail}). Check {login}, and that "
                f"user's permissions{', and that [api] auth_backends has basic_auth' * basic}."
            )
        if status < 400:
            place = console.one_line(response.headers.get("Location"))
            return BadInput(f"Airflow sends {_named(response)} on to {place}. Check the login.")
        kind = _REFUSALS.get(status, BadInput)
        return kind(f"Airflow answers {status} to {_named(response)}: {detail}.")


def _named(response: requests.Response) -> str:
    return f"{response.request.method} {urlsplit(response.url).path}"


def _asked_wait(response: requests.Response) -> float:
    try:
        return Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
    except InvalidHeader:
        return 0


def _json_or_none(response: requests.Response) -> Any:
    try:
        return response.json()
    except (ValueError, RecursionError):
        return None
