"""What every attempt and job on a worker shares."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import quote

from orchestrator.core.connections.sensitive_values import environment_secrets
from orchestrator.core.records import UNMAPPED, RunInfo, TaskInfo
from orchestrator.core.spec.dag import DagSpec
from orchestrator.store.db.database import Database
from orchestrator.store.runs import runs
from orchestrator.store.secrets.cipher import Cipher
from orchestrator.supervision.cluster_client import Items
from workers.bundles.bundle_cache import Code
from workers.health import Ailments
from workers.sandbox.sandbox import Sandbox

_CACHED_RUNS = 64
_SHORTEST_UNASKED = 10

LogUrl = Callable[[RunInfo, TaskInfo | None], str]


@dataclass
class Site:
    database: Database
    cipher: Cipher
    sandbox: Sandbox
    code: Code
    log_url: LogUrl
    items: Items = field(default_factory=Items)
    # None in a single run, whose work has no other worker or later time to wait for, and so fails.
    ailments: Ailments | None = None
    # Called before a task asks about a DAG, so that a single run can load it on demand.
    expect_dag: Callable[[str], None] = lambda dag_id: None
    # Applied to each DAG that is loaded, for what a single run does otherwise.
    adapt: Callable[[DagSpec], DagSpec] = lambda spec: spec
    # Sees what callbacks print when no task's log is there to take it.
    echo: Callable[[str], None] = lambda text: None

    def __post_init__(self) -> None:
        # Any command can print these without asking. Short ones are often plain words, such as
        # "postgres", and are hidden only from a task that fetches them.
        inherited = environment_secrets(os.environ)
        self.inherited_secrets = {text for text in inherited if len(text) >= _SHORTEST_UNASKED}
        # While its tasks run, a run changes only along with its revision.
        self.run = lru_cache(maxsize=_CACHED_RUNS)(self._read_run)

    def _read_run(self, pk: int, revision: int) -> runs.Run:
        with self.database.connect() as db:
            return runs.by_pk(db, pk)


def log_url_on(server: str) -> LogUrl:
    def log_url(run: RunInfo, task: TaskInfo | None) -> str:
        url = f"{server.rstrip('/')}/dags/{quote(run.dag_id, '')}/runs/{quote(run.run_id, '')}"
        if task is None:
            return url
        index = "" if task.map_index == UNMAPPED else f"&map_index={task.map_index}"
        return f"{url}/tasks/{quote(task.task_id, '')}/log?attempt={max(1, task.tries)}{index}"

    return log_url
