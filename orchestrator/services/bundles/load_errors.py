"""Listing the files that do not load, whether a submission, a reload or a refresh found that."""

import zlib
from datetime import datetime
from typing import NamedTuple

from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access import dag_access
from orchestrator.services.bundles import bundle_queries
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import dags, load_failures


class BrokenFile(NamedTuple):
    """A file of a bundle, and why it did not load."""

    id: int  # the same whenever this file of this bundle is broken
    bundle: str
    file: str
    message: str
    at: datetime


def list_broken_files(cluster: Cluster, caller: Principal) -> list[BrokenFile]:
    """List those of each bundle's last submission or reload, and of its last refresh."""
    caller.require(Role.VIEWER)
    found: dict[tuple[int, str], BrokenFile] = {}

    def note(bundle_id: int, bundle: str, file: str, message: str, at: datetime) -> None:
        earlier = found.get((bundle_id, file))
        if earlier is None:
            number = zlib.crc32(f"{bundle_id}/{file}".encode(errors="backslashreplace")) >> 1
            found[bundle_id, file] = BrokenFile(number, bundle, file, message, at)
        elif message not in earlier.message:
            found[bundle_id, file] = earlier._replace(message=f"{earlier.message}\n{message}")

    for version in bundle_queries.list_failing(cluster, caller):
        for error in version.result.errors:
            place = f"{error.file}:{error.line}" if error.line else error.file
            message = f"{place}: {error.message}"
            note(version.bundle_id, version.bundle, error.file, message, version.submitted_at)
    with cluster.database.connect() as db:
        # An error may quote any file of its bundle.
        partly_hidden = {dag.bundle_id for dag in dag_access.hidden(db, caller)}
        for dag_id, message, at in load_failures.of_refreshes(db):
            dag = dags.lookup(db, dag_id)
            if dag and dag.bundle_id not in partly_hidden:
                note(dag.bundle_id, dag.bundle, dag.summary.file, message, at)
    return list(found.values())
