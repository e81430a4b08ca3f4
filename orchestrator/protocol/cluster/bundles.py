"""A worker's requests about bundles: their files, and what it takes to load them."""

from typing import NamedTuple

from msgspec import Struct

from orchestrator.core.spec.dag import DagSpec, Dialect, DialectChoice, Pinned, Reads
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.protocol.cluster.interface import Request


class BundleCode(NamedTuple):
    """Which files a version of a bundle has, and how to load them."""

    digest: str
    root: str
    target: str
    dialect: Dialect | None
    lock: str | None = None  # the versions of its requirements, once a worker has resolved them


class DagFile(Struct, frozen=True):
    """Where a version of a DAG is defined, and what an attempt must find there."""

    version_id: int  # of its bundle
    file: str
    dialect: DialectChoice
    pins: dict[str, Pinned]  # by task id; empty unless the file reads the outside
    has_plugins: bool = False


class GetDagFile(Request[DagFile], frozen=True):
    """Find the file that defines a version of a DAG."""

    dag_version_id: int


class BundleVersion(Struct, frozen=True):
    """What a worker needs in order to run tasks from a version of a bundle."""

    code: BundleCode
    libraries: dict[str, list[str]]  # by file: those that may be imported once for many attempts


class GetBundleVersion(Request[BundleVersion], frozen=True):
    """Look up a version of a bundle, without its files."""

    version_id: int


class DownloadBundle(Request[bytes], frozen=True):
    """Fetch a bundle's zip file."""

    digest: str


class BundleNeeds(Struct, frozen=True):
    """Which of the bundles that a worker has unpacked it is to keep, by digest."""

    claimed: set[str]  # for work that it holds
    wanted: set[str]  # as they are current, are loading, or have an open run


class GetBundleNeeds(Request[BundleNeeds], frozen=True):
    """Ask which of these bundles are still needed."""

    digests: list[str]


class LoadPlan(Struct, frozen=True):
    """What a worker needs in order to load a version of a bundle."""

    version_id: int
    code: BundleCode
    is_reload: bool  # this code has been loaded before, so its requirements are locked
    current_lock: str | None  # of the bundle's current version, to be kept if it still fits
    earlier: dict[str, tuple[str, DialectChoice]]  # by DAG id: its file and dialect until now
    known: dict[str, dict[str, DagSpec]]  # for a reload: the stored specs, by file and DAG id
    failing: frozenset[str] = frozenset()  # for a reload: the files whose last load failed


class PlanLoad(Request[LoadPlan], frozen=True):
    """Ask what a `LoadVersion` job has to work with."""

    version_id: int


class GetFileLoads(Request[dict[str, bytes]], frozen=True):
    """Fetch the records that workers have left of the last load of each of a bundle's files."""

    version_id: int


class GetRevisions(Request[dict[str, str]], frozen=True):
    """Ask which revisions of these Variables a load would find. Those that are unset have none."""

    version_id: int
    keys: list[str]


class SetLock(Request[str], frozen=True):
    """Store what a version's requirements resolve to. The first lock stored is the answer."""

    version_id: int
    lock: str


class WaitingRun(NamedTuple):
    """A queued run that waits for its DAG's file to be loaded again."""

    pk: int
    dag_id: str


class RefreshPlan(Struct, frozen=True):
    """Which files of a bundle's current version a refresh has to load again, and for whom."""

    version_id: int | None
    files: set[str] | None  # None for all, if nobody has looked yet at what they read
    waiting_runs: list[WaitingRun]
    other_queues_dags: set[str]  # which are for their own workers to load


class VersionLoaded(Struct, frozen=True, tag=True):
    """The result of a `LoadVersion` job."""

    report: LoadReport
    libraries: dict[str, tuple[str, ...]] = {}  # by file
    variables_read: dict[str, str | None] = {}  # the revision of each
    records: dict[str, bytes | None] = {}  # for `GetFileLoads`: the new ones, and None for the void
    # By DAG file, the files that its load has read, by their paths in the zip file.
    files_read: dict[str, tuple[str, ...]] = {}


class FilesRefreshed(Struct, frozen=True, tag=True):
    """The result of a `Refresh` job."""

    plan: RefreshPlan
    failure: str | None = None  # why no file could be loaded at all
    errors: dict[str, str | None] = {}  # for each file that was tried: why it did not load
    changed: dict[str, LoadReport] = {}  # the files that now build something else
    outside_files: dict[str, Reads] = {}
    libraries: dict[str, tuple[str, ...]] = {}
    variables_read: dict[str, str | None] = {}
