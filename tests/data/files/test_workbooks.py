"""A sheet is read as it is shown."""

from pathlib import Path

import pytest

from shopql.data.errors import ShopqlError
from support.workbooks import workbook

pytestmark = pytest.mark.parametrize("dialect", ["sqlite"])


async def test_a_merged_cell_gives_its_value_to_each_of_its_rows(load, sql):
    await load("type,area,address,name\nCafe,Docks,Docks,a\nCafe,Docks,Docks,b\nBar,,,c\nBar,,,d")
    rows = [
        [None, "Our shops"],
        [None, "type", "area", "address", "name"],
        [None, "Cafe", "Docks", None, "a"],
        [None, None, "hidden by the merge", None, "b"],
        [None, "Bar", None, None, "c"],
        [],
        [None, None, None, None, "d"],
    ]
    summary = await load(workbook(A=rows, merges=["B1:E1", "B3:B4", "C3:D4", "B5:B1048576"]))
    assert (summary.unchanged, summary.updated, summary.added) == (4, 0, 0)


async def test_a_merged_name_is_a_chain_but_a_tall_row_is_one_shop(load, sql):
    rows = [["name", "area"], ["chain", "north"], [None, "south"], ["tall", "east"], [], ["last"]]
    await load(workbook(A=rows, merges=["A2:A3", "A4:A5", "B4:B5"]))
    found = sql("SELECT name, area FROM tb_shop ORDER BY id")
    assert found == [("chain", "north"), ("chain", "south"), ("tall", "east"), ("last", None)]


@pytest.mark.parametrize(
    ("rows", "merge"),
    [
        ([["area", "name"], ["Docks", "a"], ["Open on Sundays"]], "A3:B3"),
        ([["Shops"], ["name", "area"], [None, "(old)"], ["a", "Docks"]], "A2:A3"),
    ],
)
async def test_neither_a_note_nor_the_header_is_spread_into_a_name(load, rows, merge):
    with pytest.raises(ShopqlError, match="line 3, column 'name'"):
        await load(workbook(A=rows, merges=[merge]))


async def test_a_number_with_leading_zeros_is_read_as_it_is_shown(load, sql):
    for number_format, number, shown in [
        ("00000", 1067, "01067"),
        ("00000", 1234567, "1234567"),
        ("00000", 10.5, "10.5"),
        (r"00000\-0000", 10671234, "01067-1234"),
        ('0#" "##" "##', 12345, "01 23 45"),
        (r"\0#", 199, "0199"),
        ('"0"General', 199, "0199"),
        ('[$-407]"D-"00000;@', 1067, "D-01067"),
        ("[<=99999]00000;00000-0000", 1067, "01067"),
        ("[<=99999]00000;00000-0000", 10671234, "01067-1234"),
        ("#,##0.00", 1067, "1067"),
        ('0" m"', 1067, "1067"),
        ("00%", 1, "1"),
    ]:
        rows = [["id", "name"], ["1", number]]
        await load(workbook(A=rows, number_format=number_format))
        assert sql("SELECT name FROM tb_shop") == [(shown,)], number_format


async def test_cells_need_not_say_where_they_are(load, sql):
    text = '<c t="inlineStr"><is><t>{}</t></is></c>'.format
    xml = f"<row>{text('sold')}{text('name')}</row><row><c><v>7</v></c><c><v>7</v></c></row>"
    await load(workbook(A=xml, number_format="000"))
    assert sql("SELECT sold, name FROM tb_shop") == [(7, "007")]


async def test_the_old_format_has_merges_and_zeros_too(load, sql):
    content = Path(__file__).with_name("merged.xls").read_bytes()
    await load(content, keep=["postcode"])
    found = sql("SELECT area, name, postcode FROM tb_shop ORDER BY id")
    assert found == [("Docks", "a", "01067"), ("Docks", "b", "1067")]
    with pytest.raises(ShopqlError, match="cannot be read as an Excel workbook"):
        await load(content[:2000])


async def test_a_field_of_numbers_takes_the_number_however_it_is_shown(load, sql):
    await load(workbook(A=[["id", "name", "sold"], [1, 2, 3]], number_format='"S-"000'))
    assert sql("SELECT id, name, sold FROM tb_shop") == [(1, "S-002", 3)]


async def test_a_merged_area_makes_no_shop_of_a_subtotal(load, sql):
    rows = [["area", "name", "address", "sold"], ["Docks", "a", None, 1]]
    rows += [[None, "Total", "1 Elm", 2], [None, "Total", None, 3]]
    content = workbook(A=rows, merges=["A2:A4"])
    with pytest.raises(ShopqlError, match="line 4: 'Total' looks like a row of totals"):
        await load(content)
    await load(content, no_footer=True)
    assert sql("SELECT area FROM tb_shop") == [("Docks",)] * 3


async def test_a_key_that_gains_its_zeros_still_finds_its_shop(load, sql):
    await load("name,zip\na,1067\nb,10115\nc,99\nd,20095", keep=["zip"])
    rows = [["name", "zip"], ["a", 1067], ["b", 10115], ["other", 99], ["d", 20095]]
    await load(workbook(A=rows, number_format="00-000"), key=["zip"], delete_missing=True)
    found = sql("SELECT id, zip FROM tb_shop ORDER BY id")
    assert found == [(1, "01-067"), (2, "10-115"), (4, "20-095"), (5, "00-099")]
