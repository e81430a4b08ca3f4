"""Calling an HTTP endpoint once, or until it gives the right answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from orchestrator.authoring.context.callables import call_with_context
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.keywords import OperatorKeywords
from orchestrator.operators.http.hook import HttpHook
from orchestrator.operators.sensors.base import BuiltInSensor, BuiltInSensorKeywords

if TYPE_CHECKING:
    from requests import Response

_SHORTEST_POKE_TIMEOUT = 10.0
_LONGEST_POKE_TIMEOUT = 3600.0


class _RequestKeywords(OperatorKeywords, total=False):
    http_conn_id: str
    headers: Mapping[str, Any] | None
    response_check: Callable[..., Any] | None
    extra_options: Mapping[str, Any] | None
    request_kwargs: Mapping[str, Any] | None
    tcp_keep_alive: bool
    tcp_keep_alive_idle: int
    tcp_keep_alive_count: int
    tcp_keep_alive_interval: int


class _HttpOperatorKeywords(_RequestKeywords, total=False):
    endpoint: str | None


class _HttpSensorKeywords(_RequestKeywords, BuiltInSensorKeywords):
    pass


class _HttpTask(BaseOperator):
    """The arguments that `HttpOperator` and `HttpSensor` share."""

    method: str
    auth_type: Any = None
    response_check: Callable[..., Any] | None = None

    def __init__(
        self,
        *,
        endpoint: str | None = None,
        http_conn_id: str = HttpHook.default_conn_name,
        headers: Mapping[str, Any] | None = None,
        response_check: Callable[..., Any] | None = None,
        extra_options: Mapping[str, Any] | None = None,
        request_kwargs: Mapping[str, Any] | None = None,
        tcp_keep_alive: bool = True,
        tcp_keep_alive_idle: int = 120,
        tcp_keep_alive_count: int = 20,
        tcp_keep_alive_interval: int = 30,
        **kwargs: Unpack[OperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.endpoint = endpoint
        self.http_conn_id = http_conn_id
        self.headers = headers or {}
        self.response_check = response_check
        self.extra_options = extra_options or {}
        self.request_kwargs = request_kwargs or {}
        self.tcp_keep_alive = tcp_keep_alive
        self.tcp_keep_alive_idle = tcp_keep_alive_idle
        self.tcp_keep_alive_count = tcp_keep_alive_count
        self.tcp_keep_alive_interval = tcp_keep_alive_interval

    @property
    def hook(self) -> HttpHook:
        return HttpHook(
            self.method,
            self.http_conn_id,
            self.auth_type,
            self.tcp_keep_alive,
            self.tcp_keep_alive_idle,
            self.tcp_keep_alive_count,
            self.tcp_keep_alive_interval,
        )


class HttpOperator(_HttpTask):
    """Makes a request, or one for each page, in its own process whatever `deferrable` says."""

    template_fields: Sequence[str] = ("endpoint", "data", "headers", "http_conn_id")

    def __init__(
        self,
        *,
        method: str = "POST",
        data: Any = None,
        pagination_function: Callable[..., Any] | None = None,
        response_filter: Callable[..., Any] | None = None,
        log_response: bool = False,
        auth_type: Any = None,
        retry_args: Mapping[str, Any] | None = None,
        deferrable: bool = False,
        warn_on_non_idempotent: bool = True,
        **kwargs: Unpack[_HttpOperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.method = method
        self.data = data or {}
        self.pagination_function = pagination_function
        self.response_filter = response_filter
        self.log_response = log_response
        self.auth_type = auth_type
        self.retry_args = retry_args

    def execute(self, context: Context) -> Any:
        pages = [self._request({})]
        if not self.pagination_function:
            return self.process_response(context, pages[0])
        while changes := self.pagination_function(pages[-1]):
            pages.append(self._request(changes))
        return self.process_response(context, pages)

    def process_response(self, context: Context, response: "Response | list[Response]") -> Any:
        if self.log_response:
            self.log.info("%s", _text(response))
        check = self.response_check
        if check and not call_with_context(check, [response], {}, context):
            raise AirflowException("The response did not pass response_check.")
        if self.response_filter:
            return call_with_context(self.response_filter, [response], {}, context)
        return _text(response)

    def _request(self, changes: Mapping[str, Any]) -> Any:
        names = ("endpoint", "data", "headers", "extra_options")
        first = {name: getattr(self, name) for name in names}
        arguments = [_merged(first[name], changes.get(name) or first[name]) for name in names]
        if self.retry_args:
            run = self.hook.run_with_advanced_retry
            return run(self.retry_args, *arguments, **self.request_kwargs)
        return self.hook.run(*arguments, **self.request_kwargs)


class HttpSensor(_HttpTask, BuiltInSensor):
    """Repeats a request until it succeeds and passes `response_check`."""

    template_fields: Sequence[str] = ("endpoint", "request_params", "headers", "http_conn_id")

    def __init__(
        self,
        *,
        endpoint: str,
        method: str = "GET",
        request_params: Mapping[str, Any] | None = None,
        response_error_codes_allowlist: Iterable[str | int] | None = None,
        **kwargs: Unpack[_HttpSensorKeywords],
    ) -> None:
        super().__init__(endpoint=endpoint, **kwargs)  # type: ignore[misc]  # to both bases
        self.method = method
        self.request_params = request_params or {}
        codes = [404] if response_error_codes_allowlist is None else response_error_codes_allowlist
        self.response_error_codes_allowlist = tuple(str(code) for code in codes)

    def poke(self, context: Context) -> Any:
        hook = self.hook
        # Unless told otherwise, a server that never answers must not outlast the sensor.
        hook.default_timeout = min(max(self.timeout, _SHORTEST_POKE_TIMEOUT), _LONGEST_POKE_TIMEOUT)
        request = (self.endpoint, self.request_params, self.headers, self.extra_options)
        try:
            response = hook.run(*request, **self.request_kwargs)
        except AirflowException as error:
            if str(error).startswith(self.response_error_codes_allowlist):
                return False
            raise
        check = self.response_check
        return call_with_context(check, [response], {}, context) if check else True

    def _frees_slot(self) -> bool:
        """Keep the slot if there is a check: as in Airflow, `deferrable` does not hold then."""
        return self.response_check is None and super()._frees_slot()


def _text(response: "Response | list[Response]") -> str | list[str]:
    return [page.text for page in response] if isinstance(response, list) else response.text


def _merged(base: Any, change: Any) -> Any:
    if isinstance(base, Mapping) and isinstance(change, Mapping):
        return {**base, **{key: _merged(base.get(key), value) for key, value in change.items()}}
    return change
