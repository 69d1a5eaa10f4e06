"""What depends on the insides of Strawberry and graphql-core.

These names are not documented by their libraries and may change in any release, so
`pyproject.toml` pins both to a minor version. To upgrade either, reread the files here and the
end of `schema/query.py`, and compare `server/extensions.py` with Strawberry's `Schema.execute`.
"""
