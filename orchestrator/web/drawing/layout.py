"""Choosing the best layout that can be had while a person waits."""

import logging
import subprocess
import threading
from functools import lru_cache

from orchestrator.web.drawing import quick_layout, routed_layout
from orchestrator.web.drawing.folding import Folded
from orchestrator.web.drawing.geometry import Layout

log = logging.getLogger(__name__)

_MOST_TO_ROUTE = 500  # boxes and links together
_ROUTING_SECONDS = 3.0
_routing = threading.Semaphore(2)


@lru_cache(maxsize=64)
def lay_out(folded: Folded) -> Layout:
    if folded.links and len(folded.boxes()) + len(folded.links) <= _MOST_TO_ROUTE:
        try:
            with _routing:
                return routed_layout.lay_out(folded, _ROUTING_SECONDS)
        except subprocess.SubprocessError as error:
            log.warning("Drawing a graph with straight edges, since routing failed: %s", error)
    return quick_layout.lay_out(folded)
