"""Add each version's target and intervals to its summary, from its artifact."""

import json
from contextlib import suppress

import sqlalchemy as sa
from alembic import op

from linserve.registry.artifact import load_artifact
from linserve.registry.dialects import undecoded
from linserve.registry.schema import versions

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    connection = op.get_bind()
    stored = [undecoded(connection, c) for c in (versions.c.summary, versions.c.artifact)]
    for name, number in connection.execute(sa.select(versions.c.model, versions.c.version)).all():
        own = sa.and_(versions.c.model == name, versions.c.version == number)
        summary, dump = connection.execute(sa.select(*stored).where(own)).one()
        # A damaged version is listed as damaged, and must not keep the others from opening.
        with suppress(ValueError, TypeError):
            artifact = load_artifact(dump)
            intervals = artifact.metrics.intervals.model_dump()
            fuller = json.loads(summary) | {
                "target": artifact.layout.target,
                "intervals": intervals,
            }
            connection.execute(sa.update(versions).where(own).values(summary=json.dumps(fuller)))
