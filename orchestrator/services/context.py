"""What a use case is given to work with."""

from collections.abc import Callable
from dataclasses import dataclass, field

from orchestrator.protocol.transport import JOBS
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.db.database import Database
from orchestrator.store.secrets.cipher import Cipher


@dataclass
class Cluster:
    """A server's handles on the cluster. All its threads share one."""

    database: Database
    cipher: Cipher
    broker_url: str
    notify_workers: Callable[..., None]  # takes workers' ids; a notification may be lost
    graphs: GraphCache = field(default_factory=GraphCache)

    def announce_jobs(self) -> None:
        """Tell the workers that a job has been committed, so that they do not wait for a beat."""
        self.notify_workers(JOBS)
