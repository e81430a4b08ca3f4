"""Sends metrics to StatsD, with their tags in the name if InfluxDB's form is asked for."""

import logging
import re
import time

from statsd import StatsClient

from orchestrator.stats import options
from orchestrator.stats.sink import Kind

log = logging.getLogger(__name__)

_NOT_IN_TAGS = re.compile(r"[,=:|\s]")
# A receiver in a container gets a new address when it starts again, and may not be there yet.
_RESOLVE_SECONDS = 30.0


class StatsdSink:
    """A client that looks its host up again now and then."""

    def __init__(self) -> None:
        self._address = options.text("statsd_host"), options.number("statsd_port", 65535)
        self._prefix, self._is_ipv6 = options.text("statsd_prefix"), options.flag("statsd_ipv6")
        self._has_tags = options.flag("statsd_influxdb_enabled")
        self._left_out = options.items("statsd_disabled_tags")
        self._client: StatsClient | None = None
        self._resolve_at = 0.0

    def send(self, kind: Kind, name: str, value: float, tags: dict[str, str], rate: float) -> None:
        if (client := self._current()) is None:
            return
        for key in tags if self._has_tags else ():
            if key not in self._left_out:
                name += f",{_NOT_IN_TAGS.sub('_', key)}={_NOT_IN_TAGS.sub('_', tags[key])}"
        match kind:
            case "count":
                client.incr(name, value, rate)
            case "timing":
                client.timing(name, value, rate)
            case _:
                client.gauge(name, value, rate, delta=kind == "gauge_change")

    def _current(self) -> StatsClient | None:
        if time.monotonic() >= self._resolve_at:
            self._resolve_at = time.monotonic() + _RESOLVE_SECONDS
            self.close()
            try:
                self._client = StatsClient(*self._address, self._prefix, ipv6=self._is_ipv6)
            except OSError as error:
                log.warning("No metrics are sent to StatsD at %s: %s", self._address[0], error)
        return self._client

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None
