"""What the last load of each DAG file depended on and found. Only workers look inside."""

from collections.abc import Mapping

import sqlalchemy as sa

from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.code import file_loads

_C = file_loads.c


def of_bundle(db: sa.Connection, bundle_id: int) -> dict[str, bytes]:
    return dict(db.execute(sa.select(_C.file, _C.record).where(_C.bundle_id == bundle_id)).all())


def update(db: sa.Connection, bundle_id: int, records: Mapping[str, bytes | None]) -> None:
    """Store the records of some files, and delete those that are None."""
    rows = [
        {"bundle_id": bundle_id, "file": file, "record": record} for file, record in records.items()
    ]
    if new := [row for row in rows if row["record"] is not None]:
        db.execute(upsert(db, file_loads, "record"), new)
    if gone := [{"name": file} for file, record in records.items() if record is None]:
        this = (_C.bundle_id == bundle_id, _C.file == sa.bindparam("name"))
        db.execute(sa.delete(file_loads).where(*this), gone)
