"""One side of a preview: some code, unpacked for it alone, and the jobs that run that code."""

import io
import posixpath
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import msgspec

from orchestrator.bundle import requirements
from orchestrator.bundle.unpack import unpack
from orchestrator.core import struct_json
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import DagSpec, DialectChoice
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.protocol.cluster.previews import DownloadForPreview
from orchestrator.protocol.jobs import Job, Source
from workers.bundles.environments import requirements_of
from workers.bundles.requirement_locks import lock_for
from workers.context import WorkerContext
from workers.loading.dag_files import LoadedBundle, LoadJob, load_files

T = TypeVar("T")


@dataclass
class Side:
    """It is not in the worker's cache, where tasks would find what its files write beside them."""

    context: WorkerContext
    code: BundleCode
    folder: Path
    in_use: Mapping[str, tuple[str, DialectChoice]]  # by DAG id: its file and dialect until now
    checksums: dict[str, tuple[int, int]]  # of its files, by their path from the root
    python: str = ""  # empty until its requirements are installed
    loaded: LoadedBundle = field(default_factory=lambda: LoadedBundle.failed(".", "Not loaded."))

    @classmethod
    def unpacked(
        cls,
        context: WorkerContext,
        code: BundleCode,
        folder: Path,
        in_use: Mapping[str, tuple[str, DialectChoice]],
    ) -> "Side":
        assert context.job
        archive = context.cluster.call(DownloadForPreview(context.job, code.digest))
        unpack(archive, folder)
        checksums = {
            _from_root(member.filename, code.root): (member.CRC, member.file_size)
            for member in zipfile.ZipFile(io.BytesIO(archive)).infolist()
        }
        return cls(context, code, folder, in_use, checksums)

    @property
    def root(self) -> Path:
        return self.folder / self.code.root

    def install(self, *, is_new: bool = False, current_lock: str | None = None) -> None:
        """Install its requirements, which for new code are resolved first."""
        try:
            if is_new and (wanted := requirements_of(self.root)):
                self.code = self.code._replace(lock=lock_for(wanted, current_lock))
            self.python = self.context.provisioner.python_for(self.root, self.code.lock)
        except BadInput as error:
            message = self.context.new_requests().masker.hide(str(error))
            self.loaded = LoadedBundle.failed(requirements.NAME, message)

    def load(self, only: Collection[str] | None = None) -> None:
        if self.python:
            code = self.code
            self.loaded = load_files(
                self.context,
                self.root,
                code.target,
                self.python,
                code.dialect,
                self.in_use,
                only=only,
            )

    def source_of(self, spec: DagSpec) -> Source:
        return Source(str(self.root), spec.file, spec.dialect)

    def run(self, job: Job) -> LoadJob:
        return LoadJob(self.context, self.python, job)

    def placeless(self, value: T, kind: type[T]) -> T:
        """Put a fixed name in the place of its folder, which differs from the other side's."""
        text = struct_json.encode(value)
        for folder, name in ((self.root, b"<bundle>"), (self.folder, b"<bundle>/..")):
            text = text.replace(msgspec.json.encode(str(folder))[1:-1], name)
        return struct_json.decode(text, kind)


def _from_root(name: str, root: str) -> str:
    return posixpath.relpath(f"/{name}", f"/{root}")
