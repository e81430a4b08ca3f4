"""Loading a file once for many attempts, if nobody could tell the difference."""

import os
import signal
import traceback
from typing import NoReturn

from orchestrator.authoring import current
from orchestrator.authoring.dag.dag import DAG
from orchestrator.core import limits
from orchestrator.process import tree
from orchestrator.protocol.jobs import Source
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.loading import loader
from orchestrator.runtime.tracing import purity


def _give_up(*_: object) -> NoReturn:
    os._exit(1)


class _RefusingSupervisor:
    """Ends the process if the file asks anything, as the answer could be another next time."""

    ask = tell = _give_up


def load(source: Source) -> bool:
    """Load a file for the forks of this process, and return whether it can be shared."""
    current.update(
        supervisor=_RefusingSupervisor(), dialect=source.dialect.version, inspecting=False
    )
    # Watching a load spoils the process. A pure one is the same the second time.
    if (pid := os.fork()) == 0:
        _trial_load(source)
    if os.waitpid(pid, 0)[1]:
        return False
    loader.shared[source.root, source.file] = _load(source)
    return True


def _load(source: Source) -> list[DAG]:
    return loader.load_file(Bundle(source.root), source.file, limits.LOAD_SECONDS)


def _trial_load(source: Source) -> NoReturn:
    """Load the file in a throwaway fork, which exits with 0 only if the load was pure."""
    try:
        tree.follow_parent(signal.SIGKILL)
        with purity.requiring_purity(Bundle(source.root), _give_up):
            try:
                _load(source)
            except BaseException:  # each attempt will meet it too, and say so
                _give_up()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        _give_up()
