"""What a caller may see of a bundle's versions, when `access_control` hides some of their DAGs."""

from collections.abc import Collection
from functools import cached_property

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.permissions import Principal
from orchestrator.core.spec.load_report import LoadError
from orchestrator.services.access import dag_access
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Version


def shown(db: sa.Connection, caller: Principal, versions: Collection[Version]) -> list[Version]:
    """Return the versions, each with only what it says of the DAGs that the caller may read."""
    return list(map(VersionAccess(db, caller).shown, versions))


class VersionAccess:
    """One caller's view of any number of versions, for at most two queries."""

    def __init__(self, db: sa.Connection, caller: Principal) -> None:
        self._db, self._caller = db, caller
        hidden = dag_access.hidden(db, caller)
        self._hidden = {dag.dag_id for dag in hidden}
        self._bundles_with_hidden = {dag.bundle_id for dag in hidden}

    @cached_property
    def _readable(self) -> set[str]:
        return dags.ids(self._db) - self._hidden

    def sees_all_of(self, version: Version) -> bool:
        """Whether nothing in it can be about a DAG that they may not read."""
        if self._caller.belongs_to(version.team):
            return True
        return not (
            version.bundle_id in self._bundles_with_hidden
            # Also those that were refused, deleted, or handed to another bundle.
            or any(dag_id not in self._readable for dag_id in version.result.narrowed)
            or any(change.dag_id in self._hidden for change in version.result.changes)
        )

    def shown(self, version: Version) -> Version:
        if self.sees_all_of(version):
            return version
        result = version.result
        # An error may quote any file of the bundle.
        withheld = LoadError(".", None, f"Only the team {version.team!r} sees why it did not load.")
        return version._replace(
            submitted_by="a reload" if version.reload_of else version.submitted_by,
            result=replace(
                result,
                changes=tuple(c for c in result.changes if c.dag_id in self._readable),
                errors=(withheld,) if result.errors else (),
                broken_files=(),
                warnings=tuple(w for w in result.warnings if w.dag_id in self._readable),
            ),
        )

    def readable_files(self, version: Version) -> set[str] | None:
        """The files that they may read, or None for all.

        A helper module may serve a hidden DAG, so they are those that define only readable DAGs.
        """
        if self.sees_all_of(version):
            return None
        by_file = dags.specs_by_file(self._db, version.id)
        return {file for file, specs in by_file.items() if specs.keys() <= self._readable}
