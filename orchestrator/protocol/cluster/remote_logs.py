"""A worker's requests about logs that are also kept in a remote store."""

from typing import NamedTuple

from msgspec import Struct

from orchestrator.protocol.cluster.attempts import LogChunks
from orchestrator.protocol.cluster.holds import AttemptHold, JobHold
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.inquiries import LoggedTry


class UploadLogs(Struct, frozen=True, tag="upload_logs"):
    """The job that copies the logs of ended tries to the remote store."""

    dag_id: str
    dag_version_id: int
    tries: tuple[LoggedTry, ...]


class RestoreLog(Struct, frozen=True, tag="restore_log"):
    """The job that brings a log back for a while, for someone who waits under `key`."""

    dag_id: str
    dag_version_id: int
    logged: LoggedTry
    path: str
    key: str


class KeepLogRemotely(Request[None], frozen=True):
    """Have this try's log uploaded once the try has ended, however it ends."""

    hold: AttemptHold


class LogPage(NamedTuple):
    """A part of a log. If it is `full`, the log holds more."""

    data: bytes
    cursor: int  # pass it as `after` to read on
    full: bool


class ReadLogToUpload(Request[LogPage], frozen=True):
    """Read on in the log of the try at this place in an `UploadLogs` job."""

    hold: JobHold
    position: int
    after: int


class AppendRestoredLog(Request[None], frozen=True):
    """Store more of the log that a `RestoreLog` job has fetched."""

    hold: JobHold
    chunks: LogChunks
