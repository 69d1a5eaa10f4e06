import io
import json
import math
import struct
import sys

import pyarrow as arrow
import pytest
from pyarrow.parquet import write_table

from shopql.data.errors import ShopqlError

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])

POINT = struct.pack("<BIdd", 1, 1, 4.9, 52.3)
LINE = struct.pack("<BII4d", 1, 2, 2, 0, 0, 1, 1)


def parquet(geo=None, **columns):
    """`geo` describes the column `place` as GeoParquet does."""
    about = {"geo": json.dumps({"primary_column": "place", "columns": {"place": geo}})}
    write_table(arrow.table(columns, metadata=about if geo else None), file := io.BytesIO())
    return file.getvalue()


async def test_each_type_of_column_gives_the_value_that_was_written(load, sql):
    content = parquet(
        id=[2**53 + 1],
        name=["茶".encode()],
        x=arrow.array([4.9], arrow.float32()),
        y=[52.3],
        sold=[math.nan],
        images=[["a", "b"]],
        created_at=arrow.array([1706725800_123456789], arrow.timestamp("ns", "Asia/Tokyo")),
        logo=[b"\xff"],
    )
    assert (await load(content)).ignored_columns == ["logo"]
    assert sql("SELECT id, name, x, y, sold, images, create_time FROM tb_shop") == [
        (2**53 + 1, "茶", 4.9, 52.3, 0, "a,b", "2024-01-31 18:30:00.123")
    ]


async def test_map_reaches_into_structs_lists_and_maps(load, sql):
    names = arrow.struct({"primary": arrow.string(), "common": arrow.map_("string", "string")})
    content = parquet(
        names=arrow.array([{"primary": "a", "common": {"en": "n"}}, {"primary": "b"}], names),
        addresses=[[{"freeform": "1 Elm"}], None],
        geometry=[POINT, None],
    )
    mapping = ["name=names.primary", "area=names.common.en", "address=addresses.0.freeform"]
    await load(content, mapping=mapping)
    found = sql("SELECT name, area, address, x FROM tb_shop ORDER BY id")
    assert found == [("a", "n", "1 Elm", 4.9), ("b", None, None, None)]


async def test_a_geometry_is_a_point_or_none_or_its_row_is_bad(load, sql):
    with_height, empty = struct.pack(">BI3d", 0, 1001, 1, 2, 3), POINT[:5] + b"\xff" * 16
    places = [POINT, with_height, empty, LINE, b"\x01"]
    content = parquet({"encoding": "WKB"}, name=list("abcde"), place=places)
    assert (await load(content, skip_bad=True)).skipped == 2
    await load(parquet({"encoding": "point"}, name=["f"], place=[{"x": 5.0, "y": 6.0}]))
    assert sql("SELECT x, y FROM tb_shop ORDER BY id") == [
        (4.9, 52.3),
        (1, 2),
        (None, None),
        (5, 6),
    ]


async def test_what_cannot_be_read_is_refused_with_its_fix(load, monkeypatch):
    projected = {"crs": {"id": {"authority": "EPSG", "code": 3857}}}
    with pytest.raises(ShopqlError, match=r"EPSG:3857.*ogr2ogr"):
        await load(parquet(projected, name=["a"], place=[POINT]))
    with pytest.raises(ShopqlError, match="cannot be read as Parquet"):
        await load(parquet(name=["a"])[:-9])
    content = parquet(name=["a"])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ShopqlError, match=r'pip install ".\[parquet\]"'):
        await load(content)


async def test_a_kept_column_has_whole_numbers_whole_and_nothing_binary(load, sql):
    content = parquet(name=["a", "b"], zip=[1067.0, math.nan], logo=[None, {"png": b"\xff"}])
    with pytest.raises(ShopqlError, match=r"line 2, column 'logo'.* binary"):
        await load(content, keep=["logo"])
    await load(content, keep=["zip"])
    assert sql("SELECT zip FROM tb_shop ORDER BY id") == [("1067",), (None,)]
