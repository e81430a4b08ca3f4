"""HTTP requests to the server that a connection names."""

import socket
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar
from urllib.parse import urlsplit

from orchestrator.authoring.config.connections import BaseHook, Connection
from orchestrator.authoring.exceptions import AirflowException, Unsupported

if TYPE_CHECKING:
    from requests import PreparedRequest, Response, Session
    from requests.adapters import BaseAdapter

# Keys of a connection's extra that are options. All its other keys are headers.
_SESSION_OPTIONS = ("stream", "cert", "proxies", "verify", "max_redirects", "trust_env")
_OPTIONS = (*_SESSION_OPTIONS, "timeout", "allow_redirects", "check_response", "srv_lookup")
_SYNONYMS = {"proxy": "proxies", "verify_ssl": "verify"}
_SHOWN_CHARS = 2_000


class HttpHook(BaseHook):
    """Makes requests with the address, login, headers and options of a connection."""

    conn_name_attr = "http_conn_id"
    default_conn_name = "http_default"
    conn_type = "http"
    hook_name = "HTTP"
    default_host = ""
    default_timeout: float | None = None
    default_headers: ClassVar[dict[str, str]] = {}

    def __init__(
        self,
        method: str = "POST",
        http_conn_id: str | None = default_conn_name,
        auth_type: Any = None,
        tcp_keep_alive: bool = True,
        tcp_keep_alive_idle: int = 120,
        tcp_keep_alive_count: int = 20,
        tcp_keep_alive_interval: int = 30,
        adapter: "BaseAdapter | None" = None,
    ) -> None:
        super().__init__()
        self.method = method.upper()
        self.http_conn_id = http_conn_id
        self.auth_type = auth_type
        self.adapter = adapter
        self.base_url = ""
        self.merged_extra: dict[str, Any] = {}
        probes = (tcp_keep_alive_idle, tcp_keep_alive_count, tcp_keep_alive_interval)
        self._keep_alive = probes if tcp_keep_alive else None

    def get_conn(
        self,
        headers: Mapping[str, Any] | None = None,
        extra_options: Mapping[str, Any] | None = None,
    ) -> "Session":
        from requests import Session

        session = Session()
        extra: dict[str, Any] = {}
        if self.http_conn_id:
            connection = self.get_connection(self.http_conn_id)
            self.base_url = self._base_url_of(connection)
            session.auth = self._auth(connection)
            extra = _without_synonyms(connection.extra_dejson)
        options = {name: _typed(extra.pop(name)) for name in _OPTIONS if name in extra}
        self.merged_extra = options | _without_synonyms(extra_options or {})
        if self.merged_extra.get("srv_lookup"):
            raise Unsupported("srv_lookup is not supported. Give the connection a host and port.")
        _apply(session, self.merged_extra)
        extra_headers = {name: str(value) for name, value in extra.items() if value is not None}
        session.headers.update({**extra_headers, **self.default_headers, **(headers or {})})
        if adapter := self.adapter or (self._keep_alive and _keep_alive_adapter(*self._keep_alive)):
            session.mount("http://", adapter)
            session.mount("https://", adapter)
        return session

    def run(
        self,
        endpoint: str | None = None,
        data: Any = None,
        headers: Mapping[str, Any] | None = None,
        extra_options: Mapping[str, Any] | None = None,
        **request_kwargs: Any,
    ) -> "Response":
        from requests import Request

        # A subclass's `get_conn` may take only headers, as older versions of this hook did.
        session = self.get_conn(headers, extra_options) if extra_options else self.get_conn(headers)
        if self.method != "HEAD" and data:
            request_kwargs["params" if self.method == "GET" else "data"] = data
        url = self.url_from_endpoint(endpoint)
        self.log.info("%s %s", self.method, url)
        request = Request(self.method, url, headers=headers, **request_kwargs)
        return self.run_and_check(session, session.prepare_request(request), self.merged_extra)

    def run_and_check(
        self,
        session: "Session",
        prepped_request: "PreparedRequest",
        extra_options: Mapping[str, Any],
    ) -> "Response":
        _apply(session, _without_synonyms(extra_options))
        settings = session.merge_environment_settings(
            prepped_request.url, dict(session.proxies), session.stream, session.verify, session.cert
        )
        timeout = extra_options.get("timeout", self.default_timeout)
        response = session.send(
            prepped_request,
            timeout=tuple(timeout) if isinstance(timeout, list) else timeout,
            allow_redirects=extra_options.get("allow_redirects", True),
            **settings,
        )
        if extra_options.get("check_response", True):
            self.check_response(response)
        return response

    def check_response(self, response: "Response") -> None:
        if not response.ok:
            self.log.warning("The answer was: %s", response.text[:_SHOWN_CHARS])
            # Users' code reads the status from the start of this message.
            raise AirflowException(f"{response.status_code}:{response.reason}")

    def run_with_advanced_retry(
        self, _retry_args: Mapping[str, Any], *args: Any, **kwargs: Any
    ) -> Any:
        """Run with retries. `_retry_args` are tenacity's, so the caller has that installed."""
        return import_module("tenacity").Retrying(**_retry_args)(self.run, *args, **kwargs)

    def url_from_endpoint(self, endpoint: str | None) -> str:
        if not self.base_url and self.http_conn_id:
            self.base_url = self._base_url_of(self.get_connection(self.http_conn_id))
        base, path = self.base_url, endpoint or ""
        needs_slash = base and path and not base.endswith("/") and not path.startswith("/")
        return f"{base}/{path}" if needs_slash else base + path

    def test_connection(self) -> tuple[bool, str]:
        try:
            self.run()
        except Exception as error:
            return False, str(error)
        return True, "The server answered."

    def _base_url_of(self, connection: Connection) -> str:
        """The URL that endpoints are added to.

        `schema` is the scheme if it names one. In a URI it is otherwise the start of a path.
        """
        url, schema = connection.host or self.default_host, connection.schema or ""
        is_scheme = schema.lower() in ("http", "https")
        if "://" in url and not connection.port:
            return url
        if "://" not in url:
            scheme = schema if is_scheme else "https" if connection.conn_type == "https" else "http"
            url = f"{scheme}://[{url}]" if url.count(":") > 1 else f"{scheme}://{url}"
            url += f"/{schema}" if schema and not is_scheme else ""
        parts = urlsplit(url)
        if connection.port and not parts.port:
            return parts._replace(netloc=f"{parts.netloc}:{connection.port}").geturl()
        return url

    def _auth(self, connection: Connection) -> Any:
        if connection.login:
            user = (connection.login, connection.password or "")
            return self.auth_type(*user) if self.auth_type else user
        return self.auth_type() if self.auth_type else None


def _without_synonyms(options: Mapping[str, Any]) -> dict[str, Any]:
    return {_SYNONYMS.get(name, name): value for name, value in options.items()}


def _apply(session: "Session", options: Mapping[str, Any]) -> None:
    for name in _SESSION_OPTIONS:
        if options.get(name) is not None:
            setattr(session, name, options[name])


def _typed(value: object) -> object:
    """Read a boolean or a number, as a URI's query gives every option as text."""
    if not isinstance(value, str):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    return float(value) if value.replace(".", "", 1).isdecimal() else value


def _keep_alive_adapter(idle: int, count: int, interval: int) -> "BaseAdapter":
    from requests.adapters import DEFAULT_POOLSIZE, HTTPAdapter

    tcp = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": idle, "TCP_KEEPCNT": count, "TCP_KEEPINTVL": interval}
    options = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)]
    options += [
        (socket.IPPROTO_TCP, getattr(socket, name), value)
        for name, value in tcp.items()
        if hasattr(socket, name)
    ]
    adapter = HTTPAdapter()
    adapter.init_poolmanager(DEFAULT_POOLSIZE, DEFAULT_POOLSIZE, socket_options=options)
    return adapter
