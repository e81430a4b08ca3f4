"""What every attempt, trigger and background job on one worker shares."""

from collections.abc import Callable
from dataclasses import dataclass, field

from orchestrator.config import remote_logging
from orchestrator.core.spec.dag import DagSpec
from orchestrator.protocol.cluster.holds import JobHold
from orchestrator.supervision.cluster_client import ClusterClient
from orchestrator.supervision.task_requests import TaskRequestHandler
from workers.bundles.installation import Installation
from workers.bundles.provisioner import Provisioner
from workers.health import ProblemTracker
from workers.sandbox.sandbox import Sandbox


@dataclass
class WorkerContext:
    """The parts of a worker that it takes to run any user code."""

    cluster: ClusterClient
    sandbox: Sandbox
    provisioner: Provisioner
    # Shows what callbacks print when no task's log is there to take it.
    echo: Callable[[str], None]
    problems: ProblemTracker = field(default_factory=ProblemTracker)
    # False under `run`, where work that cannot start has no other worker to go to, and so fails.
    gives_work_back: bool = True
    # Applied to each DAG that is loaded, for what `run` does otherwise than a cluster.
    adapt: Callable[[DagSpec], DagSpec] = lambda spec: spec
    # The most bytes that an attempt may hold, unless its task asks for another amount.
    task_memory: int | None = None
    has_remote_logs: bool = field(default_factory=remote_logging.is_on)
    # Without it, no load is taken over by a later one.
    installation: Installation | None = None
    # Set in the copy that a background job works with.
    job: JobHold | None = None
    # Set in the copy that runs the code of a preview: it makes what answers each process.
    preview: Callable[[], TaskRequestHandler] | None = None

    def new_requests(self) -> TaskRequestHandler:
        """Make what answers one process of a background job that has no run."""
        return self.preview() if self.preview else TaskRequestHandler(self.cluster, self.job)
