"""A worker's requests about previews: loading code as if it were submitted, to compare it."""

from msgspec import Struct

from orchestrator.core.previews.report import FileChanges, Rendered
from orchestrator.core.records import RunInfo
from orchestrator.core.spec.dag import DagSpec, DialectChoice
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.spec.schedule import Interval
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.protocol.cluster.holds import JobHold
from orchestrator.protocol.cluster.interface import Request
from orchestrator.protocol.inquiries import Finding


class LoadPreview(Struct, frozen=True, tag="preview"):
    """Load the code of a preview. As a kind of its own, it is unknown to earlier workers."""

    preview_id: int
    team: str


class CodeInUse(Struct, frozen=True):
    """A version of a bundle, with the file and the dialect of each DAG that runs it, by id."""

    code: BundleCode
    dags: dict[str, tuple[str, DialectChoice]]


class PreviewPlan(Struct, frozen=True):
    """What a worker needs in order to load a preview, and to compare it with the code in use."""

    code: BundleCode
    keep_going: bool
    current_lock: str | None  # to be kept if it still fits
    earlier: dict[str, tuple[str, DialectChoice]]  # as in `LoadPlan`
    in_use: tuple[CodeInUse, ...]  # the current version first, then those that DAGs are kept on
    latest_runs: dict[str, RunInfo]
    last_intervals: dict[str, Interval]  # how far each schedule has come


class PlanPreview(Request[PreviewPlan | None], frozen=True):
    """Ask what a `LoadPreview` job has to work with. None if the preview has expired."""

    hold: JobHold


class DownloadForPreview(Request[bytes], frozen=True):
    """Fetch one of the zip files that the plan of a preview names."""

    hold: JobHold
    digest: str


class PreviewLoaded(Struct, frozen=True, tag=True, omit_defaults=True):
    """The result of a `LoadPreview` job."""

    report: LoadReport = LoadReport()
    lock: str | None = None
    unknown_files: tuple[str, ...] = ()  # which need more than placeholders in order to load
    before: tuple[DagSpec, ...] = ()  # as the code in use loads with the same placeholders
    rendered: dict[str, Rendered] = {}  # by DAG id
    runs_before: dict[str, Finding] = {}  # by DAG id, those of custom timetables
    runs_after: dict[str, Finding] = {}
    files: FileChanges = FileChanges()
    fault: str | None = None  # of the workers, and not of the code
