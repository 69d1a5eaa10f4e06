"""The public cannot tell a catalogue with hidden shops and private values from one without them.

The operations are made from the schema, so a new field or argument is covered without more ado.
A new scalar type fails here until it has samples.
"""

import json

import pytest
from graphql import (
    build_client_schema,
    get_introspection_query,
    get_named_type,
    get_nullable_type,
    is_enum_type,
    is_input_object_type,
    is_leaf_type,
    is_list_type,
    is_required_argument,
    is_required_input_field,
    is_union_type,
)

from shopql.data.own_fields import KINDS
from shopql.data.sql.connections.database import Database
from shopql.data.sql.migrations import migrate
from shopql.data.sql.structure.hiding import store_rule
from shopql.data.sql.structure.own_fields import add_field
from support import with_extension
from support.databases import sqlite_database
from support.forking import SHOPQL
from support.processes import eventually
from support.shopql_server import TOKEN

PRIVATE = {"text": "'zebrawood garden'", "list": "'[\"quokka\"]'", "int": 7, "float": 7, "bool": 1}
COLUMNS = "id, name, type_id, area, address, x, y, score, note, draft"
SHOWN = [
    "1, 'Garden Tea', 1, 'Harbour', '1 Quay', 7.001, 7, 10, 'calm', 0",
    "3, 'Garter Tea', 1, 'Harbour', '2 Quay', 7, 7.002, 20, 'calm', NULL",
    "5, 'Garter Cafe', NULL, 'Hill', NULL, NULL, NULL, 30, NULL, 0",
]
# With these, "garten" would be corrected to "garden" rather than to "garter".
HIDDEN = [
    "2, 'Secret Garden Tea', 2, 'Moonbase', '3 Crater', 7, 7, 7, 'secret', 1",
    "4, 'Garden', 1, 'Harbour', '4 Garden Row', 7.001, 7, 50, 'calm', 1",
    "7, 'Withdrawn Garden 茶馆', 2, 'Moonbase', NULL, 7.01, 7, 7, 'secret', 0",  # until the test
]
WORDS = [
    *("tea", "secret", "secrat", "secr", "secret tea", "garten", "gard", "withdrawm", "茶"),
    *("Moonbase", "crater", "zebrawood", "zebrawod", "zebrawood tea", "zebrawood garden", "quokka"),
]
FIELDS = ["area", "typeId", "note", "draft", *(f"private{kind.title()}" for kind in PRIVATE)]
# The first of each is used wherever another argument is the one being varied.
SAMPLES = {
    "ID": ["2", "1", "7", "6"],
    "String": WORDS,
    "Int": [7, 1],
    "Float": [7.0],
    "Boolean": [True, False],
    "DateTime": ["2024-01-01T12:00:00Z"],
    "_Any": [{"__typename": name, "id": i} for name in ("Shop", "ShopType") for i in "217"],
}


def values_of(type_):
    """For an input object, one for each value of each of its fields."""
    type_ = get_nullable_type(type_)
    if is_list_type(type_):
        return [[each] for each in values_of(type_.of_type)]
    if is_enum_type(type_):
        return list(type_.values)
    if is_input_object_type(type_):
        return variations(type_.fields, is_required_input_field)
    return SAMPLES[type_.name]


def variations(inputs, is_required):
    needed = {name: values_of(each.type)[0] for name, each in inputs.items() if is_required(each)}
    return [needed | {name: v} for name, each in inputs.items() for v in values_of(each.type)]


def selections(type_):
    """One with every field, and then one for each further value of a field's argument."""
    type_ = get_named_type(type_)
    if is_leaf_type(type_):
        return [""]
    if is_union_type(type_):
        members = (f"... on {each} {selections(each)[0]}" for each in type_.types)
        return ["{ " + " ".join(members) + " }"]
    whole, further = [], []
    for name, field in type_.fields.items():
        samples = {
            key: FIELDS if key == "field" else values_of(each.type)
            for key, each in field.args.items()
        }
        usual = {key: values[0] for key, values in samples.items()}
        calls = [usual | {key: value} for key, values in samples.items() for value in values[1:]]
        first, *rest = selections(field.type)
        # An alias for each, as fields of one name must have one type throughout a union.
        whole.append(f"{type_}_{name}: {name}{literal(usual)} {first}")
        further += [f"{name}{literal(usual)} {each}" for each in rest]
        further += [f"{name}{literal(each)} {first}" for each in calls]
    return ["{ " + each + " }" for each in (" ".join(whole), *further)]


