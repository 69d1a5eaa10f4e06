from pathlib import Path

from shopql.schema import ShopSchema
from support.shopql_server import run_shopql


def test_the_printed_schema_is_the_snapshot(tmp_path):
    """After a change that is meant, run: shopql schema > tests/schema/schema.graphql"""
    snapshot = Path(__file__).with_name("schema.graphql").read_text()
    assert run_shopql(tmp_path, "schema").stdout == snapshot


def test_every_type_field_and_argument_has_a_description():
    undescribed = []
    for name, type_ in ShopSchema()._schema.type_map.items():
        parts = {name: type_}
        for field_name, field in getattr(type_, "fields", {}).items():
            parts[f"{name}.{field_name}"] = field
            parts |= {f"{field_name}({a})": each for a, each in getattr(field, "args", {}).items()}
        if not name.startswith("__"):
            undescribed += [path for path, part in parts.items() if not part.description]
    assert undescribed == []
