"""Dropping what a DAG file prints as it loads, in a job whose output goes to the worker's log."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from orchestrator.runtime.task_logging import flush_output


@contextmanager
def silenced() -> Iterator[None]:
    """Drop the block's output. A handler or a stream that it keeps works again afterwards."""
    with ExitStack() as stack:
        flush_output()
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for descriptor in (1, 2):
            stack.callback(os.close, kept := os.dup(descriptor))
            stack.callback(os.dup2, kept, descriptor)
            os.dup2(nowhere, descriptor)
        os.close(nowhere)
        stack.callback(flush_output)
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        yield
