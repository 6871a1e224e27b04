"""Add the history of releases, jobs, and what `if_better` needs."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("models", sa.Column("stamp", sa.Integer, nullable=False, server_default="1"))
    op.add_column("versions", sa.Column("promotion", sa.Text))
    op.add_column("versions", sa.Column("row_hashes", sa.LargeBinary))
    op.create_table(
        "releases",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("at", sa.Text, nullable=False),
    )
    # Under the first schema, every version went live as it was stored.
    op.execute(
        "INSERT INTO releases (model, number, version, action, at) "
        "SELECT model, version, version, 'train', created_at FROM versions"
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("last_heard", sa.Double, nullable=False, index=True),
        sa.Column("version", sa.Integer),
        sa.Column("error", sa.Text),
        sa.Column("may_go_live", sa.Boolean, nullable=False, server_default=sa.true()),
        sa.Column("key_hash", sa.Text, index=True),
        sa.Column("request_hash", sa.Text),
    )
