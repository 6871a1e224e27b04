"""Alembic's entry point. It runs inside the locked transaction that `Database.migrate` holds."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
