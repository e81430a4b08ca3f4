"""The version of the code that each try ran, and display names where a list can search them."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"

_NAMED = """
SELECT dags.dag_id, summary, spec FROM dags JOIN dag_versions ON dag_versions.id = dag_version_id
WHERE spec LIKE '%"display_name"%'
"""


def upgrade() -> None:
    op.add_column("attempts", sa.Column("dag_version_id", sa.BigInteger))
    db = op.get_bind()
    for dag_id, summary, spec in db.execute(sa.text(_NAMED)).all():
        named = json.loads(summary) | {"display_name": json.loads(spec).get("display_name")}
        db.execute(
            sa.text("UPDATE dags SET summary = :summary WHERE dag_id = :dag_id"),
            {"summary": json.dumps(named), "dag_id": dag_id},
        )
