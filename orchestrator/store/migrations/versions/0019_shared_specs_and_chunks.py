"""Specs and chunks of files that the versions of a bundle share, and the records of loads."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.create_table(
        "chunks",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.alter_column("archives", "data", nullable=True)
    op.add_column("archives", sa.Column("manifest", sa.Text))
    op.create_table(
        "file_loads",
        sa.Column(
            "bundle_id",
            sa.BigInteger,
            sa.ForeignKey("bundles.id", name="fk_file_loads_bundle_id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("file", sa.Text, primary_key=True),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    _move_specs()
    op.create_index("ix_versions_digest", "versions", ["digest"])
    op.create_index("ix_dags_dag_version_id", "dags", ["dag_version_id"])
    op.create_index("ix_runs_dag_version_id", "runs", ["dag_version_id"])


def _move_specs() -> None:
    op.create_table(
        "specs",
        sa.Column("id", sa.BigInteger, primary_key=True),
        sa.Column("spec", sa.Text, nullable=False),
    )
    op.execute("INSERT INTO specs SELECT id, spec FROM dag_versions")
    op.execute("SELECT setval(pg_get_serial_sequence('specs', 'id'), max(id)) FROM specs")
    op.add_column("dag_versions", sa.Column("spec_id", sa.BigInteger))
    op.add_column("dag_versions", sa.Column("changed_in", sa.BigInteger))
    op.drop_column("dag_versions", "spec")
    op.execute("UPDATE dag_versions SET spec_id = id, changed_in = version_id")
    # Unlike dropping a column, this writes the table anew, and so frees the room of the specs.
    op.execute("ALTER TABLE dag_versions ALTER spec_id TYPE bigint USING spec_id + 0")
    op.alter_column("dag_versions", "spec_id", nullable=False)
    op.alter_column("dag_versions", "changed_in", nullable=False)
    op.create_foreign_key("fk_dag_versions_spec_id", "dag_versions", "specs", ["spec_id"], ["id"])
    op.create_index("ix_dag_versions_spec_id", "dag_versions", ["spec_id"])
    op.create_index("ix_dag_versions_dag_id", "dag_versions", ["dag_id"])
