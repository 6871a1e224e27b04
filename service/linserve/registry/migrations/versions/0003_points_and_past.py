"""Add what a version keeps beside its artifact, for the report and for updates."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("versions", sa.Column("points", sa.LargeBinary))
    op.add_column("versions", sa.Column("past", sa.LargeBinary))
