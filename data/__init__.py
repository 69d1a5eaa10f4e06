"""Shops in SQL and in Redis, and what keeps the two in step."""
