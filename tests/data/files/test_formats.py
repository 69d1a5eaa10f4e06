"""Files in the shapes that real programs give them."""

import bz2
import gzip
import io
import json
import zipfile
from datetime import datetime

import pytest

from shopql.data.errors import ShopqlError
from shopql.data.files.formats import file as files
from shopql.data.files.formats import workbook as workbooks
from support.workbooks import workbook

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])

SWALLOWING = 'id\tname\taddress\n1\t"Aurora” Bar\t1 Elm\n2\tOtter\t2 Elm\n3\tPizza 12"\t3 Elm\n'
SHORT_SWALLOWING = SWALLOWING.replace("\t1 Elm", "")
SWALLOWED = [('"Aurora” Bar',), ("Otter",), ('Pizza 12"',)]
BACKSLASHED = r'"name","area"' + "\n" + r'"Bar \"A\" East","a\\"' + "\n" + r'"Otter",\N'
OVERPASS = {
    "version": 0.6,
    "elements": [
        {
            "type": "node",
            "id": 11,
            "lat": 51.06,
            "lon": 13.75,
            "tags": {"name": "a", "shop": "tea"},
        },
        {"type": "way", "id": 11, "center": {"lat": 51.07, "lon": 13.76}, "tags": {"name": "b"}},
        {"type": "node", "id": 13, "lat": 51.0, "lon": 13.0},
    ],
}
PHPMYADMIN = [
    {"type": "header", "version": "5.2.1", "comment": "export"},
    {"type": "database", "name": "town"},
    {"type": "table", "name": "cafes", "data": [{"id": "1", "name": "a", "area": None}]},
]
TWO_TABLES = [*PHPMYADMIN, {"type": "table", "name": "bars", "data": [{"name": "b"}]}]
NESTED = {"data": {"list": [{"shop": {"name": "a", "at": [1.5, 2.5], "pics": [{"url": "u"}]}}]}}
SHEET = [["Our shops"], [], [None, "Name", "sold", "x", "y", "created at", "area"]]
SHEET += [[None, 1984, 1200, 1.234, 2.5, datetime(2024, 1, 31, 18, 30), "#N/A"]]


def with_formula(cell):
    """A sheet that begins in B2, and has this XML for the rest of its last row."""
    text = '<c r="{}" t="inlineStr"><is><t>{}</t></is></c>'.format
    header = text("B2", "name") + text("C2", "area") + text("D2", "note")
    return f'<row r="2">{header}</row><row r="3">{text("B3", "a")}{cell}</row>'


UNCOMPUTED = with_formula('<c r="C3"><f>1+1</f><v/></c>')
FORMULAS = with_formula('<c r="C3" t="str"><f>""</f><v></v></c><c r="D3"><f>1+1</f><v/></c>')


def collection(geometry, crs=None, **properties):
    feature = {"type": "Feature", "properties": {"name": "a"} | properties, "geometry": geometry}
    named = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    return {"type": "FeatureCollection", "features": [feature]} | named


def point(x, y):
    return {"type": "Point", "coordinates": [x, y]}


PAGE = collection(point(1, 2))
CUT_OFF = {"exceededTransferLimit": True}


def zipped(*names):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "")
    return file.getvalue()


def content_of(file):
    return file if isinstance(file, str | bytes) else json.dumps(file, indent=1)


