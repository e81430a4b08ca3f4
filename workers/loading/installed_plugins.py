"""Finding out, as a worker starts, what the plugins that are installed on it listen for."""

import logging
import os
import time
from pathlib import Path

from orchestrator.config import chosen_plugins
from orchestrator.core import limits
from orchestrator.core.errors import OrchestratorError
from orchestrator.protocol.jobs import InspectPlugins
from orchestrator.protocol.listeners import JOB_HOOKS
from orchestrator.protocol.notices import Notice, PluginsInspected
from orchestrator.protocol.questions import AnyQuestion, Mask
from workers.sandbox.preloads import Preload
from workers.sandbox.sandbox import Sandbox
from workers.sandbox.supervisor import supervise

log = logging.getLogger(__name__)


class _Inspection:
    """The `ProcessHandler` of the process that loads them."""

    result: PluginsInspected | None = None
    needs_cluster = False

    def on_output(self, data: bytes) -> None:
        pass

    def answer(self, question: AnyQuestion) -> object:
        if not isinstance(question, Mask):
            self.needs_cluster = True
        return None

    def on_notice(self, notice: Notice) -> None:
        if isinstance(notice, PluginsInspected):
            self.result = notice

    def on_tick(self) -> None:
        pass


def listener_hooks(sandbox: Sandbox) -> tuple[str, ...]:
    """Load the installed plugins in a process of their own, and return their listeners' hooks.

    If they cannot be loaded without the cluster's Variables, or at all, any hook may be wanted.
    """
    if not (chosen_plugins.installed() or _has_plugins_folder()):
        return ()
    # It holds no claim, so it needs no lease.
    sandbox.allow_until(time.monotonic() + limits.SURVEY_SECONDS)
    inspection = _Inspection()
    try:
        ending = supervise(sandbox, sandbox.spawn(Preload()), InspectPlugins(), inspection)
    except OrchestratorError as error:
        ending = str(error)
    if inspection.result is None:
        log.warning("The installed plugins did not load: %s.", ending.removesuffix("."))
    if inspection.result is None or inspection.needs_cluster:
        return tuple(sorted(JOB_HOOKS))
    for warning in inspection.result.warnings:
        log.warning("%s: %s", warning.file, warning.message)
    return inspection.result.hooks


def _has_plugins_folder() -> bool:
    home = Path(os.environ.get("AIRFLOW_HOME", os.devnull), "plugins")
    return any(Path(os.environ.get("AIRFLOW__CORE__PLUGINS_FOLDER") or home).rglob("*.py"))
