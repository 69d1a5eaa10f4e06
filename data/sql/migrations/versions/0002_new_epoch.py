"""Harmless triggers, and a new epoch that clears the cache.

It has nothing to do itself. `migrate` replaces outdated triggers and begins a new epoch just before
it runs any revision after the first.
"""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass
