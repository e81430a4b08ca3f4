"""The DAG and the run of an audit entry, the team of a job, and the tallies behind /metrics."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"

# Until now, any other action had as its target a DAG's id, or that and a run's after a slash.
_FILL_AUDIT = """
    UPDATE audit
    SET dag_id = nullif(split_part(target, '/', 1), ''),
        run_id = nullif(split_part(target, '/', 2), '')
    WHERE action !~ ' (variable|connection|pool|token|asset|asset state|key|flower)$'
      AND action NOT IN ('submit', 'export', 'drain', 'grant', 'ungrant')
      AND action NOT IN ('log in', 'log out', 'login refused')
      AND NOT (action = 'transfer' AND strpos(target, '/') > 0)
      AND target != 'all DAGs'
"""
# The counts start now, but when a DAG last succeeded and failed is known.
_FILL_RUN_TALLIES = """
    INSERT INTO run_tallies (dag_id, state, ended, timed, seconds, last_ended_at)
    SELECT dag_id, state, 0, 0, 0, max(ended_at) FROM runs
    WHERE ended_at IS NOT NULL GROUP BY dag_id, state
"""


def _dag_id() -> sa.Column[str]:
    dag = sa.ForeignKey("dags.dag_id", ondelete="CASCADE")
    return sa.Column("dag_id", sa.Text, dag, primary_key=True)


def upgrade() -> None:
    op.add_column("audit", sa.Column("dag_id", sa.Text))
    op.add_column("audit", sa.Column("run_id", sa.Text))
    op.execute(_FILL_AUDIT)
    op.create_index("ix_audit_dag_id", "audit", ["dag_id"])

    op.add_column("jobs", sa.Column("team", sa.Text))

    op.add_column("attempts", sa.Column("untallied", sa.Boolean))
    op.create_index(
        "ix_attempts_untallied", "attempts", ["instance_id"], postgresql_where=sa.text("untallied")
    )
    op.create_table(
        "try_tallies",
        _dag_id(),
        sa.Column("outcome", sa.Text, primary_key=True),
        sa.Column("ended", sa.BigInteger, nullable=False),
        sa.Column("seconds", sa.Float, nullable=False),
    )
    op.create_table(
        "run_tallies",
        _dag_id(),
        sa.Column("state", sa.Text, primary_key=True),
        sa.Column("ended", sa.BigInteger, nullable=False),
        sa.Column("timed", sa.BigInteger, nullable=False),
        sa.Column("seconds", sa.Float, nullable=False),
        sa.Column("last_seconds", sa.Float),
        sa.Column("last_ended_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.execute(_FILL_RUN_TALLIES)
