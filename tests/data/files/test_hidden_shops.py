"""An export's hidden shops stay hidden, or the import is refused."""

import pytest

from shopql.data.columns import Kind
from shopql.data.errors import ShopqlError
from shopql.data.files.exporting import export_file
from shopql.data.sql.structure.hiding import store_rule
from shopql.data.sql.structure.own_fields import add_field


@pytest.fixture
def export(sql, database, tmp_path):
    """Of two shops, the second of which is a draft."""

    async def export(name):
        sql("INSERT INTO tb_shop (id, name, draft) VALUES (1, 'a', false), (2, 'b', true)")
        await store_rule(database, "when", "draft")
        assert await export_file(database, tmp_path / name) == 2
        return (tmp_path / name).read_bytes()

    return export


async def test_a_column_that_is_not_exported_hides_only_the_shops_that_are_there(load, sql, export):
    sql("ALTER TABLE tb_shop ADD COLUMN draft boolean")
    content = await export("shops.csv")
    assert (await load(content, delete_missing=True)).unchanged == 2
    sql("DELETE FROM tb_shop")
    with pytest.raises(ShopqlError, match="The shop 2 is hidden in the export"):
        await load(content)
    assert sql("SELECT id FROM tb_shop") == []
    assert (await load(content, publish_hidden=True)).added == 2


@pytest.mark.parametrize("dialect", ["sqlite"])
@pytest.mark.parametrize("name", ["shops.csv", "shops.jsonl", "shops.geojson"])
async def test_an_own_field_carries_it_over_to_the_same_rule(load, sql, database, export, name):
    await add_field(database, "draft", Kind.BOOLEAN)
    content = await export(name)
    sql("DELETE FROM tb_shop")
    for mapping in ("draft=", "id="):
        with pytest.raises(ShopqlError, match="--publish-hidden"):
            await load(content, name, mapping=[mapping])
    assert (await load(content, name)).added == 2

    sql("DELETE FROM tb_shop")
    await store_rule(database, "off", "")
    with pytest.raises(ShopqlError, match="nothing hides it here"):
        await load(content, name)
    await load(content, name, skip_bad=True)
    assert sql("SELECT id FROM tb_shop") == [(1,)]
