"""Starts the first fork server of a Python environment."""

import sys

from orchestrator.process import sandbox_protocol
from orchestrator.runtime.forkserver import heap

if sandbox_protocol.LONG_LIVED in sys.argv:
    heap.reserve()

from orchestrator.runtime.forkserver import server

server.main()
