"""Alembic's entry point. `schema.migrate` hands it a connection inside a transaction."""

from alembic import context

from orchestrator.store.db.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table="orchestrator_schema",
)
context.run_migrations()