READ = {
    # The header
    "state ID": ("name,state,wifi\na,OR,N\nb,ID,Y", {}, "name", [("a",), ("b",)]),
    "shop called Name": ("name,state,wifi\nName,ID,Y\nb,OR,N", {}, "name", [("Name",), ("b",)]),
    "unnamed columns": ("name,,\na,,\nname x,,", {}, "name", [("a",), ("name x",)]),
    "title that names a field": ("Name,Weekly\n\nname,area,sold\na,b,1", {}, "area", [("b",)]),
    "title with commas": ("Shops, bars, cafes\nname;note\na;b", {}, "name", [("a",)]),
    "title with a quote": ('"Best of\nname,area\na,"b"', {}, "area", [("b",)]),
    "labels above": ("店名,区域\nname,area\na,b", {}, "name, area", [("a", "b")]),
    "joined files": ("name,area\na,b\n\ufeffname,area\nc,d", {}, "name", [("a",), ("c",)]),
    # Quotes
    "tabs, stray quotes": (SWALLOWING, {}, "name", SWALLOWED),
    "commas, stray quotes": (SWALLOWING.replace("\t", ","), {"quotes": "text"}, "name", SWALLOWED),
    "unclosed": ('name\tarea\n"a\tb\nc\t"d"', {}, "name, area", [('"a', "b"), ("c", "d")]),
    "quoted word": ('name,area\n"A" Bar,"b, c"', {}, "name, area", [('"A" Bar', "b, c")]),
    "line break": ('name,address\na,"1 Elm\nSalem, OR"', {}, "address", [("1 Elm\nSalem, OR",)]),
    "line break, tabs": ('name\taddress\na\t"1\n2"\nb\t3', {}, "address", [("1\n2",), ("3",)]),
    "line break, stated": ('name\n"a\nb"', {"quotes": "standard"}, "name", [("a\nb",)]),
    "backslashes": (
        BACKSLASHED,
        {"quotes": "backslash"},
        "name, area",
        [('Bar "A" East', "a\\"), ("Otter", None)],
    ),
    # JSON
    "NaN": ('[{"name":"a NaN \\" NaN","x":NaN,"y":NaN}]', {}, "name, x", [('a NaN " NaN', None)]),
    "NaN in lines": ('{"name":"a","sold":NaN}\n{"name":"b"}', {}, "sold", [(0,), (0,)]),
    "paths": (
        NESTED,
        {"mapping": ["name=Shop.Name", "x=shop.at.0", "y=shop.at.1", "images=shop.pics.0.url"]},
        "name, x, y, images",
        [("a", 1.5, 2.5, "u")],
    ),
    "pair in an array": (NESTED, {"mapping": ["name=shop.name", "y,x=shop.at"]}, "x", [(2.5,)]),
    "pair unasked": ([{"name": "a", "location": "120.1,30.3"}], {}, "x, y", [(None, None)]),
    "Overpass": (OVERPASS, {}, "x, y, type_id", [(13.75, 51.06, None), (13.76, 51.07, None)]),
    "Overpass tags": (OVERPASS, {"mapping": ["area=tags.shop"]}, "area", [("tea",), (None,)]),
    "Overpass CSV": ("@id\t@lat\t@lon\tname\n11\t51.5\t13.5\ta", {}, "x, y", [(13.5, 51.5)]),
    "phpMyAdmin": (PHPMYADMIN, {}, "id, name", [(1, "a")]),
    "phpMyAdmin, keys sorted": ([dict(sorted(p.items())) for p in PHPMYADMIN], {}, "id", [(1,)]),
    "one of two tables": (TWO_TABLES, {"sheet": "bars"}, "name", [("b",)]),
    "a tool's columns": (collection(None, _id=9, _type="node"), {}, "id, type_id", [(1, None)]),
    "one of many points": (
        collection({"type": "MultiPoint", "coordinates": [[13.4, 52.5]]}, "urn:OGC:1.3:CRS84"),
        {},
        "x, y",
        [(13.4, 52.5)],
    ),
    "ArcGIS, whole": (PAGE | {"properties": {"exceededTransferLimit": False}}, {}, "x", [(1,)]),
    "WFS, whole": (PAGE | {"numberMatched": 1}, {}, "x", [(1,)]),
    "WFS, uncounted": (PAGE | {"numberMatched": "unknown"}, {}, "x", [(1,)]),
    "gzip": (gzip.compress(b"name,x,y\na,1,2"), {}, "name, x", [("a", 1)]),
    "gzip of JSON": (gzip.compress(b'[{"name": "a"}]'), {}, "name", [("a",)]),
    "UTF-16": ("name\n茶".encode("utf-16"), {"encoding": "utf-16"}, "name", [("茶",)]),
    "title in angle brackets": ("<Our shops>\nname,area\na,b", {}, "name", [("a",)]),
    # Workbooks
    "workbook": (
        workbook(Notes=[["Read me"]], Shops=SHEET, Empty=[]),
        {},
        "name, sold, x, create_time, area",
        [("1984", 1200, 1.234, "2024-01-31 18:30:00.000", None)],
    ),
    "formulas": (workbook(A=UNCOMPUTED, B=FORMULAS), {"sheet": "B"}, "name, area", [("a", None)]),
    "named sheet": (workbook(A=SHEET, B=[["name"], ["b"]]), {"sheet": "B"}, "name", [("b",)]),
}

