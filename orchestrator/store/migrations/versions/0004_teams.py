"""Grants of tokens, the `access_control` of DAGs, and teams' Variables, connections and pools."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

# What each role could do to every team's DAGs so far. An admin needs no grant.
_EARLIER_REACH = {"viewer": '[["viewer",null,false]]', "operator": '[["operator",null,true]]'}


def upgrade() -> None:
    op.add_column("tokens", sa.Column("grants", sa.Text(), nullable=False, server_default="[]"))
    keep = sa.text("UPDATE tokens SET grants = :grants WHERE role = :role")
    for role, grants in _EARLIER_REACH.items():
        op.execute(keep.bindparams(role=role, grants=grants))
    op.add_column("dags", sa.Column("access_control", sa.Text()))
    for table, key in (("pools", "name"), ("variables", "key"), ("connections", "conn_id")):
        op.add_column(table, sa.Column("team", sa.Text(), nullable=False, server_default=""))
        op.drop_constraint(op.f(f"pk_{table}"), table, type_="primary")
        op.create_primary_key(op.f(f"pk_{table}"), table, [key, "team"])
