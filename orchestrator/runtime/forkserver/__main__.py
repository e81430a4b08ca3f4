"""Starts the first fork server of a Python environment."""

from orchestrator.runtime.forkserver import heap

# About what our imports fill, in MB.
_RESERVED = heap.reserve(arenas=12)

from orchestrator.runtime.forkserver import server  # noqa: E402

server.main()
