"""A StatsD receiver on loopback, which keeps the lines that it gets."""

import socket
import threading
from collections import Counter
from contextlib import suppress


class StatsdServer:
    def __init__(self):
        self.lines = []
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self.settings = {
            "AIRFLOW__METRICS__STATSD_ON": "True",
            "AIRFLOW__METRICS__STATSD_HOST": "127.0.0.1",
            "AIRFLOW__METRICS__STATSD_PORT": str(self._socket.getsockname()[1]),
        }

    def __enter__(self):
        threading.Thread(target=self._receive, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._socket.close()

    def _receive(self):
        with suppress(OSError):
            while True:
                self.lines += self._socket.recv(65536).decode().splitlines()

    def values(self, name):
        parts = (line.split("|")[0].rpartition(":") for line in self.lines[:])
        return [float(value) for each, _, value in parts if each == f"airflow.{name}"]

    def totals(self):
        """By name and kind: the sum of a counter or of what a gauge got, and a timer's count."""
        found = Counter()
        for line in self.lines[:]:
            measure, kind = line.split("|")[:2]
            name, _, value = measure.rpartition(":")
            found[f"{name}|{kind}"] += 1 if kind == "ms" else float(value)
        return {name: total for name, total in sorted(found.items()) if total}
