"""Loading a file once for many attempts, if nobody could tell the difference."""

import os
from collections.abc import Sequence
from typing import NoReturn

from orchestrator.authoring import host
from orchestrator.core import limits
from orchestrator.core.protocol import Source
from orchestrator.runtime import loading
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.purity import insisting_on_purity


def _give_up(*_: object) -> NoReturn:
    os._exit(0)


class _NobodyToAsk:
    """An answer could be another next time."""

    ask = tell = _give_up


def load_or_exit(source: Source, libraries: Sequence[str]) -> None:
    """Afterwards, loading it in a fork of this process costs nothing."""
    host.settle(supervisor=_NobodyToAsk(), dialect=source.dialect.version, inspecting=False)
    bundle = Bundle(source.root)
    try:
        with insisting_on_purity(bundle, libraries, _give_up):
            dags = loading.load_file(bundle, source.file, limits.LOAD_SECONDS)
    except BaseException:
        _give_up()
    loading.shared[source.root, source.file] = dags
