"""One watcher of an asset that this worker holds, from its claim until it fails or is stopped."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from orchestrator.protocol.cluster.bundles import DagFile
from orchestrator.protocol.cluster.triggers import (
    WATCHER_LOG_CHARS,
    GetWatchedAssets,
    ReleaseWatcher,
    ReportWatcherEvent,
    SetWatcherLogs,
    WatcherClaim,
)
from orchestrator.protocol.deferral import Fired, WatcherStart
from orchestrator.protocol.questions import WatchedAssets, WatcherEvent
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.log_masking import Masker
from workers.triggerer.active_trigger import HeldTrigger


class ActiveWatcher(HeldTrigger):
    """Passes on a watcher's events and the end of its log, and tells the cluster why it ended."""

    def __init__(
        self, cluster: ClusterClient, worker_name: str, claim: WatcherClaim, file: DagFile
    ) -> None:
        super().__init__(claim, claim.name, file.dialect.version)
        self._cluster, self._claim, self._file = cluster, claim, file
        self._log = f"--- {worker_name} started it at {datetime.now(UTC):%F %T} UTC ---\n"

    def order(self) -> WatcherStart:
        claim, file = self._claim, self._file
        place = (claim.asset_uri, claim.dag_id, file.file)
        return WatcherStart(self.key.id, claim.name, *place, file.dialect.version)

    def write(self, text: str) -> None:
        self._log = (self._log + text)[-WATCHER_LOG_CHARS:]

    @staticmethod
    def store_logs(cluster: ClusterClient, held: Sequence["ActiveWatcher"]) -> None:
        cluster.call_once(SetWatcherLogs([(each.key, each._log) for each in held]))

    def answer(self, question: WatchedAssets | WatcherEvent, masker: Masker) -> object:
        if isinstance(question, WatchedAssets):
            return self._cluster.call(GetWatchedAssets(self.key))
        secrets = masker.found_in_json(question.extra)
        return self._cluster.call(ReportWatcherEvent(self.key, question.extra, secrets))

    def finish(self, fired: Fired | None, secrets: Iterable[str] = ()) -> None:
        """A watcher ends by itself only with an error."""
        try:
            log = SetWatcherLogs([(self.key, self._log)])
            error = fired.value if fired else None
            self._cluster.call(ReleaseWatcher(self.key, error), preceded_by=[log])
        finally:
            self.ended.set()
