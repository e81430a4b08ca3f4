"""The job that loads again those files of a bundle that read the outside.

It makes a version only if one of them now builds something else.
"""

import logging
from collections import defaultdict

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.spec.changes import compare
from orchestrator.core.spec.dag import DagSpec, Reads
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.spec.reloads import by_id
from orchestrator.services.bundles import activation
from orchestrator.store.bundles import bundles, dags, refreshes
from orchestrator.store.cluster import jobs
from workers.bundles.file_loading import Loaded
from workers.bundles.version_loading import load_version
from workers.context import Site

log = logging.getLogger(__name__)


class Refreshing:
    def __init__(self, site: Site, job: jobs.Refresh) -> None:
        self._site, self._job = site, job
        with site.database.connect() as db:
            # First, so that every one of these runs was due before the load began.
            waiting = refreshes.waiting_runs(db, job.bundle_id)
            self._version = bundles.current_version(db, job.bundle_id)
            self._dags = dags.list_all(db, job.bundle_id)
            self._with_new_worker = refreshes.with_new_worker(db, job.bundle_id)
        self._ours = {dag.dag_id: dag for dag in self._dags if dag.summary.queue == job.queue}
        self._waiting = [run for run in waiting if run.dag_id in self._ours]
        self._files = self._choose_files()
        self._loaded = Loaded(LoadReport())
        self._errors: dict[str, str] = {}  # by file

    def _choose_files(self) -> set[str] | None:
        """None for all, if nobody has looked yet at what they read."""
        if self._version is None:
            return set()
        if (outside := self._version.outside_files) is None:
            return None
        files = {dag_id: dag.summary.file for dag_id, dag in self._ours.items() if dag.present}
        due = {self._job.dag_id, *(run.dag_id for run in self._waiting)}
        chosen = {file for dag_id, file in files.items() if dag_id in due}
        if not self._job.periodic:
            return chosen
        present = [dag for dag in self._dags if dag.present]
        stale = {file for dag_id, file in files.items() if dag_id in self._with_new_worker}
        # Files that define no DAG as yet go with the first queue.
        is_first = self._job.queue == min((d.summary.queue for d in present), key=str, default=None)
        barren = outside.keys() - {dag.summary.file for dag in present} if is_first else set()
        return chosen | {
            file
            for file in outside.keys() & {*files.values(), *barren}
            if outside[file] is Reads.OUTSIDE or file in stale or (stale and file in barren)
        }

    def load(self, *, give_up: bool) -> None:
        """With `give_up`, this worker's own trouble counts as a failure of the load."""
        if self._version is None or self._files == set():
            return
        self._loaded = load_version(self._site, self._version, self._files, give_up=give_up)
        if not self._loaded.by_file and (errors := self._loaded.report.errors):
            self.fail(errors[0].message)
        for file, report in self._loaded.by_file.items():
            if errors := report.errors:
                self._errors[file] = errors[0].message
            else:
                self._loaded.by_file[file] = self._with_others_as_they_are(file, report)

    def _with_others_as_they_are(self, file: str, report: LoadReport) -> LoadReport:
        """The DAGs of other queues are for their own workers to load."""
        others = {dag.dag_id for dag in self._dags if dag.present} - self._ours.keys()
        kept = (spec for spec in self._loaded.known.get(file, {}).values() if spec.dag_id in others)
        ours = (spec for spec in report.dags if spec.dag_id not in others)
        return replace(report, dags=(*kept, *ours))

    def fail(self, cause: str) -> None:
        files = {dag.summary.file for dag in self._dags} if self._files is None else self._files
        self._errors = dict.fromkeys(files, cause)

    def conclude(self, db: sa.Connection) -> None:
        if self._version and self._loaded.by_file and not self._store(db, self._version):
            jobs.add(db, self._job)  # which the next beat finds, if this worker does not
            return
        for file, cause in self._errors.items():
            log.warning("%s did not load again: %s", file, cause)
        tried = self._errors.keys() | self._loaded.by_file.keys()
        causes = {
            dag.dag_id: self._errors[dag.summary.file]
            for dag in self._dags
            if dag.summary.file in self._errors
        }
        refreshes.record_loads(
            db, [key for key, d in self._ours.items() if d.summary.file in tried], causes
        )
        refreshes.pin(db, self._waiting, causes)

    def _store(self, db: sa.Connection, version: bundles.Version) -> bool:
        """False if another version has become current meanwhile."""
        if changed := self._changed():
            bundles.lock_all(db)
        if bundles.lock(db, version.bundle_id).version_id != version.id:
            return False
        outside = dict(version.outside_files or {})
        for file, report in self._loaded.by_file.items():
            # One that fails may be failing on what it reads, and is tried again.
            outside |= {file: Reads.OUTSIDE} if report.errors and self._files is None else {}
            outside |= report.outside_files
        refreshes.set_outside_files(db, version.id, outside)
        if changed:
            self._add_version(db, version, changed, outside)
        return True

    def _changed(self) -> dict[str, LoadReport]:
        return {
            file: report
            for file, report in self._loaded.by_file.items()
            if not report.errors and (report.outside_files or self._files is not None)
            if any(
                change.change != "same"
                for change in compare(self._loaded.known.get(file, {}), by_id(report.dags))
            )
        }

    def _add_version(
        self,
        db: sa.Connection,
        version: bundles.Version,
        changed: dict[str, LoadReport],
        outside: dict[str, Reads],
    ) -> None:
        specs = defaultdict(dict[str, DagSpec], dags.specs_by_file(db, version.id))
        for file, report in list(changed.items()):
            others = {d: other for other in specs if other != file for d in specs[other]}
            clashes = [
                f"The DAG id {d!r} is defined in both {others[d]} and {file}."
                for d in by_id(report.dags)
                if d in others
            ]
            new = [spec for spec in report.dags if spec.dag_id not in specs[file]]
            clashes += (error.message for error in activation.ownership_errors(db, version, new))
            if clashes:
                self._errors[file] = clashes[0]
                del changed[file]
            else:
                specs[file] = by_id(report.dags)
        if not changed:
            return
        warnings = [w for w in version.result.warnings if w.file not in changed]
        warnings += (warning for report in changed.values() for warning in report.warnings)
        every = tuple(spec for of_file in specs.values() for spec in of_file.values())
        report = LoadReport(every, (), tuple(dict.fromkeys(warnings)), outside_files=outside)
        actor = f"a change in what {min(changed)} reads"
        added = bundles.add_version(db, version.bundle_id, version.code, actor, version.id)
        # The older revision of a Variable stays, since other files may still have to follow it.
        read = self._loaded.variables_read | version.variables_read
        libraries = {**version.libraries, **self._loaded.libraries}
        activation.finish_load(db, added, report, libraries, read, whole=False)
