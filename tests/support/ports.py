"""Ports for a test to name before anything listens on them."""

import os
import random
from itertools import cycle

from orchestrator.standalone.ports import bind_error

# A block for each test process, below the ports that private servers pick, so none comes up twice.
_FIRST = 10_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 10 * 500
_START = random.SystemRandom().randrange(500)  # two test runs may share a machine
_BLOCK = (_FIRST + (_START + offset) % 500 for offset in range(500))
_PORTS = cycle(port for port in _BLOCK if port != 10_080)  # to which browsers refuse to connect


def free_port():
    return next(port for port in _PORTS if not bind_error(port))
