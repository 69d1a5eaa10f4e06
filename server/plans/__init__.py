"""Compiled plans: a fast executor for any Strawberry schema.

A document is parsed, validated and turned into a tree of plain objects once (`planner`). Running
it (`execution`) calls the schema's own resolvers. No code is generated.
"""
