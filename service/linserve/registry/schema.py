"""The database's tables as they are now. A change here needs a migration."""

import sqlalchemy as sa

# The last migration.
REVISION = "0006"

metadata = sa.MetaData()

# A row outlives its model, so that a version number is never used twice.
models = sa.Table(
    "models",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("last_version", sa.Integer, nullable=False),
    sa.Column("live_version", sa.Integer),
    # Drawn afresh at every change, so that the sum tells a process whether anything has changed.
    sa.Column("stamp", sa.Integer, nullable=False, server_default="1"),
    # The settings of its prediction log, while that is on.
    sa.Column("log", sa.Text),
)
versions = sa.Table(
    "versions",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("created_at", sa.Text, nullable=False),
    sa.Column("summary", sa.Text, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    # After the others, so that SQLite reads those without paging through it.
    sa.Column("artifact", sa.LargeBinary, nullable=False),
    sa.Column("promotion", sa.Text),
    # Kept apart from the artifact, so that they are never exported, nor loaded to score.
    sa.Column("row_hashes", sa.LargeBinary),
    sa.Column("points", sa.LargeBinary),
    # The sufficient statistics, which stand for the rows in an update.
    sa.Column("past", sa.LargeBinary),
    sa.Column("hash_encoder", sa.LargeBinary),
    sa.Column("outcomes", sa.LargeBinary),
)
releases = sa.Table(
    "releases",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("at", sa.Text, nullable=False),
    sa.Column("key_hash", sa.Text),
)
jobs = sa.Table(
    "jobs",
    metadata,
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
    # When its request began to arrive. An update of whatever is live has none.
    sa.Column("sent_at", sa.Double),
    # The process that runs it, by the number of its `Presence`.
    sa.Column("owner", sa.Integer),
)

UNFINISHED = ("queued", "running")
UPDATE_UNFINISHED = sa.update(jobs).where(jobs.c.status.in_(UNFINISHED))
