"""What loading or surveying DAG files found: DAGs, errors, warnings and missing imports."""

from msgspec import Struct

from orchestrator.core.spec.dag import DagSpec, Reads


class LoadError(Struct, frozen=True):
    """Why a file does not load."""

    file: str  # relative to the root; a helper module, if the error is there
    line: int | None
    message: str


class LoadWarning(Struct, frozen=True):
    """Something in a file that loads, but is likely to go wrong."""

    code: str
    message: str
    file: str
    line: int | None = None
    dag_id: str | None = None
    task_id: str | None = None


class LoadReport(Struct, frozen=True):
    """What loading one file, or a whole bundle, found."""

    dags: tuple[DagSpec, ...] = ()
    errors: tuple[LoadError, ...] = ()
    warnings: tuple[LoadWarning, ...] = ()
    # Modules from outside the bundle that are safe to import once, before attempts are forked.
    libraries: tuple[str, ...] = ()
    outside_files: dict[str, Reads] = {}  # also those that define no DAG as yet
    # The DAG files that failed, each with the known DAG ids that its text names. It is empty if
    # any error is the whole bundle's, such as one in its requirements.
    broken_files: dict[str, tuple[str, ...]] = {}


class Finding(Struct, frozen=True):
    """Something that a survey has found at one place in a file."""

    file: str
    line: int | None
    text: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class FileSurvey(Struct, frozen=True):
    """What the source of a DAG file, and of the helper modules that it imports, needs."""

    dags: int  # as far as its text shows
    lacks: list[Finding]  # imports that fail
    paths: list[Finding]  # on a machine's own disk
