"""Harmless triggers, and a new epoch that clears the cache.

`migrate` replaces outdated triggers just before it runs this, so a database at this revision has
none of 0.1.0's. What 0.1.0 cached may lack columns or have its times in another zone, and the new
epoch makes servers drop all of it.
"""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    new_epoch = sa.text("UPDATE shopql_log SET epoch = :epoch")
    op.execute(new_epoch.bindparams(epoch=secrets.token_hex(8)))