def literal(arguments):
    listed = ", ".join(f"{name}: {json.dumps(value)}" for name, value in arguments.items())
    return f"({listed})" if listed else ""


def operations(kind, name, field):
    whole, *further = selections(field.type)
    calls = variations(field.args, is_required_argument) or [{}]
    # An order may need another argument to go by.
    orders = [call for call in calls if any(is_enum_type(field.args[k].type) for k in call)]
    others = [{key: values_of(each.type)[0]} for key, each in field.args.items()]
    calls += [other | order for order in orders for other in others]
    if not any(map(is_required_argument, field.args.values())):
        calls.insert(0, {})
    for selection, call in [*((whole, c) for c in calls), *((s, calls[0]) for s in further)]:
        declared = ", ".join(f"${key}: {field.args[key].type}" for key in call)
        passed = ", ".join(f"{key}: ${key}" for key in call)
        head = f"{kind}({declared}) {{ {name}({passed})" if call else f"{kind} {{ {name}"
        yield {"query": f"{head} {selection} }}", "variables": call}


async def make_catalogue(directory, *, has_secrets):
    directory.mkdir()
    sql = sqlite_database(directory)
    async with Database(sql.url) as database:
        await migrate(database)
        await add_field(database, "note", searchable=True)
        await add_field(database, "draft", KINDS["bool"])
        for kind in PRIVATE:
            options = {"private": True, "searchable": kind in ("text", "list")}
            await add_field(database, f"private_{kind}", KINDS[kind], **options)
        if has_secrets:
            await store_rule(database, "when", "draft")
    rows = SHOWN + HIDDEN * has_secrets
    time = "'2024-06-01 00:00:00'"
    sql(
        "INSERT INTO tb_shop_type (id, name) VALUES (1, 'Tea houses'), (2, 'Bunkers')",
        *(f"INSERT INTO tb_shop ({COLUMNS}) VALUES ({row})" for row in rows),
        "UPDATE tb_shop SET open_hours = '10:00-22:00'",
        f"UPDATE tb_shop SET create_time = {time}, update_time = {time}",
        *(f"UPDATE tb_shop SET private_{k} = {v}" for k, v in PRIVATE.items() if has_secrets),
    )
    return sql


@pytest.mark.parametrize(
    "program", [(SHOPQL,), with_extension.PROGRAM], ids=["plans", "Strawberry"]
)
async def test_no_field_or_argument_tells_of_a_secret(tmp_path, serve, redis_server, program):
    async def start(name, **options):
        sql = await make_catalogue(tmp_path / name, **options)
        settings = {"database_url": sql.url, "redis_url": redis_server.url}
        return serve(program=program, key_prefix=f"{name}:", **settings)

    real, twin = await start("real", has_secrets=True), await start("twin", has_secrets=False)
    for server in (real, twin):
        eventually(lambda server=server: server.http.get("/readyz").is_success)

    def ask(server, batch, **headers):
        return server.http.post("/graphql", json=batch, headers=headers).json()

    # One shop has been public, and so is in the index, in Redis and in memory.
    seen = {"query": '{ shop(id: 7) { name } findShops(text: "withdrawn") { totalCount } }'}
    for _ in range(3):
        assert ask(real, seen)["data"]["findShops"]["totalCount"] == 1
    real.data("mutation { updateShop(id: 7, patch: {draft: true}) { id } }")

    schema = build_client_schema(ask(real, {"query": get_introspection_query()})["data"])
    told_staff_more = set()
    for kind, root in (("query", schema.query_type), ("mutation", schema.mutation_type)):
        for name, field in root.fields.items():
            every = list(operations(kind, name, field))
            for start_at in range(0, len(every), 25):
                batch = every[start_at : start_at + 25]
                if kind == "query":
                    staffs = json.dumps(ask(real, batch, authorization=f"Bearer {TOKEN}"))
                    if "Secret Garden" in staffs and "quokka" in staffs:
                        told_staff_more.add(name)
                for sent, reply, twins in zip(
                    batch, ask(real, batch), ask(twin, batch), strict=True
                ):
                    assert reply == twins, sent
                    assert "data" in reply, (sent, reply)  # or it was invalid, and showed nothing
    assert told_staff_more >= {"shop", "shops", "findShops", "_entities"}
