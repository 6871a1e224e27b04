"""Create the tables as the first release had them, whose databases are at this revision."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("last_version", sa.Integer, nullable=False),
        sa.Column("live_version", sa.Integer),
        sa.Column("stamp", sa.Integer, nullable=False, server_default="1"),
    )
    op.create_table(
        "versions",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("version", sa.Integer, primary_key=True),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("artifact", sa.LargeBinary, nullable=False),
        sa.Column("promotion", sa.Text),
        sa.Column("row_hashes", sa.LargeBinary),
        sa.Column("points", sa.LargeBinary),
        sa.Column("past", sa.LargeBinary),
    )
    op.create_table(
        "releases",
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("at", sa.Text, nullable=False),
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
