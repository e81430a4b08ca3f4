"""Handing a worker the connection that it is to test, and storing its verdict."""

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.connections import embedded_secrets, masked_fields
from orchestrator.core.connections.sensitive_values import secrets_of
from orchestrator.core.errors import NotFound
from orchestrator.core.records import ConnectionRecord
from orchestrator.core.wording import shortened
from orchestrator.protocol.cluster.background_jobs import CheckConnection
from orchestrator.protocol.inquiries import Finding, Verdict
from orchestrator.services.access import ownership
from orchestrator.services.workers.handlers import OpenStore
from orchestrator.store.cluster import findings, jobs, workers
from orchestrator.store.secrets import connections
from orchestrator.store.secrets.cipher import Cipher


class Candidate(Struct, frozen=True):
    """A connection under test. Its job holds it encrypted, and is deleted with the verdict."""

    record: ConnectionRecord
    owner: str | None
    saved_by: str | None  # who wants it stored if it passes

    def seal(self, cipher: Cipher) -> str:
        return cipher.seal(msgspec.json.encode(self).decode())


def _open(cipher: Cipher, job: CheckConnection) -> Candidate:
    return msgspec.json.decode(cipher.open(job.sealed, "The connection"), type=Candidate)


def connection_of(store: OpenStore, job: CheckConnection) -> ConnectionRecord:
    """The connection under the id by which its hook asks for it."""
    if not findings.is_expected(store.db, job.key):
        raise NotFound("Nobody waits for this test any longer.")
    return replace(_open(store.cipher, job).record, conn_id=job.key)


def finish(store: OpenStore, job: CheckConnection, finding: Finding) -> None:
    db, verdict = store.db, finding.verdict or Verdict("untested", finding.fault or "")
    if not findings.is_expected(db, job.key):
        return
    if verdict.lacks_hook and (others := job.environments[1:]):
        jobs.add(db, replace(job, environments=others))
        return
    record, owner, saved_by = msgspec.structs.astuple(_open(store.cipher, job))
    if saved_by and verdict.outcome == "passed":
        connections.put(db, store.cipher, record, overwrite=True, team=owner)
        ownership.record(db, saved_by, "set connection", [record.conn_id], owner, "after a test")
    # A log's masks leave out secrets that are very short.
    message = masked_fields.without_secrets(verdict.message, secrets_of(record))
    message = embedded_secrets.hide(message).replace(job.key, record.conn_id)
    names = {worker.id: worker.name for worker in workers.list_all(db)}
    verdict = replace(
        verdict,
        message=shortened(message, limits.REASON_CHARS),
        worker=names.get(store.sender.worker_id),
        bundle=job.environments[0].bundle,
    )
    findings.put(db, job.key, Finding(verdict=verdict))
