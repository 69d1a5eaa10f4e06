"""Alembic's entry point. `migrate` hands it an open connection."""

from alembic import context

from shopql.data.sql.migrations.revisions import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
with context.begin_transaction():
    context.run_migrations()