FAR_CELL = (
    '<row r="1"><c r="A1"><v>1</v></c></row><row r="999999"><c r="XFD999999"><v>1</v></c></row>'
)
REFUSED = {
    "data for a header": ("title,state,wifi\na,ID,Y", {}, "'title', 'state', 'wifi'"),
    "data under blank names": (",title,state\n0,a,ID", {}, "'title', 'state'"),
    "no name": ("id,place,x,y\n7,a,1,2", {}, "'id', 'place', 'x', 'y' gives a name"),
    "no name, skipping": ("id,place\n7,a", {"skip_bad": True}, "'id', 'place' gives a name"),
    "no name in JSON": (NESTED, {"skip_bad": True}, "'shop.name'"),
    "all skipped": ("name,sold\na,b", {"skip_bad": True}, "Every row was skipped"),
    "rows or a line break": (SWALLOWING.replace("\t", ","), {"skip_bad": True}, "--quotes text"),
    "quote in a short row": (SHORT_SWALLOWING.replace("\t", ","), {}, "--quotes text"),
    "quote in a short row, tabs": (SHORT_SWALLOWING, {}, "line 2: the row has 2 cells"),
    "backslashes": (BACKSLASHED, {}, "--quotes backslash"),
    "undoubled quotes": ('name,area\n"Bar "A" East",b', {}, "line 2: the CSV is malformed"),
    "Korean": ("name\na\n달빛".encode("cp949"), {}, "on line 3.*latin-1.*cp932.*cp949 for Korean"),
    "garbled before": ("name\n\ufffd\n".encode() + b"\xe9", {}, "on line 3"),
    "far down": (b"name\n" + b"abc\n" * 9000 + b"\x81", {"encoding": "cp1252"}, "on line 9002"),
    "no byte order mark": ("name".encode("utf-16-le"), {"encoding": "utf-16"}, "on line 1"),
    "halves unnamed": (
        "name;at\na;1.5,2.5",
        {"mapping": ["x=at", "y=at"]},
        "y,x=COLUMN reads a pair",
    ),
    "pair for one half": ("name;at\na;1.5,2.5", {"mapping": ["x=at"]}, "--map x,y=COLUMN"),
    "projected": (collection(point(1, 2), "urn:ogc:def:crs:EPSG::3857"), {}, "in EPSG:3857"),
    "two points": (
        collection({"type": "MultiPoint", "coordinates": [[1, 2], [3, 4]]}),
        {},
        "not a point",
    ),
    "Overpass timed out": (OVERPASS | {"remark": "runtime error: timed out"}, {}, "did not finish"),
    "ArcGIS, cut off": (PAGE | CUT_OFF, {}, "only a part.*exceededTransferLimit"),
    "ArcGIS Online, cut off": (PAGE | {"properties": CUT_OFF}, {}, "only a part"),
    "WFS, one page": (PAGE | {"numberMatched": 2}, {}, "only a part.*numberMatched"),
    "note below a sheet": (
        workbook(A=[["name", "area"], ["a", "b"], [], ["Source: city hall"]]),
        {},
        "line 4: 'Source: city hall' looks like .* a note",
    ),
    "two tables": (TWO_TABLES, {}, "'cafes', 'bars'.*--sheet"),
    "two sheets": (workbook(A=SHEET, B=SHEET), {}, "'A', 'B'.*--sheet"),
    "no such sheet": (workbook(A=SHEET), {"sheet": "C"}, "no such sheet, only 'A'"),
    "sheet of a CSV": ("name\na", {"sheet": "C"}, "only one table"),
    "sheet's line": (workbook(A=[[], ["name"], ["a"], ["#REF!"]]), {}, "line 4.*#REF!"),
    "id that Excel rounded": (workbook(A=[["id", "name"], [2**53, "a"]]), {}, "whole number"),
    "formula with no result": (workbook(A=UNCOMPUTED), {}, "line 3, column 'area'.*never computed"),
    "cell far away": (workbook(A=FAR_CELL), {}, "999,999 rows and 16,384 columns"),
    "no header": ("101,Elm Street,39.80,-89.65", {}, "the file has no header"),
    "cut gzip": (gzip.compress(b"name\na")[:-4], {"skip_bad": True}, "damaged or cut short"),
    "KML": ('<?xml version="1.0"?>\n<kml xmlns="a">\n<Document>', {}, r"XML \(KML\).*reads CSV"),
    "web page": ("<!DOCTYPE html><html lang=en><p>name</p>", {}, r"XML \(HTML\)"),
    "ods": (zipped("mimetype", "content.xml"), {}, "OpenDocument.*reads CSV"),
    "zipped shapefile": (zipped("a.shp", "a.dbf"), {}, "ZIP archive of 'a.shp', 'a.dbf'"),
    "GeoPackage": (b"SQLite format 3\0", {"encoding": "latin-1"}, "GeoPackage"),
    "SQL": ("-- dump\nDROP TABLE tb_shop;", {}, "SQL dump"),
    "rows in groups": ([{"shops": [{"name": "a"}]}], {}, r"--sheet '\*.shops'"),
    "bzip2": (bz2.compress(b"name\na"), {}, "bzip2"),
    "other binary": (b"\x03\x7c\x01\x01name", {}, "is binary.*reads CSV"),
    "cut workbook": (workbook(A=SHEET)[:-99], {}, "cannot be read as an Excel workbook"),
}


@pytest.mark.parametrize("case", READ)
async def test_a_file_is_read_as_its_writer_meant(load, sql, case):
    file, options, columns, rows = READ[case]
    await load(content_of(file), "shops", **options)
    assert sql(f"SELECT {columns} FROM tb_shop ORDER BY id") == rows


@pytest.mark.parametrize("case", REFUSED)
async def test_a_file_that_cannot_be_read_for_sure_is_refused(load, sql, case):
    file, options, message = REFUSED[case]
    with pytest.raises(ShopqlError, match=message):
        await load(content_of(file), "shops", **options)
    assert sql("SELECT count(*) FROM tb_shop") == [(0,)]


async def test_a_workbook_that_unpacks_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_MB", 1)
    with pytest.raises(ShopqlError, match="unpacks to over 1 MB"):
        await load(workbook(A=" " * 10**6), "shops.xlsx")


async def test_gzip_that_unpacks_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_MB", 1)
    with pytest.raises(ShopqlError, match="unpacks to over 1 MB"):
        await load(gzip.compress(b"name\n" + b" " * 10**6), "shops.csv.gz")


async def test_the_extension_before_gz_tells_the_format(load):
    assert (await load(gzip.compress(b"[draft]\nname,area\na,b"), "shops.CSV.gz")).added == 1
