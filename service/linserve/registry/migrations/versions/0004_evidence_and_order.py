"""Add when a training was sent, and what a version keeps of the rows that it learnt and judged."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("sent_at", sa.Double))
    op.add_column("versions", sa.Column("hash_encoder", sa.LargeBinary))
    op.add_column("versions", sa.Column("outcomes", sa.LargeBinary))
