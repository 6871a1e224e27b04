"""Add a model's prediction log, a job's process, and a rollback's Idempotency-Key."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("models", sa.Column("log", sa.Text))
    op.add_column("jobs", sa.Column("owner", sa.Integer))
    op.add_column("releases", sa.Column("key_hash", sa.Text))
