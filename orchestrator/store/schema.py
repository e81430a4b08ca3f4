"""Creating, upgrading and checking the schema."""

from pathlib import Path

import sqlalchemy as sa

from orchestrator.core.errors import BadInput
from orchestrator.store.db import change_triggers
from orchestrator.store.db.database import Database
from orchestrator.store.db.tables import metadata

MIGRATIONS = Path(__file__).with_name("migrations")
_MIGRATION_LOCK = 0x6F726368


def _known_revisions() -> list[str]:
    """List the revisions by file name: importing Alembic would add a second to each start."""
    return sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))


def _stored_revision(db: sa.Connection) -> str | None:
    if not sa.inspect(db).has_table("orchestrator_schema"):
        return None
    revision: str | None = db.scalar(sa.text("SELECT version_num FROM orchestrator_schema"))
    if revision is not None and revision not in _known_revisions():
        raise BadInput(
            f"The database's schema ({revision}) is newer than this program's "
            f"({_known_revisions()[-1]}). Upgrade orchestrator on this machine."
        )
    return revision


def require_current(database: Database) -> None:
    """Refuse a database whose schema is older or newer than this program's."""
    with database.connect() as db:
        revision = _stored_revision(db)
    if revision != _known_revisions()[-1]:
        problem = "has no schema yet" if revision is None else f"has an older schema ({revision})"
        raise BadInput(f"The database {problem}. Run `orchestrator db migrate`.")


def migrate(database: Database) -> tuple[str | None, str]:
    """Create or upgrade the schema, and return its revisions before and after.

    It is all or nothing, and safe to run twice at once.
    """
    latest = _known_revisions()[-1]
    with database.connect() as db:
        if _stored_revision(db) == latest:
            return latest, latest

    from alembic import command
    from alembic.config import Config

    try:
        with database.transaction() as db:
            db.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            before = _stored_revision(db)
            config = Config(attributes={"connection": db})
            config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(config, "head")
            change_triggers.watch(db, list(metadata.tables))
    except sa.exc.ProgrammingError as error:
        cause = str(error.orig).partition("\n")[0]
        raise BadInput(
            f"Cannot migrate: {cause}. Use a database of its own, owned by the URL's user."
        ) from None
    return before, latest
