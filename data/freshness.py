"""The one number that the promises of freshness rest on."""

FRESH_SECONDS = 1.0
"""Nothing is served on the strength of a look at the database that is older than this."""
